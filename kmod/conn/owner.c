// SPDX-License-Identifier: GPL-2.0
#include "conn/owner.h"

void ibs_conn_set_options(struct ibs_conn *conn, const struct ibs_options *options)
{
	lockdep_assert_held(&conn->lock);

	conn->options = *options;
	ibs_window_set_limit(&conn->window, options->recv_limit);
	ibs_timer_review(&conn->timer);
}

/* Sets the two options that the socket core can change without telling us. */
void ibs_conn_set_limits(struct ibs_conn *conn, int send_limit, int recv_limit)
{
	lockdep_assert_held(&conn->lock);

	ibs_conn_touch(conn);
	conn->options.send_limit = send_limit;
	conn->options.recv_limit = recv_limit;
	ibs_window_set_limit(&conn->window, recv_limit);
}

/* @mask has every direction that the program has shut down so far. */
void ibs_conn_shutdown(struct ibs_conn *conn, int mask)
{
	lockdep_assert_held(&conn->lock);

	if (mask & SEND_SHUTDOWN)
		ibs_control_shutdown(&conn->control);
	conn->refuses_data = mask == SHUTDOWN_MASK;
}

/* Takes over a reference to @queue, which may be NULL. */
void ibs_conn_attach_queue(struct ibs_conn *conn, struct ibs_queue *queue, u64 cookie)
{
	struct ibs_queue *old = conn->queue;

	lockdep_assert_held(&conn->lock);

	spin_lock_irq(&conn->owner_lock);
	if (old)
		ibs_queue_forget(old, &conn->feeder);
	conn->queue = queue;
	/* The next unlock sets this again, and then makes up for a prompt that was lost. */
	clear_bit(IBS_CONN_PROMPTS, &conn->flags);
	spin_unlock_irq(&conn->owner_lock);

	ibs_queue_put(old);
	conn->cookie = cookie;
	conn->unwatched_before = conn->onesided.next_serial;
	ibs_notify_deliver(&conn->notify, queue, cookie);
}

/* 0 while the peer is there to take a batch or to answer a probe. */
int ibs_conn_check_connected(const struct ibs_conn *conn)
{
	if (!conn->was_established)
		return -ENOTCONN;
	return conn->state != IBS_STATE_ESTABLISHED || conn->rx.closed ? -EPIPE : 0;
}

static int ibs_conn_check_batch(const struct ibs_conn *conn, const struct ibs_batch *batch)
{
	bool is_read = ibs_batch_is_read(batch);

	if (conn->tx.shut && (!is_read || batch->trailer_length))
		return -ESHUTDOWN;
	if (is_read && !ibs_setting(&conn->settings, IBS_READ_DEPTH))
		return -EOPNOTSUPP;
	if ((batch->flags & IBS_BATCH_NOTIFY) && !(conn->wire_features & IBS_WIRE_F_NOTIFY))
		return -EOPNOTSUPP;
	if ((batch->flags & IBS_BATCH_ASYNC) && !conn->queue)
		return -EDESTADDRREQ;
	return batch->trailer_length && !ibs_tx_space(&conn->tx) ? -ENOBUFS : 0;
}

static int ibs_conn_submit_async(struct ibs_conn *conn, struct ibs_batch *batch)
{
	int err = ibs_queue_reserve(conn->queue);

	if (err)
		return err;

	batch->queue = ibs_queue_get(conn->queue);
	err = ibs_onesided_accept(&conn->onesided, batch);
	if (err) {
		ibs_queue_unreserve(conn->queue);
		ibs_queue_put(conn->queue);
	}
	return err;
}

/* On success the batch will complete exactly once. -ENOBUFS if its trailer has no room yet. */
int ibs_conn_submit(struct ibs_conn *conn, struct ibs_batch *batch)
{
	int err = ibs_conn_check_connected(conn) ?: ibs_conn_check_batch(conn, batch);

	lockdep_assert_held(&conn->lock);
	if (err)
		return err;

	batch->entry.record.cookie = conn->cookie;
	if (batch->command)
		conn->unwatched_before = conn->onesided.next_serial + 1;
	return batch->flags & IBS_BATCH_ASYNC ? ibs_conn_submit_async(conn, batch) :
						ibs_onesided_accept(&conn->onesided, batch);
}

/* Returns how many batches it cancelled. Those of an ended connection are left to teardown. */
unsigned int ibs_conn_cancel(struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->lock);

	return conn->state == IBS_STATE_ENDED ? 0 : ibs_onesided_cancel(&conn->onesided);
}

int ibs_conn_cancel_one(struct ibs_conn *conn, u64 id)
{
	lockdep_assert_held(&conn->lock);

	return conn->state == IBS_STATE_ENDED ? -EPIPE :
	       ibs_onesided_cancel_one(&conn->onesided, id);
}

/* Makes a batch complete soon. Only the end of the connection takes one back from the device. */
void ibs_conn_withdraw(struct ibs_conn *conn, struct ibs_batch *batch)
{
	lockdep_assert_held(&conn->lock);

	if (conn->state != IBS_STATE_ENDED && !ibs_onesided_withdraw(&conn->onesided, batch))
		ibs_conn_fail(conn, IBS_REASON_ABORTED);
}

/*
 * For a connection that has ended. Releases the lock until the teardown, which waits
 * for no peer, has completed the batches that are left.
 */
void ibs_conn_await_teardown(struct ibs_conn *conn)
{
	ibs_conn_unlock(conn);
	ibs_conn_hurry_teardown(conn);
	wait_for_completion(&conn->torn_down);
	ibs_conn_lock(conn);
}

/* When this returns, the peer can touch no memory, and every batch has completed. */
void ibs_conn_abort(struct ibs_conn *conn)
{
	ibs_conn_lock(conn);
	ibs_conn_fail(conn, IBS_REASON_ABORTED);
	ibs_conn_unlock(conn);
	ibs_conn_hurry_teardown(conn);
	wait_for_completion(&conn->torn_down);
}

/*
 * The owner lets go, but still has its reference to drop. An established
 * connection goes on until the peer has taken its CLOSE.
 */
void ibs_conn_close(struct ibs_conn *conn, bool reset)
{
	ibs_conn_lock(conn);
	ibs_conn_set_owner(conn, NULL, NULL);
	conn->wants_space = false;
	ibs_conn_poll(conn);
	ibs_conn_attach_queue(conn, NULL, 0);

	if (conn->state == IBS_STATE_ESTABLISHED && ibs_conn_move(conn, IBS_STATE_CLOSING)) {
		ibs_control_close(&conn->control, conn->rx.received - ibs_rx_unread(&conn->rx));
		if (reset || ibs_rx_unread(&conn->rx))
			ibs_control_reset(&conn->control);
	} else if (conn->state == IBS_STATE_ACCEPTING) {
		/*
		 * The peer's ib_cm drops a reject that overtakes our reply, and would
		 * leave it connected to nobody. So the reset follows the handshake.
		 */
		ibs_timer_hurry_handshake(conn);
	} else {
		ibs_conn_fail(conn, IBS_REASON_ABORTED);
	}
	ibs_conn_unlock(conn);
}
