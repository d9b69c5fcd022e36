// SPDX-License-Identifier: GPL-2.0
/*
 * IBS_URING_SUBMIT. A batch completes under its connection's lock, which nests inside the
 * ring's. So its command is ended later, by the task that submitted it.
 */
#include "socket/sock.h"

#ifdef IBS_HAVE_URING_CANCEL
#include <linux/io_uring/cmd.h>

/* A command's private data. It holds both until the ring can no longer cancel it. */
struct ibs_command {
	struct ibs_conn *conn;
	struct ibs_batch *batch;
};

static_assert(sizeof(struct ibs_command) <= sizeof_field(struct io_uring_cmd, pdu));

static struct ibs_command *ibs_command_of(struct io_uring_cmd *command)
{
	return (struct ibs_command *)command->pdu;
}

#ifdef IBS_HAVE_URING_TW_REQ
#define ibs_command_is_stale(command, flags)	false
#define ibs_command_spare_cancel(command)	do { } while (0)
#else
/* These kernels may issue a linked command from a slot that the program has filled again. */
static bool ibs_command_is_stale(struct io_uring_cmd *command, unsigned int flags)
{
	const struct io_ring_ctx *ring = cmd_to_io_kiocb(command)->ctx;
	size_t slots = ring->sq_entries * (flags & IO_URING_F_SQE128 ? 2 : 1);

	return command->sqe >= ring->sq_sqes && command->sqe < ring->sq_sqes + slots &&
	       ((flags & IO_URING_F_IOWQ) ||
		ring->cached_sq_head == READ_ONCE(ring->rings->sq.head));
}

/* They may also run no deferred work while a command can be cancelled, and so spin for ever. */
static void ibs_command_spare_cancel(struct io_uring_cmd *command)
{
	struct io_kiocb *request = cmd_to_io_kiocb(command);

	lockdep_assert_held(&request->ctx->uring_lock);

	if (request->ctx->flags & IORING_SETUP_DEFER_TASKRUN) {
		command->flags &= ~IORING_URING_CMD_CANCELABLE;
		hlist_del_init(&request->hash_node);
	}
}
#endif

static void ibs_command_end(struct io_uring_cmd *command, int result, unsigned int flags)
{
	struct ibs_command held = *ibs_command_of(command);

	ibs_uring_done(command, result, flags);
	ibs_batch_put(held.batch);
	ibs_conn_put(held.conn);
}

static void ibs_command_report(struct io_uring_cmd *command, unsigned int flags)
{
	const struct ibs_batch *batch = ibs_command_of(command)->batch;

	ibs_command_end(command, -ibs_status_errno(batch->entry.record.status), flags);
}

static void ibs_command_work(IBS_URING_WORK_PARAMS)
{
	ibs_command_report(IBS_URING_WORK_ARGS);
}

static void ibs_command_on_completion(struct ibs_entry *entry)
{
	struct ibs_batch *batch = container_of(entry, struct ibs_batch, entry);

	io_uring_cmd_complete_in_task(batch->command, ibs_command_work);
	ibs_batch_put(batch);
}

/* The ring or the task is going, and asks again until the command has ended. */
static void ibs_command_cancel(struct io_uring_cmd *command)
{
	struct ibs_command *held = ibs_command_of(command);

	ibs_conn_lock(held->conn);
	ibs_conn_withdraw(held->conn, held->batch);
	if (held->batch->completed)
		ibs_command_spare_cancel(command);
	ibs_conn_unlock(held->conn);
}

static void ibs_command_start(struct io_uring_cmd *command, const struct ibs_target *target,
			      struct ibs_batch *batch, unsigned int flags)
{
	int err;

	batch->command = command;
	batch->entry.release = ibs_command_on_completion;
	kref_get(&target->conn->ref);
	*ibs_command_of(command) = (struct ibs_command) { target->conn, batch };

	/* Once the batch is accepted, the command may end at any moment. */
	io_uring_cmd_mark_cancelable(command, flags);
	err = ibs_accept_batch(target->stream, target->conn, batch);
	ibs_conn_unlock(target->conn);
	if (err)
		ibs_command_end(command, err, flags);
}

/* The program can write to the command's area at any time. */
static int ibs_command_read(const struct io_uring_cmd *command, struct ibs_submit *submit, int *fd)
{
	const struct ibs_uring_submit *request = (const void *)command->sqe->cmd;
	struct ibs_arg arg = {
		u64_to_user_ptr(READ_ONCE(request->submit)), READ_ONCE(request->submit_size)
	};
	int err = arg.size > PAGE_SIZE ? -E2BIG : ibs_arg_copy(submit, sizeof(*submit), arg);

	*fd = READ_ONCE(request->fd);
	return err ?: submit->result_size || (submit->flags & IBS_BATCH_ASYNC) ? -EINVAL : 0;
}

int ibs_uring_command(struct io_uring_cmd *command, unsigned int flags)
{
	struct ibs_target target;
	struct ibs_submit submit;
	struct ibs_batch *batch;
	int fd, err;

	if (flags & IO_URING_F_CANCEL) {
		ibs_command_cancel(command);
		return 0;
	}
	if (command->cmd_op != IBS_URING_SUBMIT)
		return -ENOTTY;
	if (ibs_command_is_stale(command, flags))
		return -ESTALE;

	err = ibs_command_read(command, &submit, &fd) ?: ibs_target_open(&target, fd);
	if (err)
		return err;

	batch = ibs_target_build(&target, &submit);
	if (!IS_ERR(batch))
		ibs_command_start(command, &target, batch, flags);
	ibs_target_close(&target);
	return PTR_ERR_OR_ZERO(batch) ?: -EIOCBQUEUED;
}
#endif
