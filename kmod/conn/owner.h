/* SPDX-License-Identifier: GPL-2.0 */
/* What an owner asks of its connection. The caller holds the lock, except where it says. */
#ifndef IBS_CONN_OWNER_H
#define IBS_CONN_OWNER_H

#include <net/sock.h>

#include "conn/progress.h"

void ibs_conn_set_options(struct ibs_conn *conn, const struct ibs_options *options);
void ibs_conn_set_limits(struct ibs_conn *conn, int send_limit, int recv_limit);
void ibs_conn_shutdown(struct ibs_conn *conn, int mask);

void ibs_conn_attach_queue(struct ibs_conn *conn, struct ibs_queue *queue, u64 cookie);
int ibs_conn_check_connected(const struct ibs_conn *conn);
int ibs_conn_submit(struct ibs_conn *conn, struct ibs_batch *batch);
unsigned int ibs_conn_cancel(struct ibs_conn *conn);
int ibs_conn_cancel_one(struct ibs_conn *conn, u64 id);
void ibs_conn_withdraw(struct ibs_conn *conn, struct ibs_batch *batch);
void ibs_conn_await_teardown(struct ibs_conn *conn);

/* These two take the lock. */
void ibs_conn_abort(struct ibs_conn *conn);
void ibs_conn_close(struct ibs_conn *conn, bool reset);

/* RCV_SHUTDOWN and SEND_SHUTDOWN, for the directions that will carry no more. */
static inline int ibs_conn_shutdown_mask(const struct ibs_conn *conn)
{
	if (ibs_conn_failed(conn))
		return SHUTDOWN_MASK;
	return (conn->rx.fin ? RCV_SHUTDOWN : 0) | (conn->tx.shut ? SEND_SHUTDOWN : 0);
}

/* Asks for IBS_CONN_WRITABLE once there is room to write. */
static inline void ibs_conn_want_space(struct ibs_conn *conn)
{
	ibs_conn_touch(conn);
	conn->wants_space = true;
}

/* Opens the window for a reader that waits for @bytes. Returns how many it can count on. */
static inline u32 ibs_conn_expect(struct ibs_conn *conn, u32 bytes)
{
	if (bytes > 1)
		ibs_conn_touch(conn);
	return ibs_window_expect(&conn->window, bytes);
}

/* Counts a task that will take the lock when it is woken, and so spares the work item. */
static inline void ibs_conn_add_sleepers(struct ibs_conn *conn, int count)
{
	conn->sleepers += count;
}

#endif
