// SPDX-License-Identifier: GPL-2.0
/* The ioctls that wait for the peer: IBS_IOC_FLUSH and IBS_IOC_CHECK. */
#include "conn/waiter.h"
#include "socket/sock.h"

static int ibs_await_flush(struct ibs_conn *conn, struct ibs_waiter *waiter, long timeout)
{
	int err;

	while (conn->state != IBS_STATE_ENDED) {
		if (ibs_waiter_is_flushed(conn, waiter))
			return 0;
		err = ibs_may_sleep(timeout, -ETIME);
		if (err)
			return err;
		timeout = ibs_waiter_sleep(conn, waiter, TASK_INTERRUPTIBLE, timeout);
	}

	ibs_conn_await_teardown(conn);
	return -ibs_reason_errno(conn->failure.reason);
}

static int ibs_flush_locked(struct ibs_conn *conn, long timeout)
{
	struct ibs_waiter waiter;
	int err;

	lockdep_assert_held(&conn->lock);

	if (!conn->was_established)
		return -ENOTCONN;

	ibs_tx_push(&conn->tx);
	if (ibs_tx_has_borrowed(&conn->tx))
		ibs_tx_confirm_posted(&conn->tx);
	ibs_waiter_start_flush(conn, &waiter);
	err = ibs_await_flush(conn, &waiter, timeout);
	ibs_waiter_finish(conn, &waiter);
	return err;
}

/* Waits for the batches and the stream bytes that came before it, and for no later ones. */
int ibs_call_flush(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_arg arg)
{
	struct ibs_flush_args request;
	int err = ibs_arg_copy(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags & ~IBS_FLUSH_DONTWAIT)
		return -EINVAL;

	ibs_conn_lock(conn);
	err = ibs_flush_locked(conn, request.flags ? 0 : ibs_arg_timeout(request.timeout_ms));
	ibs_conn_unlock(conn);
	return err;
}

/* With no @timeout, this only begins the probes. */
static int ibs_check_locked(struct ibs_stream *stream, struct ibs_conn *conn, long timeout)
{
	u64 heard = ibs_rx_messages(&conn->rx);

	lockdep_assert_held(&conn->lock);

	if (!conn->was_established)
		return -ENOTCONN;

	if (conn->state == IBS_STATE_ESTABLISHED)
		ibs_timer_check(conn);
	while (!ibs_conn_check_connected(conn)) {
		if (!timeout || ibs_rx_messages(&conn->rx) != heard)
			return 0;
		if (signal_pending(current))
			return sock_intr_errno(timeout);
		timeout = ibs_stream_sleep(stream, conn, NULL, timeout);
		if (!timeout && conn->state == IBS_STATE_ESTABLISHED &&
		    ibs_rx_messages(&conn->rx) == heard)
			return -ETIME;
	}
	return sock_error(stream->sk) ?: -EPIPE;
}

/* Waits for a message from the peer's kernel. A failure is the socket's error, given once. */
int ibs_call_check(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_arg arg)
{
	struct ibs_check_args request;
	int err = ibs_arg_copy(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags & ~IBS_CHECK_DONTWAIT)
		return -EINVAL;

	ibs_conn_lock(conn);
	err = ibs_check_locked(stream, conn,
			       request.flags ? 0 : ibs_arg_timeout(request.timeout_ms));
	ibs_conn_unlock(conn);
	return err;
}
