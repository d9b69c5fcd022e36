/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A lane is everything of a connection that lasts only as long as one queue
 * pair: the rdma_cm id, the hold on the device, the posted receives and the
 * credits. It carries messages, and knows nothing of the stream in them.
 *
 * A lane is used once, in this order: alloc, attach, open, agree, close, free.
 * It may be closed and freed at any step. Its user serializes all calls.
 */
#ifndef IBS_LANE_H
#define IBS_LANE_H

#include "base/credit.h"
#include "base/session.h"
#include "lane/kbuf.h"
#include "lane/qp.h"

struct ibs_lane_ops {
	struct ibs_qp_ops qp;
	/* As for struct ibs_device_user. */
	void (*evict)(struct ibs_device_user *user, enum ibs_reason reason);
	void (*warn)(struct ibs_device_user *user);
};

struct ibs_lane {
	void *context;			/* for the functions of its ops */
	struct ibs_qp qp;
	enum ib_mtu mtu;		/* agreed with the peer, or 0 for what rdma_cm says */
	u32 max_data;			/* in one message, or 0 for what its credit allows */
	bool immediate;			/* headers travel as immediate values */
	bool is_agreed;			/* it has the peer's hello, and so may get messages */
	bool is_connected;		/* its handshake has finished */

	/* The buffers are lent by the connection, which gets each back with its message. */
	struct list_head receives;	/* posted, in the order that they will complete */
	u32 nr_receives;
	u32 max_receives;
	size_t receive_memory;

	struct ibs_credit credit;
	u32 peer_receives;		/* the most that the peer has posted at a time */

	struct rdma_cm_id *id;
	struct ibs_device_user device_user;
	struct ibs_deposit deposit;	/* for the queues, and the buffers that they always have */
};

/* What a program or an operator is told about a lane, also after it has gone. */
struct ibs_lane_info {
	u32 device_port;
	u32 inline_size;
	u32 send_credits, recv_credits;
	u32 message_size;		/* of the peer's next receive */
	u64 work_requests, posts;
};

struct ibs_lane *ibs_lane_alloc(const struct ibs_lane_ops *ops, void *context, u32 trace_id);
int ibs_lane_attach(struct ibs_lane *lane);
int ibs_lane_follow(struct ibs_lane *lane, const struct ibs_lane *old);
int ibs_lane_open(struct ibs_lane *lane, struct ib_pd *pd, const struct ibs_settings *settings,
		  bool is_usual, struct ibs_window *window);
enum ib_mtu ibs_lane_own_mtu(const struct ibs_lane *lane);
void ibs_lane_agree(struct ibs_lane *lane, const struct ibs_hello *peer, u32 features,
		    enum ib_mtu mtu);
void ibs_lane_limit_packets(struct ibs_lane *lane, u32 packets);
struct ibs_ends ibs_id_ends(const struct rdma_cm_id *id);
void ibs_lane_disconnect(struct ibs_lane *lane);
void ibs_lane_close(struct ibs_lane *lane);
void ibs_lane_return_receives(struct ibs_lane *lane);
void ibs_lane_free(struct ibs_lane *lane);
void ibs_lane_describe(const struct ibs_lane *lane, struct ibs_lane_info *info);

struct ib_send_wr *ibs_lane_begin_message(struct ibs_lane *lane, struct ibs_header *header,
					  u32 data_len);
void ibs_lane_post_receives(struct ibs_lane *lane, struct ibs_kpool *pool, u32 fewest);
struct ibs_kbuf *ibs_lane_parse_message(struct ibs_lane *lane, const struct ib_wc *wc,
					struct ibs_header *header);

/* The lane destroys @id when it is freed. */
static inline void ibs_lane_set_id(struct ibs_lane *lane, struct rdma_cm_id *id)
{
	lane->id = id;
}

static inline void ibs_lane_set_connected(struct ibs_lane *lane)
{
	lane->is_connected = true;
}

/*
 * How many of the last messages the peer's module may not have taken. Each of its receives
 * is a credit here, or holds a message, or is on its way back as a credit.
 */
static inline u32 ibs_lane_unconfirmed(const struct ibs_lane *lane)
{
	return lane->peer_receives - min(lane->credit.credits, lane->peer_receives);
}

/* For a stopped lane. If true, its device may have acknowledged a message that has no CQE yet. */
static inline bool ibs_lane_is_draining(const struct ibs_lane *lane)
{
	return !lane->qp.is_iwarp && lane->nr_receives && !lane->qp.receives_flushed;
}

static inline u32 ibs_lane_header_size(const struct ibs_lane *lane)
{
	return lane->immediate ? 0 : IBS_HEADER_SIZE;
}

static inline bool ibs_lane_lacks_receives(const struct ibs_lane *lane)
{
	return lane->nr_receives < lane->max_receives;
}

/* Whether the peer is owed credit, or enough receives are missing to make up a grant. */
static inline bool ibs_lane_should_grant(const struct ibs_lane *lane)
{
	return ibs_credit_update_due(&lane->credit) ||
	       lane->nr_receives + lane->credit.batch < lane->max_receives;
}

/*
 * Accounts for the @message that ibs_lane_parse_message() gave, which the caller
 * must then take off its list. False, with nothing done, if it breaks flow control.
 */
static inline bool ibs_lane_take_message(struct ibs_lane *lane, const struct ibs_kbuf *message,
					 const struct ibs_header *header)
{
	u32 data_len = header->type == IBS_MSG_DATA ? message->end - message->start : 0;

	if (!ibs_credit_receive(&lane->credit, header, data_len))
		return false;
	lane->nr_receives--;
	lane->receive_memory -= message->size;
	return true;
}

#endif
