// SPDX-License-Identifier: GPL-2.0
/*
 * Hundreds of threads may wait for their own batches on one connection, and the
 * CQ's handler cannot know whose is done. It wakes only the oldest waiter,
 * which is nearly always the right one. That task polls, and whoever polls
 * wakes the waiter of each batch or flush that it finds complete.
 */
#include "conn/progress.h"
#include "conn/waiter.h"

/* A waiter counts as woken even if it was awake, since it polls before it sleeps or leaves. */
static int ibs_waiter_wake(struct wait_queue_entry *entry, unsigned int mode, int sync, void *key)
{
	woken_wake_function(entry, mode, sync, key);
	return 1;
}

void ibs_waiter_start(struct ibs_conn *conn, struct ibs_waiter *waiter)
{
	lockdep_assert_held(&conn->lock);

	init_waitqueue_func_entry(&waiter->entry, ibs_waiter_wake);
	waiter->entry.private = current;
	INIT_LIST_HEAD(&waiter->flush_node);
	add_wait_queue_exclusive(&conn->waiters, &waiter->entry);
	conn->sleepers++;
	/* Pairs with the CQ's handler: it sees this waiter, or we see its flag. */
	smp_mb();
}

/* Waits for the batches and stream bytes that are there now. */
void ibs_waiter_start_flush(struct ibs_conn *conn, struct ibs_waiter *waiter)
{
	ibs_waiter_start(conn, waiter);
	waiter->serial = conn->onesided.next_serial;
	waiter->written = conn->tx.written;
	waiter->borrowed = conn->tx.borrowed;
	list_add_tail(&waiter->flush_node, &conn->flushes);
}

/* Releases the lock until the connection may have changed, and returns the time left. */
long ibs_waiter_sleep(struct ibs_conn *conn, struct ibs_waiter *waiter, unsigned int state,
		      long timeout)
{
	bool missed = ibs_conn_pending(conn);

	ibs_conn_unlock(conn);
	if (!missed)
		timeout = wait_woken(&waiter->entry, state, timeout);
	ibs_conn_lock(conn);
	return timeout;
}

void ibs_waiter_finish(struct ibs_conn *conn, struct ibs_waiter *waiter)
{
	lockdep_assert_held(&conn->lock);

	list_del(&waiter->flush_node);
	remove_wait_queue(&conn->waiters, &waiter->entry);
	conn->sleepers--;
	/* A CQE since the last poll may have woken this waiter, and no other. */
	if (ibs_conn_pending(conn))
		ibs_conn_poll(conn);
}
