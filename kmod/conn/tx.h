/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sending half of the stream: the bytes from write() until the device has
 * acknowledged them and the peer's module has confirmed them. The connection's
 * lock guards all of it, and only tx.c and this file change it. Functions that
 * post are given the current lane.
 */
#ifndef IBS_CONN_TX_H
#define IBS_CONN_TX_H

#include "conn/receipt.h"
#include "lane/lane.h"

#define IBS_NO_GATE		U64_MAX
/* Memory that an idle sender keeps rather than spend a message to free. */
#define IBS_TX_IDLE_MEMORY	SZ_16K
#define IBS_TX_MIN_BUFFER	SZ_4K
/* What a long write gathers for one doorbell, while the device is busy. */
#define IBS_TX_POST_SIZE	SZ_256K
/* The longest that sent bytes go without a request for their CQE: TCP's delayed ACK. */
#define IBS_TX_ACK_DELAY	(HZ / 5)
/* A little less than the default IBS_ACK_TIMEOUT. */
#define IBS_TX_LATE_ACK		(HZ / 2)

struct ibs_tx {
	struct mutex *lock;		/* the connection's, for assertions */
	struct ibs_counters __percpu *counters;
	const struct ibs_options *options;

	struct ibs_kpool pool;
	struct list_head unsent;	/* only the last can have room */
	struct list_head in_flight;	/* full, and posted to their last byte */
	u32 peak_demand;		/* the largest buffer wanted since the last trim */
	bool filling;			/* a writer copies in without the lock */
	bool starved;			/* there is no room until a buffer comes back */
	bool shut;			/* the stream takes no more writes */

	/* Positions in the stream: written >= posted >= signalled >= acked. */
	u64 written;			/* the program has given us the bytes before this */
	u64 posted;			/* the device has been given them */
	u64 signalled;			/* a CQE will come for them */
	u64 acked;			/* that CQE has come */
	u64 skipped;			/* bytes of @posted that were trailers, and never sent */
	u64 gate;			/* bytes from here on wait for a batch */
	u64 ack_wanted;			/* a CQE is to follow this position once it is posted */
	u64 pushed;			/* nothing before this waits for more to join it */
	u64 more_from;			/* @more holds back no write that ended before this */
	bool wants_signal;		/* a signalled message must go, even an empty one */

	/* Messages of all types are numbered from 1, through all lanes. */
	bool keeps;			/* what is unconfirmed, for another lane to send again */
	u64 kept_from;			/* the position before which nothing is kept */
	u64 numbered;			/* the last message that was sent */
	u64 last_data;			/* the last with stream bytes */
	u64 confirmed;			/* the last that the peer's module is known to have */
	u64 confirm_wanted;		/* @confirmed must reach this without other traffic */
	u64 confirm_asked;		/* the last CONFIRM that asked for an answer */

	/* Sending with no copy. */
	u64 borrowed, given_back;	/* running totals of bytes in borrowed buffers */
	u32 slack;			/* room left unused, because a borrowed buffer followed */
	struct sk_buff_head receipts;

	/* Batching of small writes. */
	u32 parked_room;		/* see ibs_tx_parked_room() */
	bool replying;			/* the next write is the first after a read */
	bool more;			/* the last write said that more follows */
	bool corked;			/* bytes have waited on a cork since @corked_at */
	bool was_idle;			/* the next message is the first after a pause */
	unsigned long corked_at;

	bool stalled;			/* bytes wait for the peer's credits or window */
	unsigned long progress_at;	/* since when the peer has kept data waiting */
	unsigned long last_wait;	/* for the last acknowledgment */
	u32 late_acks;			/* that followed a prompt one, and so tell of a loss */
	u64 messages, credit_stalls;
};

void ibs_tx_init(struct ibs_tx *tx, struct mutex *lock, const struct ibs_options *options,
		 const struct ibs_account *account);
int ibs_tx_start(struct ibs_tx *tx, struct ibs_lane *lane);
size_t ibs_tx_stop(struct ibs_tx *tx);
void ibs_tx_discard(struct ibs_tx *tx);
bool ibs_tx_rewind(struct ibs_tx *tx, struct ibs_lane *lane, const struct ibs_counts *peer);
void ibs_tx_destroy(struct ibs_tx *tx);

u32 ibs_tx_space(const struct ibs_tx *tx);
bool ibs_tx_writable(const struct ibs_tx *tx);
u32 ibs_tx_reserve(struct ibs_tx *tx, size_t wanted, void **room);
void ibs_tx_commit(struct ibs_tx *tx, u32 len);
bool ibs_tx_may_borrow(struct ibs_tx *tx);
u32 ibs_tx_borrow(struct ibs_tx *tx, const struct ibs_run *runs, u32 count, struct ubuf_info *ubuf);
void ibs_tx_hasten_pages(struct ibs_tx *tx, u64 position);
void ibs_tx_drop_socket_receipts(struct ibs_tx *tx);
void ibs_tx_end_write(struct ibs_tx *tx, bool more);
int ibs_tx_write(struct ibs_tx *tx, const void *data, u32 len);
void ibs_tx_shut(struct ibs_tx *tx);
void ibs_tx_close(struct ibs_tx *tx);

void ibs_tx_transmit_data(struct ibs_tx *tx, struct ibs_lane *lane);
bool ibs_tx_transmit_one(struct ibs_tx *tx, struct ibs_lane *lane);
bool ibs_tx_skip(struct ibs_tx *tx, struct ibs_lane *lane, u32 len);
void ibs_tx_end_message(struct ibs_tx *tx, struct ibs_lane *lane, bool signal);
void ibs_tx_acked(struct ibs_tx *tx, struct ibs_lane *lane);
bool ibs_tx_take_confirm(struct ibs_tx *tx, u32 count);
void ibs_tx_release(struct ibs_tx *tx, struct ibs_lane *lane);
u32 ibs_tx_peek_kept(const struct ibs_tx *tx, u64 position, const void **data);
void ibs_tx_wind_down(struct ibs_tx *tx);
void ibs_tx_trim(struct ibs_tx *tx);

static inline u32 ibs_tx_unsent(const struct ibs_tx *tx)
{
	return tx->written - tx->posted;
}

static inline u32 ibs_tx_unacked(const struct ibs_tx *tx)
{
	return tx->written - tx->acked;
}

static inline bool ibs_tx_has_borrowed(const struct ibs_tx *tx)
{
	return tx->borrowed != tx->given_back;
}

/* Also counts borrowed bytes that a resume may yet read, whose pages the program must leave. */
static inline u32 ibs_tx_queued(const struct ibs_tx *tx)
{
	return tx->written - (ibs_tx_has_borrowed(tx) ? min(tx->acked, tx->kept_from) : tx->acked);
}

static inline bool ibs_tx_owes_receipts(const struct ibs_tx *tx)
{
	return skb_queue_len(&tx->receipts);
}

/* Needs no lock. */
static inline u32 ibs_tx_count_receipts(const struct ibs_tx *tx)
{
	return skb_queue_len_lockless(&tx->receipts);
}

static inline struct ubuf_info *ibs_tx_last_ubuf(const struct ibs_tx *tx)
{
	return skb_zcopy(skb_peek_tail(&tx->receipts));
}

/* For bytes that were copied. It follows the other receipts, unless memory is short. */
static inline void ibs_tx_owe_receipt(struct ibs_tx *tx, struct ubuf_info *ubuf)
{
	ibs_receipts_owe(&tx->receipts, ubuf);
}

static inline bool ibs_tx_ends_borrowed(struct ibs_tx *tx)
{
	return !list_empty(&tx->unsent) && ibs_kbuf_last(&tx->unsent)->is_borrowed;
}

static inline u64 ibs_tx_sent(const struct ibs_tx *tx)
{
	return tx->posted - tx->skipped;
}

static inline u64 ibs_tx_written(const struct ibs_tx *tx)
{
	return tx->written;
}

static inline bool ibs_tx_is_shut(const struct ibs_tx *tx)
{
	return tx->shut;
}

/* For a writer that has more to write. */
static inline bool ibs_tx_should_post(const struct ibs_tx *tx, const struct ibs_lane *lane)
{
	return ibs_tx_unsent(tx) >= IBS_TX_POST_SIZE || tx->options->nodelay ||
	       !ibs_sendq_awaits_signal(&lane->qp.sendq) || tx->options->notsent_lowat;
}

/* Whether bytes are unsent that the program has not corked. */
static inline bool ibs_tx_has_uncorked(const struct ibs_tx *tx)
{
	return ibs_tx_unsent(tx) && !tx->corked;
}

/* What the one buffer that a sender always has costs, which the deposit must cover. */
static inline size_t ibs_tx_footprint(void)
{
	return ibs_kbuf_cost(IBS_TX_MIN_BUFFER);
}

/* Also true while a writer waits for memory, so that the timer asks for it again. */
static inline bool ibs_tx_wants_trim(const struct ibs_tx *tx)
{
	/* A large size is itself trimmed, or one small write would take a large buffer. */
	return tx->pool.memory > IBS_TX_IDLE_MEMORY || tx->pool.size > IBS_TX_IDLE_MEMORY ||
	       tx->starved || tx->pool.nr_shells;
}

/* Whether some bytes are posted with no CQE to follow them. */
static inline bool ibs_tx_has_unsignalled(const struct ibs_tx *tx)
{
	return tx->signalled != tx->posted;
}

/* Makes sure that tx->acked will catch up with tx->posted. */
static inline void ibs_tx_want_ack(struct ibs_tx *tx)
{
	if (ibs_tx_has_unsignalled(tx))
		tx->wants_signal = true;
}

/*
 * Asks for a CQE once the bytes before @position are posted. Only the lowest such
 * position is kept. Its CQE wakes whoever asked for a later one, to ask again.
 */
static inline void ibs_tx_want_ack_at(struct ibs_tx *tx, u64 position)
{
	if (position > tx->signalled &&
	    (tx->ack_wanted <= tx->signalled || position < tx->ack_wanted))
		tx->ack_wanted = position;
}

static inline void ibs_tx_keep(struct ibs_tx *tx)
{
	tx->keeps = true;
}

/* With no other lane to send it on, a message needs no confirming. */
static inline bool ibs_tx_is_confirmed(const struct ibs_tx *tx, u64 message)
{
	return !tx->keeps || message <= tx->confirmed;
}

/* Whether @message is confirmed. If not, it will be. It may be the next, which is then the ask. */
static inline bool ibs_tx_confirm(struct ibs_tx *tx, u64 message)
{
	if (ibs_tx_is_confirmed(tx, message))
		return true;
	tx->confirm_wanted = max(tx->confirm_wanted, message);
	return false;
}

/* Whether the peer's module has every byte that is posted. If not, that will be known. */
static inline bool ibs_tx_confirm_posted(struct ibs_tx *tx)
{
	return ibs_tx_confirm(tx, tx->last_data);
}

/* The position before which the peer's module is known to have every byte. */
static inline u64 ibs_tx_first_in_doubt(const struct ibs_tx *tx)
{
	return ibs_tx_is_confirmed(tx, tx->last_data) ? tx->posted : tx->kept_from;
}

/* One ask is out at a time. */
static inline bool ibs_tx_must_ask(const struct ibs_tx *tx)
{
	return tx->confirm_wanted > tx->confirmed && tx->confirm_asked <= tx->confirmed;
}

/* The message that is being built asks for a CONFIRM. */
static inline void ibs_tx_note_ask(struct ibs_tx *tx)
{
	tx->confirm_asked = tx->numbered + 1;
}

/* Credits confirm messages at no cost. This takes what they say after a poll. */
static inline void ibs_tx_take_credits(struct ibs_tx *tx, struct ibs_lane *lane)
{
	u32 unconfirmed = ibs_lane_unconfirmed(lane);

	if (tx->numbered - tx->confirmed > unconfirmed)
		tx->confirmed = tx->numbered - unconfirmed;
	if (!list_empty(&tx->in_flight))
		ibs_tx_release(tx, lane);
}

/* Adds all the data that may go to the lane's chain of work requests. */
static inline void ibs_tx_transmit(struct ibs_tx *tx, struct ibs_lane *lane)
{
	if (ibs_tx_unsent(tx) || tx->corked || tx->stalled)
		ibs_tx_transmit_data(tx, lane);
	if (unlikely(ibs_tx_owes_receipts(tx)))
		ibs_tx_hasten_pages(tx, ibs_receipt_of(skb_peek(&tx->receipts))->position);

	/* Only after SO_SNDBUF has shrunk can unsignalled bytes alone fill half of it. */
	if (tx->posted - tx->signalled >= tx->options->send_limit / 2 ||
	    (tx->signalled < tx->ack_wanted && tx->posted >= tx->ack_wanted))
		ibs_tx_want_ack(tx);
	if (unlikely(tx->starved) && !list_empty(&tx->in_flight))
		ibs_tx_confirm(tx, ibs_kbuf_last(&tx->in_flight)->message);
}

/* No byte that is written so far will wait for more to join it. */
static inline void ibs_tx_push(struct ibs_tx *tx)
{
	tx->pushed = tx->written;
}

/* The program has read, so its next write is likely to be an answer, and goes at once. */
static inline void ibs_tx_expect_reply(struct ibs_tx *tx)
{
	tx->replying = true;
}

static inline void ibs_tx_set_gate(struct ibs_tx *tx, u64 position)
{
	tx->gate = position;
}

/* Restarts the timeouts that a lack of progress runs into, as if from @when. */
static inline void ibs_tx_note_progress(struct ibs_tx *tx, unsigned long when)
{
	tx->progress_at = when;
}

/*
 * Bytes are parked if they wait for a CQE or a credit. A small write could only
 * wait with them, so it may be added with no attempt to transmit. The last transmit
 * worked out how many bytes may join so. Returns where @len of them go, or NULL.
 */
static inline void *ibs_tx_parked_room(struct ibs_tx *tx, size_t len)
{
	struct ibs_kbuf *buffer;

	if (len >= tx->parked_room)
		return NULL;
	buffer = list_last_entry(&tx->unsent, struct ibs_kbuf, node);
	return buffer->data + buffer->end;
}

/* The writer has filled that room, and has held the lock since it got it. */
static inline void ibs_tx_commit_parked(struct ibs_tx *tx, u32 len)
{
	list_last_entry(&tx->unsent, struct ibs_kbuf, node)->end += len;
	tx->written += len;
	tx->parked_room -= len;
}

/* What parked the bytes may be about to change, so writes take the usual way. */
static inline void ibs_tx_unpark(struct ibs_tx *tx)
{
	tx->parked_room = 0;
}

#endif
