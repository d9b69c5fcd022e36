/* SPDX-License-Identifier: GPL-2.0 */
/* Tasks that wait for a batch or a flush. All calls need the connection's lock. */
#ifndef IBS_CONN_WAITER_H
#define IBS_CONN_WAITER_H

#include "conn/conn.h"

struct ibs_waiter {
	struct wait_queue_entry entry;

	/* For a flush: the first batch, stream byte and borrowed byte that it does not wait for. */
	struct list_head flush_node;
	u64 serial, written, borrowed;
};

void ibs_waiter_start(struct ibs_conn *conn, struct ibs_waiter *waiter);
void ibs_waiter_start_flush(struct ibs_conn *conn, struct ibs_waiter *waiter);
long ibs_waiter_sleep(struct ibs_conn *conn, struct ibs_waiter *waiter, unsigned int state,
		      long timeout);
void ibs_waiter_finish(struct ibs_conn *conn, struct ibs_waiter *waiter);

static inline bool ibs_waiter_is_flushed(struct ibs_conn *conn, const struct ibs_waiter *waiter)
{
	return conn->tx.acked >= waiter->written && conn->tx.given_back >= waiter->borrowed &&
	       ibs_onesided_done_before(&conn->onesided, waiter->serial);
}

#endif
