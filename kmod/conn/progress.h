/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The connection's lock, and the rule that keeps a connection moving:
 *
 *	Taking the lock polls the CQ. Releasing it posts what can go, and sets the timer.
 *
 * The CQ's handler only sets IBS_CONN_PENDING and wakes the waiters. Every waiter
 * takes the lock before it judges, so what a CQE changes needs no second wake-up.
 * A work item takes the lock too, in case no task does.
 *
 * Lock order, outermost first. docs/architecture.md has the whole module's.
 *	rdma_cm's handler mutex
 *	conn->lock
 *	the driver's locks
 *	conn->owner_lock
 *	its queue's prompt_lock
 * No user memory is faulted in, and no peer waited for, under conn->lock.
 */
#ifndef IBS_CONN_PROGRESS_H
#define IBS_CONN_PROGRESS_H

#include "conn/conn.h"

/* A lane's context is its connection. */
extern const struct ibs_lane_ops ibs_conn_lane_ops;

void ibs_conn_init_progress(struct ibs_conn *conn);
void ibs_conn_poll(struct ibs_conn *conn);
void ibs_conn_catch_up(struct ibs_conn *conn);
void ibs_conn_drain(struct ibs_conn *conn);
void ibs_conn_established(struct ibs_conn *conn);
void ibs_conn_disconnected(struct ibs_conn *conn);
void ibs_conn_disowned(struct ibs_conn *conn);

int ibs_progress_init(void);
void ibs_progress_exit(void);

static inline bool ibs_conn_pending(const struct ibs_conn *conn)
{
	return test_bit(IBS_CONN_PENDING, &conn->flags) && ibs_conn_is_up(conn);
}

/* The lock's holder may change anything from here on, so the next unlock must act on it. */
static inline void ibs_conn_touch(struct ibs_conn *conn)
{
	conn->touched = true;
	ibs_tx_unpark(&conn->tx);
}

static inline void ibs_conn_lock(struct ibs_conn *conn)
{
	mutex_lock(&conn->lock);
	ibs_conn_touch(conn);
	if (ibs_conn_pending(conn))
		ibs_conn_poll(conn);
}

/* For a caller that may find nothing to do. It calls ibs_conn_touch() if it changes anything. */
static inline void ibs_conn_lock_to_look(struct ibs_conn *conn)
{
	mutex_lock(&conn->lock);
	if (READ_ONCE(conn->flags))
		ibs_conn_touch(conn);
	if (ibs_conn_pending(conn))
		ibs_conn_poll(conn);
}

/*
 * Takes the lock only if that is free and no CQE waits, and never sleeps. The caller may
 * only add to parked bytes, and releases the lock with ibs_conn_unlock_lazily().
 */
static inline bool ibs_conn_trylock_quietly(struct ibs_conn *conn)
{
	if (!mutex_trylock(&conn->lock))
		return false;
	if (likely(!test_bit(IBS_CONN_PENDING, &conn->flags)))
		return true;
	mutex_unlock(&conn->lock);
	return false;
}

static inline void ibs_conn_unlock(struct ibs_conn *conn)
{
	if (conn->touched)
		ibs_conn_catch_up(conn);
	mutex_unlock(&conn->lock);
}

/*
 * Releases the lock and posts nothing, for a caller that has made nothing ready or
 * will lock again. At worst, the work item acts on the CQEs that the caller polled.
 */
static inline void ibs_conn_unlock_lazily(struct ibs_conn *conn)
{
	mutex_unlock(&conn->lock);
}

#endif
