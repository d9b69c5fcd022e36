/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection lasts as long as its socket. It has the stream's bytes and window,
 * the batches, the options, the timers and the account. What lasts only as long
 * as one queue pair is in its lane, of which it has one or none.
 *
 * Each part is changed only by its own file. Layers above conn/ may read the
 * plain members, and ask the parts through functions. They set only what a
 * handshake finds out: the port number in @local, and @settings.
 */
#ifndef IBS_CONN_H
#define IBS_CONN_H

#include <linux/kref.h>
#include <linux/workqueue.h>

#include "base/addr.h"
#include "base/state.h"
#include "conn/loss.h"
#include "conn/notify.h"
#include "conn/onesided.h"
#include "conn/resume.h"
#include "conn/rx.h"
#include "conn/timer.h"

enum ibs_conn_event {
	IBS_CONN_READABLE,
	IBS_CONN_WRITABLE,
	IBS_CONN_ESTABLISHED,
	IBS_CONN_CHANGED,	/* waiters must look again, and no CQE will tell them */
	IBS_CONN_FAILED,	/* once at most; conn->failure says why */
};

/* How a connection reports to its owner: a stream, or its listener before accept(). */
struct ibs_owner_ops {
	/* CQEs wait for ibs_conn_lock(). Any context. Optional. */
	void (*wake)(void *owner);
	/* Called with the connection's lock held. */
	void (*event)(void *owner, struct ibs_conn *conn, enum ibs_conn_event event);
	/* For an upgrade, with the lock: why no more messages may be taken, or 0. */
	enum ibs_reason (*objection)(void *owner);
};

/* Part of whatever takes lanes through their handshakes: a dial, or the answer to requests. */
struct ibs_opener {
	/* Called without the lock, before a lane is closed. The opener then leaves it alone. */
	void (*halt)(struct ibs_opener *opener);
	/* Called with the lock, when a message has overtaken the handshake. Optional. */
	void (*hear)(struct ibs_opener *opener);
	/* Called with the lock, when a suspended connection's lane has gone. Optional. */
	void (*reopen)(struct ibs_opener *opener);
	/* Teardown calls this without the lock, once no lane is left. */
	void (*release)(struct ibs_opener *opener);
};

/* Bits of ibs_conn.flags, which is read and written without the lock. */
enum {
	IBS_CONN_PENDING,	/* the CQ has fired and is not armed */
	IBS_CONN_URGENT,	/* no task is sure to poll, and the next CQE cannot wait */
	IBS_CONN_PROMPTS,	/* the next CQE may bring a record, so the queue hears of it */
	IBS_CONN_QP_FAILED,
	IBS_CONN_PORT_FELL,
};

struct ibs_conn {
	struct mutex lock;		/* guards what is not marked otherwise; see progress.h */
	enum ibs_state state;		/* may be read without the lock */
	enum ibs_lane_state lane_state;	/* lost or gone once @state is IBS_STATE_ENDED */
	unsigned long flags;
	enum ibs_reason evicted;	/* set without the lock */
	bool touched;			/* the next unlock must transmit and set the timer */
	bool wants_space;		/* the owner is to hear when the stream is writable */
	bool refuses_data;		/* nobody will read: data resets the connection */
	bool is_incoming;
	bool is_farewell;		/* unseen, it only tells the peer of another's end */
	bool is_upgrade;		/* for a TCP connection, which outlives its one lane */
	bool keeps_written;		/* after its end, for TCP to send again */
	bool was_established;
	bool has_usual_queues;		/* its settings let it use a spare */

	unsigned int sleepers;		/* tasks that will take the lock when woken */
	wait_queue_head_t waiters;	/* those of them in waiter.h, oldest first */
	struct list_head flushes;	/* the waiters that are in IBS_IOC_FLUSH */

	spinlock_t owner_lock;		/* changing the owner takes both locks */
	const struct ibs_owner_ops *owner_ops;
	void *owner;
	u64 completion_events;		/* under @owner_lock */
	struct list_head owner_node;	/* for the owner's own list, under its lock */

	/* NULL if @lane_state is lost or gone, or while a dial replaces it. lanes.c alone does. */
	struct ibs_lane *lane;

	/* The parts. */
	struct ibs_options options;
	struct ibs_window window;
	struct ibs_tx tx;
	struct ibs_control control;
	struct ibs_rx rx;
	struct ibs_onesided onesided;
	struct ibs_notify notify;
	struct ibs_timer timer;
	struct ibs_resume resume;
	struct ibs_loss loss;

	struct ibs_queue *queue;	/* the program's, or NULL; changing it takes both locks */
	struct ibs_feeder feeder;
	u64 unwatched_before;		/* no task on @queue waits for batches before this serial */
	u64 cookie;			/* what those records carry */
	struct ibs_domain *domain;	/* held until teardown */
	struct ibs_pd *pd;		/* the last lane's; may be read without the lock */
	bool holds_pd;

	struct ibs_settings settings;	/* fitted to the device by the handshake */
	struct ibs_addr local, peer;	/* constant once the first attempt has a port number */
	u8 wire_version;
	u32 wire_features;
	char device_name[IB_DEVICE_NAME_MAX];
	struct ibs_lane_info last_lane;	/* while there is no @lane */
	struct ibs_failure failure;
	struct ibs_account account;
	struct ibs_deposit deposit;	/* for all but its lane, until it is freed */
	u32 number;			/* what users know as its id */

	struct ibs_opener *opener;
	struct delayed_work progress_work;
	struct delayed_work timer_work;
	struct ibs_job job;		/* frees a lost lane, and is the teardown */
	bool job_is_due;
	struct completion torn_down;
	struct kref ref;
	struct rcu_head rcu;
};

void ibs_conn_set_owner(struct ibs_conn *conn, const struct ibs_owner_ops *ops, void *owner);
void ibs_conn_report(struct ibs_conn *conn, enum ibs_conn_event event);
bool __must_check ibs_conn_move(struct ibs_conn *conn, enum ibs_state to);
bool ibs_conn_move_lane(struct ibs_conn *conn, enum ibs_lane_state to);
void ibs_conn_end(struct ibs_conn *conn);
void ibs_conn_hurry_teardown(struct ibs_conn *conn);
void ibs_conn_fail(struct ibs_conn *conn, enum ibs_reason reason);
bool ibs_conn_may_resume(const struct ibs_conn *conn);
void ibs_conn_lose_lane(struct ibs_conn *conn, enum ibs_reason reason);
void ibs_conn_write_to_closed(struct ibs_conn *conn);

static inline bool ibs_conn_is_up(const struct ibs_conn *conn)
{
	return conn->lane_state == IBS_LANE_UP;
}

static inline bool ibs_conn_is_opening(const struct ibs_conn *conn)
{
	return conn->lane_state == IBS_LANE_OPENING;
}

static inline bool ibs_conn_is_suspended(const struct ibs_conn *conn)
{
	return ibs_state_carries_data(conn->state) && !ibs_conn_is_up(conn);
}

static inline bool ibs_conn_failed(const struct ibs_conn *conn)
{
	return conn->failure.reason != IBS_REASON_NONE;
}

/* The rdma_cm id of the current lane, or NULL. */
static inline struct rdma_cm_id *ibs_conn_id(const struct ibs_conn *conn)
{
	return conn->lane ? conn->lane->id : NULL;
}

#endif
