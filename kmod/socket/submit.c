// SPDX-License-Identifier: GPL-2.0
/* From a program's lists to an accepted batch, and the wait for a blocking one. */
#include <linux/security.h>

#include "conn/waiter.h"
#include "socket/sock.h"

/* A blocking batch waits for room for its trailer, until its deadline. */
static int ibs_offer_batch(struct ibs_stream *stream, struct ibs_conn *conn,
			   struct ibs_batch *batch)
{
	long timeout = MAX_SCHEDULE_TIMEOUT;
	int err;

	lockdep_assert_held(&conn->lock);

	if ((batch->flags & IBS_BATCH_ASYNC) || batch->command)
		timeout = 0;
	else if (batch->has_deadline)
		timeout = max_t(long, batch->deadline - jiffies, 0);

	for (;;) {
		ibs_refresh_limits(stream->sk, conn);
		err = ibs_conn_submit(conn, batch);
		if (err != -ENOBUFS)
			return err;

		ibs_conn_want_space(conn);
		err = ibs_may_sleep(timeout, -ENOBUFS);
		if (err)
			return err;
		timeout = ibs_stream_sleep(stream, conn, &stream->send_turn, timeout);
	}
}

/* Returns with the connection's lock held, either way. */
int ibs_accept_batch(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_batch *batch)
{
	struct mutex *turn = batch->trailer_length ? &stream->send_turn : NULL;
	int err;

	if (turn)
		mutex_lock(turn);
	ibs_conn_lock(conn);
	err = ibs_offer_batch(stream, conn, batch);
	if (turn)
		mutex_unlock(turn);
	return err;
}

/*
 * Waits with the connection's lock held, and releases it. The program takes its
 * memory back when the call returns, so a signal cannot simply end it. False if
 * the task has to go and stop; see interrupted.c.
 */
static bool ibs_await_batch(struct ibs_blocking_call *call, bool may_leave)
{
	struct ibs_batch *batch = call->batch;
	struct ibs_conn *conn = call->conn;
	struct ibs_waiter waiter;
	bool completed;

	lockdep_assert_held(&conn->lock);

	ibs_waiter_start(conn, &waiter);
	batch->waiter = &waiter.entry;
	while (!batch->completed) {
		if (fatal_signal_pending(current))
			ibs_conn_fail(conn, IBS_REASON_ABORTED);

		if (conn->state == IBS_STATE_ENDED)
			ibs_conn_await_teardown(conn);
		else if (!may_leave)
			ibs_waiter_sleep(conn, &waiter, TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT);
		else if (!signal_pending(current) || ibs_call_defer_signals(call))
			ibs_waiter_sleep(conn, &waiter, TASK_INTERRUPTIBLE, MAX_SCHEDULE_TIMEOUT);
		else if (!fatal_signal_pending(current))
			break;
	}
	batch->waiter = NULL;
	ibs_waiter_finish(conn, &waiter);
	completed = batch->completed;
	ibs_conn_unlock(conn);
	return completed;
}

/* Releases the connection's lock, and takes over the call's references. */
static int ibs_finish_blocking(struct socket *sock, struct ibs_blocking_call *call)
{
	const struct ibs_record *record = &call->batch->entry.record;
	int err;

	if (!ibs_await_batch(call, true)) {
		if (ibs_interrupted_add(&ibs_sk(sock->sk)->interrupted, sock->file, call))
			return -ERESTARTNOINTR;
		ibs_conn_lock(call->conn);
		ibs_await_batch(call, false);
	}
	ibs_call_restore_signals(call);

	/* The result was writable before the batch began. If it no longer is, a failure wins. */
	err = -ibs_status_errno(record->status);
	if (call->result && copy_to_user(call->result, record, sizeof(*record)) && !err)
		err = -EFAULT;
	ibs_batch_put(call->batch);
	ibs_conn_put(call->conn);
	return err;
}

/* Takes what @target needs for building batches. On success ibs_target_close() must follow. */
static int ibs_target_hold(struct ibs_target *target, struct socket *sock)
{
	struct ibs_stream *stream = &ibs_sk(sock->sk)->stream;
	struct ibs_conn *conn = ibs_stream_get_conn(stream);
	int err;

	if (!conn)
		return -ENOTCONN;

	/* A batch's regions need their domain, even if teardown comes first. */
	ibs_conn_lock_to_look(conn);
	err = ibs_conn_check_connected(conn);
	if (!err)
		*target = (struct ibs_target) { stream, conn, ibs_domain_get(conn->domain) };
	ibs_conn_unlock(conn);
	if (err)
		ibs_conn_put(conn);
	return err;
}

/* For a call on another descriptor. A security module decides as for the socket's own ioctl. */
int ibs_target_open(struct ibs_target *target, int fd)
{
	struct socket *sock;
	int err;

	sock = sockfd_lookup(fd, &err);
	if (!sock)
		return err;

	err = sock->sk && sock->sk->sk_prot == &ibs_proto ? 0 : -EBADFD;
	err = err ?: security_file_ioctl(sock->file, IBS_IOC_SUBMIT, 0) ?:
	      ibs_target_hold(target, sock);
	if (err)
		sockfd_put(sock);
	else
		target->file = sock->file;
	return err;
}

/* The caller does not hold the connection's lock. */
void ibs_target_close(struct ibs_target *target)
{
	ibs_domain_put(target->domain);
	ibs_conn_put(target->conn);
	if (target->file)
		fput(target->file);
	target->conn = NULL;
}

struct ibs_batch *ibs_target_build(const struct ibs_target *target, const struct ibs_submit *submit)
{
	return ibs_batch_build(submit, READ_ONCE(target->conn->pd), &target->conn->account);
}

static int ibs_read_submit(struct ibs_submit *submit, struct ibs_blocking_call *call,
			   struct ibs_arg arg)
{
	int err = ibs_arg_copy(submit, sizeof(*submit), arg);

	if (err)
		return err;
	if (submit->result_size && !ibs_is_record_size(submit->result_size))
		return -EINVAL;
	call->result = submit->result_size ? u64_to_user_ptr(submit->result) : NULL;
	return clear_user(call->result, submit->result_size) ? -EFAULT : 0;
}

int ibs_call_submit(struct socket *sock, struct ibs_arg arg)
{
	struct ibs_blocking_call call = { .argument = arg.from };
	struct ibs_sock *isk = ibs_sk(sock->sk);
	struct ibs_target target;
	struct ibs_submit submit;
	int err;

	if (ibs_interrupted_take(&isk->interrupted, arg.from, &call)) {
		ibs_conn_lock(call.conn);
		return ibs_finish_blocking(sock, &call);
	}
	if (!rcu_access_pointer(isk->stream.conn))
		return -ENOTCONN;

	err = ibs_read_submit(&submit, &call, arg) ?: ibs_target_hold(&target, sock);
	if (err)
		return err;

	call.conn = target.conn;
	call.batch = ibs_target_build(&target, &submit);
	err = PTR_ERR_OR_ZERO(call.batch) ?: ibs_accept_batch(target.stream, call.conn, call.batch);
	if (!err && !(submit.flags & IBS_BATCH_ASYNC)) {
		/* The connection holds the domain until its batches are done. */
		ibs_domain_put(target.domain);
		return ibs_finish_blocking(sock, &call);
	}
	if (!IS_ERR(call.batch)) {
		ibs_conn_unlock(call.conn);
		ibs_batch_put(call.batch);
	}
	ibs_target_close(&target);
	return err;
}
