// SPDX-License-Identifier: GPL-2.0
/* The submissions of IBS_IOC_RUN. Those that follow each other on a socket share a doorbell. */
#include "socket/sock.h"

struct ibs_submitter {
	struct ibs_queue *queue;
	struct ibs_target target;	/* open if it has a connection */
	int fd;
	bool has_unposted;
};

static void ibs_submitter_leave(struct ibs_submitter *submitter)
{
	struct ibs_conn *conn = submitter->target.conn;

	if (!conn)
		return;
	if (submitter->has_unposted) {
		ibs_conn_lock(conn);
		ibs_conn_unlock(conn);
	}
	submitter->has_unposted = false;
	ibs_target_close(&submitter->target);
}

static int ibs_submitter_turn_to(struct ibs_submitter *submitter, int fd)
{
	if (submitter->target.conn && submitter->fd == fd)
		return 0;

	ibs_submitter_leave(submitter);
	submitter->fd = fd;
	return ibs_target_open(&submitter->target, fd);
}

static int ibs_submit_next(struct ibs_submitter *submitter, struct ibs_arg arg, bool is_last)
{
	struct ibs_target *target = &submitter->target;
	struct ibs_submission submission;
	struct ibs_batch *batch;
	int err = ibs_arg_copy(&submission, sizeof(submission), arg);

	if (!err && (submission.reserved || submission.submit.result_size))
		err = -EINVAL;
	err = err ?: ibs_submitter_turn_to(submitter, submission.fd);
	if (err)
		return err;
	/* The caller would wait here for a record that goes elsewhere. */
	if (READ_ONCE(target->conn->queue) != submitter->queue)
		return -EDESTADDRREQ;

	submission.submit.flags |= IBS_BATCH_ASYNC;
	batch = ibs_target_build(target, &submission.submit);
	if (IS_ERR(batch))
		return PTR_ERR(batch);

	err = ibs_accept_batch(target->stream, target->conn, batch);
	submitter->has_unposted = !is_last;
	if (is_last)
		ibs_conn_unlock(target->conn);
	else
		ibs_conn_unlock_lazily(target->conn);
	ibs_batch_put(batch);
	return err;
}

/* Fills in the two results of @request. */
void ibs_run_submit(struct ibs_queue *queue, struct ibs_run_args *request)
{
	struct ibs_arg next = { u64_to_user_ptr(request->submissions), request->submission_size };
	struct ibs_submitter submitter = { .queue = queue };
	u32 count;
	int err = 0;

	for (count = 0; count < request->nr_submissions; count++, next.from += next.size) {
		err = fatal_signal_pending(current) ? -EINTR :
		      ibs_submit_next(&submitter, next, count + 1 == request->nr_submissions);
		if (err)
			break;
	}
	ibs_submitter_leave(&submitter);
	request->nr_accepted = count;
	request->refusal = err;
}
