// SPDX-License-Identifier: GPL-2.0
#include <linux/sched/signal.h>

#include "submit.h"

static int ibs_check_connected(const struct ibs_conn *conn)
{
	if (!conn->was_established)
		return -ENOTCONN;
	return conn->state != IBS_STATE_ESTABLISHED || conn->rx.closed ? -EPIPE : 0;
}

static int ibs_check_batch(const struct ibs_conn *conn, const struct ibs_batch *batch)
{
	bool is_read = ibs_batch_is_read(batch);
	int err = ibs_check_connected(conn);

	if (err)
		return err;
	if (conn->tx.shut && (!is_read || batch->trailer_length))
		return -ESHUTDOWN;
	if (is_read && !ibs_setting(&conn->settings, IBS_READ_DEPTH))
		return -EOPNOTSUPP;
	if ((batch->flags & IBS_BATCH_NOTIFY) && !(conn->wire_features & IBS_WIRE_F_NOTIFY))
		return -EOPNOTSUPP;
	if ((batch->flags & IBS_BATCH_ASYNC) && !conn->inbox.queue)
		return -EDESTADDRREQ;
	return 0;
}

/* Returns 0 when the connection can take the batch and its trailer. */
static int ibs_await_room(struct sock *sk, struct ibs_conn *conn, const struct ibs_batch *batch)
{
	long timeout = MAX_SCHEDULE_TIMEOUT;
	int err;

	if (batch->has_deadline)
		timeout = max_t(long, batch->deadline - jiffies, 0);

	for (;;) {
		err = ibs_check_batch(conn, batch);
		ibs_sock_refresh_limits(sk, conn);
		if (err || !batch->trailer_length || ibs_tx_space(&conn->tx))
			return err;

		conn->wants_space = true;
		if ((batch->flags & IBS_BATCH_ASYNC) || !timeout)
			return -ENOBUFS;
		if (signal_pending(current))
			return sock_intr_errno(timeout);
		timeout = ibs_sock_sleep(sk, conn, &ibs_sk(sk)->send_turn, TASK_INTERRUPTIBLE,
					 timeout);
	}
}

static int ibs_accept_async(struct ibs_conn *conn, struct ibs_batch *batch)
{
	struct ibs_queue *queue = conn->inbox.queue;
	int err = ibs_queue_reserve(queue);

	if (err)
		return err;

	batch->queue = ibs_queue_get(queue);
	err = ibs_rdma_accept(&conn->rdma, batch);
	if (err) {
		ibs_queue_unreserve(queue);
		ibs_queue_put(queue);
	}
	return err;
}

/* Returns with the connection's lock held, either way. */
static int ibs_accept_batch(struct sock *sk, struct ibs_conn *conn, struct ibs_batch *batch)
{
	struct mutex *turn = batch->trailer_length ? &ibs_sk(sk)->send_turn : NULL;
	int err;

	if (turn)
		mutex_lock(turn);
	ibs_conn_lock(conn);

	err = ibs_await_room(sk, conn, batch);
	batch->entry.record.cookie = conn->inbox.cookie;
	if (!err)
		err = batch->flags & IBS_BATCH_ASYNC ? ibs_accept_async(conn, batch) :
						       ibs_rdma_accept(&conn->rdma, batch);
	if (turn)
		mutex_unlock(turn);
	return err;
}

/* Teardown completes what is left, and waits for no peer. */
static void ibs_await_teardown(struct ibs_conn *conn)
{
	ibs_conn_unlock(conn);
	wait_for_completion(&conn->torn_down);
	ibs_conn_lock(conn);
}

/* The program takes its memory back when this returns, so a signal cannot simply end it. */
static void ibs_await_batch(struct sock *sk, struct ibs_conn *conn, const struct ibs_batch *batch)
{
	while (!batch->completed) {
		if (fatal_signal_pending(current))
			ibs_conn_fail(conn, IBS_REASON_ABORTED);

		if (conn->state == IBS_STATE_ENDED)
			ibs_await_teardown(conn);
		else
			ibs_sock_sleep(sk, conn, NULL, TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT);
	}
}

static int ibs_run_batch(struct sock *sk, struct ibs_conn *conn, struct ibs_batch *batch,
			 void __user *result)
{
	const struct ibs_record *record = &batch->entry.record;
	bool waits = !(batch->flags & IBS_BATCH_ASYNC);
	int err = ibs_accept_batch(sk, conn, batch);

	if (!err && waits)
		ibs_await_batch(sk, conn, batch);
	ibs_conn_unlock(conn);
	if (err || !waits)
		return err;

	/* This worked before the batch was accepted, and the status is what matters. */
	if (result && copy_to_user(result, record, sizeof(*record)) && !record->status)
		return -EFAULT;
	return -ibs_status_errno(record->status);
}

int ibs_call_submit(struct sock *sk, struct ibs_conn *conn, struct ibs_arg arg)
{
	struct ibs_domain *domain;
	struct ibs_submit submit;
	struct ibs_batch *batch;
	void __user *result;
	int err;

	err = ibs_arg_copy(&submit, sizeof(submit), arg);
	if (err)
		return err;
	if (submit.result_size && !ibs_is_record_size(submit.result_size))
		return -EINVAL;
	result = submit.result_size ? u64_to_user_ptr(submit.result) : NULL;
	if (clear_user(result, submit.result_size))
		return -EFAULT;

	/* The batch's regions need their domain, even if teardown comes first. */
	ibs_conn_lock(conn);
	err = ibs_check_connected(conn);
	domain = err ? NULL : ibs_domain_get(conn->domain);
	ibs_conn_unlock(conn);
	if (err)
		return err;

	batch = ibs_batch_build(&submit, conn->pd);
	if (IS_ERR(batch)) {
		err = PTR_ERR(batch);
	} else {
		err = ibs_run_batch(sk, conn, batch, result);
		ibs_batch_put(batch);
	}
	ibs_domain_put(domain);
	return err;
}

static int ibs_flush_locked(struct sock *sk, struct ibs_conn *conn, long timeout)
{
	u64 serial = conn->rdma.next_serial, written = conn->tx.written;

	if (!conn->was_established)
		return -ENOTCONN;

	ibs_tx_push(&conn->tx);
	while (conn->state != IBS_STATE_ENDED) {
		if (conn->tx.acked >= written && ibs_rdma_done_before(&conn->rdma, serial))
			return 0;
		if (!timeout)
			return -ETIME;
		if (signal_pending(current))
			return sock_intr_errno(timeout);
		ibs_tx_want_ack_at(&conn->tx, written);
		timeout = ibs_sock_sleep(sk, conn, NULL, TASK_INTERRUPTIBLE, timeout);
	}

	ibs_await_teardown(conn);
	return -ibs_reason_errno(conn->fault.reason);
}

/* Waits for the batches and the stream bytes that came before it, and for no later ones. */
int ibs_call_flush(struct sock *sk, struct ibs_conn *conn, struct ibs_arg arg)
{
	struct ibs_flush_args request;
	int err = ibs_arg_copy(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags & ~IBS_FLUSH_DONTWAIT)
		return -EINVAL;

	ibs_conn_lock(conn);
	err = ibs_flush_locked(sk, conn, request.flags ? 0 : ibs_arg_timeout(request.timeout_ms));
	ibs_conn_unlock(conn);
	return err;
}

static int ibs_check_locked(struct sock *sk, struct ibs_conn *conn, long timeout)
{
	u64 heard = conn->rx.data_messages + conn->rx.control_messages;

	if (!conn->was_established)
		return -ENOTCONN;

	if (conn->state == IBS_STATE_ESTABLISHED)
		ibs_timer_check(&conn->timer);
	while (conn->state == IBS_STATE_ESTABLISHED && !conn->rx.closed) {
		if (!timeout || conn->rx.data_messages + conn->rx.control_messages != heard)
			return 0;
		if (signal_pending(current))
			return sock_intr_errno(timeout);
		timeout = ibs_sock_sleep(sk, conn, NULL, TASK_INTERRUPTIBLE, timeout);
		if (!timeout && conn->state == IBS_STATE_ESTABLISHED && conn->timer.checking)
			return -ETIME;
	}
	return sock_error(sk) ?: -EPIPE;
}

/* Waits for a message from the peer's kernel. A failure is the socket's error, given once. */
int ibs_call_check(struct sock *sk, struct ibs_conn *conn, struct ibs_arg arg)
{
	struct ibs_check_args request;
	int err = ibs_arg_copy(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags & ~IBS_CHECK_DONTWAIT)
		return -EINVAL;

	ibs_conn_lock(conn);
	err = ibs_check_locked(sk, conn, request.flags ? 0 : ibs_arg_timeout(request.timeout_ms));
	ibs_conn_unlock(conn);
	return err;
}
