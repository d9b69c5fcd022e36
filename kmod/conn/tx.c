// SPDX-License-Identifier: GPL-2.0
/*
 * A writer copies bytes into the last buffer of the unsent list, or adds borrowed ones.
 * ibs_tx_transmit() cuts that list into messages, each as large as the receive
 * that it will land in. A buffer is reused once its last byte is both acknowledged
 * and confirmed: a device's acknowledgment does not show that the peer's module has it.
 */
#include "base/trace.h"
#include "conn/tx.h"

void ibs_tx_init(struct ibs_tx *tx, struct mutex *lock, const struct ibs_options *options,
		 const struct ibs_account *account)
{
	tx->lock = lock;
	tx->counters = account->counters;
	tx->options = options;
	tx->replying = true;
	tx->gate = IBS_NO_GATE;
	ibs_kpool_init(&tx->pool, account, IBS_TX_MIN_BUFFER, 1);
	INIT_LIST_HEAD(&tx->unsent);
	INIT_LIST_HEAD(&tx->in_flight);
	__skb_queue_head_init(&tx->receipts);
}

/* For a buffer that no lane will read again. ibs_tx_settle() must follow. */
static void ibs_tx_put(struct ibs_tx *tx, struct ibs_kbuf *buffer)
{
	if (buffer->is_borrowed) {
		tx->given_back += buffer->size;
		ibs_kbuf_give_back(buffer);
	} else {
		tx->slack -= buffer->size - buffer->limit;
		ibs_kbuf_put(buffer);
	}
}

static void ibs_tx_settle(struct ibs_tx *tx)
{
	if (likely(!tx->pool.nr_shells))
		return;
	ibs_kpool_settle(&tx->pool);
	ibs_receipts_give(&tx->receipts, tx->given_back);
}

/* Spares the buffer that a writer is filling. */
static void ibs_tx_put_all(struct ibs_tx *tx, struct list_head *list)
{
	const struct ibs_kbuf *filled = tx->filling ? ibs_kbuf_last(&tx->unsent) : NULL;
	struct ibs_kbuf *buffer;

	while ((buffer = ibs_kbuf_first(list)) && buffer != filled)
		ibs_tx_put(tx, buffer);
	ibs_tx_settle(tx);
}

/* Leaves the idle pool with a buffer of its present size, if memory allows. */
static int ibs_tx_stock(struct ibs_tx *tx)
{
	struct ibs_kbuf *buffer = ibs_kbuf_get(&tx->pool);

	if (!buffer)
		return -ENOMEM;
	INIT_LIST_HEAD(&buffer->node);
	ibs_kbuf_put(buffer);
	return 0;
}

/* Maps the buffers for the device of @lane, whose deposit pays for the first. */
int ibs_tx_start(struct ibs_tx *tx, struct ibs_lane *lane)
{
	lockdep_assert_held(tx->lock);

	return ibs_kpool_start(&tx->pool, lane->device_user.device, DMA_TO_DEVICE,
			       ibs_tx_footprint()) ?: tx->pool.count ? 0 : ibs_tx_stock(tx);
}

/* The lane is closed. The bytes stay. Returns as ibs_kpool_stop() does. */
size_t ibs_tx_stop(struct ibs_tx *tx)
{
	lockdep_assert_held(tx->lock);

	return ibs_kpool_stop(&tx->pool);
}

/* No lane will send the bytes that are left, but a writer may still be copying. */
void ibs_tx_discard(struct ibs_tx *tx)
{
	lockdep_assert_held(tx->lock);

	ibs_tx_put_all(tx, &tx->in_flight);
	ibs_tx_put_all(tx, &tx->unsent);
}

void ibs_tx_destroy(struct ibs_tx *tx)
{
	ibs_tx_put_all(tx, &tx->in_flight);
	ibs_tx_put_all(tx, &tx->unsent);
	ibs_kpool_destroy(&tx->pool);
}

u32 ibs_tx_space(const struct ibs_tx *tx)
{
	u32 lowat = tx->options->notsent_lowat;
	u32 limit = tx->options->send_limit;

	if (ibs_tx_unacked(tx) >= limit || tx->starved || (lowat && ibs_tx_unsent(tx) >= lowat))
		return 0;
	return limit - ibs_tx_unacked(tx);
}

/* As for TCP, a third of the buffer must be free, so that a writer wakes for a batch. */
bool ibs_tx_writable(const struct ibs_tx *tx)
{
	return ibs_tx_space(tx) > ibs_tx_unacked(tx) / 2;
}

static u32 ibs_tx_buffer_size(u32 demand)
{
	return roundup_pow_of_two(clamp_t(u32, demand, IBS_TX_MIN_BUFFER, IBS_MAX_BUFFER_SIZE));
}

/* Writers wait until a buffer comes back, or until a trim finds memory. */
static void ibs_tx_starve(struct ibs_tx *tx)
{
	tx->starved = true;
	ibs_tx_want_ack_at(tx, tx->written);
	ibs_count(tx->counters, MEMORY_STALLS, 1);
}

static struct ibs_kbuf *ibs_tx_extend(struct ibs_tx *tx, u32 demand, struct list_head *list)
{
	struct ibs_kbuf *buffer;

	tx->peak_demand = max(tx->peak_demand, demand);
	ibs_kpool_resize(&tx->pool, max(tx->pool.size, ibs_tx_buffer_size(demand)));
	/* A trailer goes in whole. With nothing to wait for, it may pass the ceiling. */
	if (ibs_tx_unacked(tx) || !list_empty(&tx->in_flight))
		buffer = ibs_kbuf_get(&tx->pool);
	else
		buffer = ibs_kbuf_get_anyway(&tx->pool);
	if (!buffer) {
		ibs_tx_starve(tx);
		return NULL;
	}
	buffer->limit = buffer->size;
	list_add_tail(&buffer->node, list);
	return buffer;
}

/*
 * Returns how many bytes the one current writer may copy to *@room: 0 if the
 * send buffer is full or memory is short. The room stays valid without the
 * lock, whatever becomes of the connection, until ibs_tx_commit().
 */
u32 ibs_tx_reserve(struct ibs_tx *tx, size_t wanted, void **room)
{
	struct ibs_kbuf *buffer = ibs_kbuf_last(&tx->unsent);
	u32 len = min_t(size_t, wanted, ibs_tx_space(tx));

	lockdep_assert_held(tx->lock);
	if (!len)
		return 0;

	if (!buffer || buffer->end == buffer->limit) {
		u32 backlog = buffer && buffer->is_borrowed ? 0 : ibs_tx_unsent(tx);

		buffer = ibs_tx_extend(tx, backlog + len, &tx->unsent);
		if (!buffer)
			return 0;
	}
	tx->filling = true;
	*room = buffer->data + buffer->end;
	return min(len, buffer->limit - buffer->end);
}

static void ibs_tx_note_written(struct ibs_tx *tx, u32 len)
{
	if (!ibs_tx_unacked(tx)) {
		tx->was_idle = !tx->written ||
			       time_is_before_jiffies(tx->progress_at + IBS_TX_ACK_DELAY);
		tx->progress_at = jiffies;
	}
	if (!tx->more)
		tx->more_from = tx->written;
	tx->written += len;
	tx->more = true;
}

/* Takes @len bytes of the room. Until ibs_tx_end_write(), only full messages are cut from them. */
void ibs_tx_commit(struct ibs_tx *tx, u32 len)
{
	lockdep_assert_held(tx->lock);

	ibs_kbuf_last(&tx->unsent)->end += len;
	tx->filling = false;
	ibs_tx_note_written(tx, len);
}

/* For a buffer that is full, and posted to its last byte. */
static void ibs_tx_launch(struct ibs_tx *tx, struct ibs_kbuf *buffer)
{
	buffer->stream_end = tx->posted;
	buffer->message = tx->last_data;
	list_move_tail(&buffer->node, &tx->in_flight);
}

/* Gives up the room in the last buffer, so that another may follow it. */
static void ibs_tx_seal(struct ibs_tx *tx)
{
	struct ibs_kbuf *buffer = ibs_kbuf_last(&tx->unsent);

	if (!buffer)
		return;

	tx->slack += buffer->limit - buffer->end;
	buffer->limit = buffer->end;
	if (!buffer->end)
		ibs_tx_put(tx, buffer);
	else if (buffer->start == buffer->end)
		ibs_tx_launch(tx, buffer);
}

/* The limit on slack keeps copied and borrowed bytes in turn from taking a buffer each. */
bool ibs_tx_may_borrow(struct ibs_tx *tx)
{
	lockdep_assert_held(tx->lock);

	return tx->slack < tx->options->send_limit && ibs_kpool_may_borrow(&tx->pool);
}

/*
 * Writes the @runs with no copy, as ibs_tx_commit() does, and owes @ubuf a receipt for them if
 * that is given. Returns how many it has taken over, which are fewer if memory is short.
 */
u32 ibs_tx_borrow(struct ibs_tx *tx, const struct ibs_run *runs, u32 count, struct ubuf_info *ubuf)
{
	struct ibs_receipt *receipt = ubuf ? ibs_receipts_owe(&tx->receipts, ubuf) : NULL;
	struct ibs_kbuf *buffer;
	u32 taken, len = 0;

	lockdep_assert_held(tx->lock);
	if (ubuf && !receipt)
		return 0;

	ibs_tx_seal(tx);
	for (taken = 0; taken < count; taken++) {
		buffer = ibs_kbuf_borrow(&tx->pool, runs[taken]);
		if (!buffer)
			break;
		buffer->limit = buffer->end;
		list_move_tail(&buffer->node, &tx->unsent);
		len += buffer->end;
	}
	ibs_tx_note_written(tx, len);
	tx->borrowed += len;
	if (receipt)
		*receipt = (struct ibs_receipt) { tx->borrowed, tx->written };
	ibs_kpool_settle(&tx->pool);
	ibs_receipts_give(&tx->receipts, tx->given_back);
	return taken;
}

/* A program waits for the pages before @position. Once they are posted, asks for what it takes. */
void ibs_tx_hasten_pages(struct ibs_tx *tx, u64 position)
{
	const struct ibs_kbuf *oldest = ibs_kbuf_first(&tx->in_flight);

	if (tx->posted < position || !oldest)
		return;
	if (tx->signalled < position)
		ibs_tx_want_ack(tx);
	if (!ibs_tx_is_confirmed(tx, oldest->message))
		ibs_tx_confirm_posted(tx);
}

/* For a socket that has closed. Each receipt for its error queue holds it, and so the module. */
void ibs_tx_drop_socket_receipts(struct ibs_tx *tx)
{
	lockdep_assert_held(tx->lock);

	ibs_receipts_drop_sockets(&tx->receipts);
}

void ibs_tx_end_write(struct ibs_tx *tx, bool more)
{
	lockdep_assert_held(tx->lock);

	tx->more = more;
	if (tx->replying && !more && !tx->options->cork) {
		tx->replying = false;
		ibs_tx_push(tx);
	}
}

/*
 * Takes all of @data, whatever the send buffer's limit, or gives -ENOBUFS until
 * there is memory for it. No writer may be filling.
 */
int ibs_tx_write(struct ibs_tx *tx, const void *data, u32 len)
{
	struct ibs_kbuf *buffer = ibs_kbuf_last(&tx->unsent);
	u32 room = buffer ? buffer->limit - buffer->end : 0;
	LIST_HEAD(fresh);

	lockdep_assert_held(tx->lock);

	for (; room < len; room += buffer->size) {
		buffer = ibs_tx_extend(tx, len, &fresh);
		if (!buffer) {
			ibs_kbuf_put_all(&fresh);
			return -ENOBUFS;
		}
	}

	while (len) {
		u32 piece;

		buffer = ibs_kbuf_last(&tx->unsent);
		if (!buffer || buffer->end == buffer->limit) {
			buffer = ibs_kbuf_first(&fresh);
			list_move_tail(&buffer->node, &tx->unsent);
		}
		piece = min(len, buffer->limit - buffer->end);
		memcpy(buffer->data + buffer->end, data, piece);
		ibs_tx_commit(tx, piece);
		data += piece;
		len -= piece;
	}
	tx->more = false;
	ibs_tx_push(tx);
	return 0;
}

void ibs_tx_shut(struct ibs_tx *tx)
{
	lockdep_assert_held(tx->lock);

	tx->shut = true;
	ibs_tx_push(tx);
}

/* The socket has gone. The time that its bytes may wait for the peer begins now. */
void ibs_tx_close(struct ibs_tx *tx)
{
	ibs_tx_shut(tx);
	tx->wants_signal = false;
	tx->progress_at = jiffies;
}

/* Commits the message that the lane has begun. The CQE of any message covers the data before it. */
void ibs_tx_end_message(struct ibs_tx *tx, struct ibs_lane *lane, bool signal)
{
	tx->numbered++;
	if (ibs_qp_commit(&lane->qp, signal || tx->wants_signal)) {
		tx->signalled = tx->posted;
		tx->wants_signal = false;
	}
}

/* How many of the next @len bytes fit in the segments of one work request. */
static u32 ibs_tx_gatherable(const struct ibs_tx *tx, const struct ibs_lane *lane, u32 len)
{
	u32 segments = lane->qp.max_segments - !lane->immediate;
	struct ibs_kbuf *buffer;
	u32 total = 0;

	list_for_each_entry(buffer, &tx->unsent, node) {
		total += buffer->end - buffer->start;
		if (total >= len || !--segments)
			break;
	}
	return min(total, len);
}

/* Moves the next @len bytes into @wr, or past the device if that is NULL. */
static void ibs_tx_gather(struct ibs_tx *tx, struct ibs_qp *qp, struct ib_send_wr *wr, u32 len)
{
	if (wr)
		tx->last_data = tx->numbered + 1;
	while (len) {
		struct ibs_kbuf *buffer = ibs_kbuf_first(&tx->unsent);
		u32 piece = min(len, buffer->end - buffer->start);

		if (wr)
			ibs_qp_add_segment(qp, wr, buffer->data + buffer->start,
					   buffer->dma + buffer->start, piece);
		buffer->start += piece;
		tx->posted += piece;
		len -= piece;
		if (buffer->start == buffer->limit)
			ibs_tx_launch(tx, buffer);
	}
	ibs_qp_mark_stream(qp, tx->posted);
}

/*
 * Drops the next @len bytes, which are the trailer of a batch that did not succeed.
 * False until the bytes before them are confirmed, so that no rewind crosses the gap.
 */
bool ibs_tx_skip(struct ibs_tx *tx, struct ibs_lane *lane, u32 len)
{
	lockdep_assert_held(tx->lock);
	if (!ibs_tx_confirm_posted(tx))
		return false;

	ibs_tx_gather(tx, &lane->qp, NULL, len);
	tx->skipped += len;
	tx->kept_from = tx->posted;
	return true;
}

static u32 ibs_tx_sendable(const struct ibs_tx *tx)
{
	return min(tx->written, tx->gate) - tx->posted;
}

/*
 * Whether the unsent bytes, too few to fill a message, should wait for more. As with
 * Nagle's rule, they wait for a CQE that is on its way. A timer would batch more of
 * them, but would delay the end of every run of writes.
 */
static bool ibs_tx_hold(struct ibs_tx *tx, const struct ibs_lane *lane, bool *corked)
{
	if (tx->posted < tx->pushed)
		return false;
	/* A writer that has no room cannot fill the message. */
	*corked = (tx->options->cork || (tx->more && tx->posted >= tx->more_from)) &&
		  ibs_tx_writable(tx);
	return *corked || (!tx->options->nodelay && ibs_sendq_awaits_signal(&lane->qp.sendq));
}

/* Lets fewer than @room more bytes join the unsent ones; see ibs_tx_parked_room(). */
static void ibs_tx_park(struct ibs_tx *tx, u32 room)
{
	const struct ibs_kbuf *buffer = ibs_kbuf_last(&tx->unsent);

	if (tx->filling || tx->more || tx->replying || tx->shut || tx->options->notsent_lowat)
		return;
	tx->parked_room = min3(room, buffer->limit - buffer->end, ibs_tx_space(tx));
}

/* Builds the next data message, unless its bytes should wait. The lane has room for it. */
static bool ibs_tx_send_data(struct ibs_tx *tx, struct ibs_lane *lane, bool *corked)
{
	u32 capacity = ibs_credit_next_size(&lane->credit) - ibs_lane_header_size(lane);
	struct ibs_header header = { .type = IBS_MSG_DATA };
	u32 unsent = ibs_tx_sendable(tx);
	/* A lone message asks for its own CQE, which spares the timer's message. */
	bool signal = tx->was_idle;
	u32 len;

	header.flag = unsent > capacity || (unsent == capacity && tx->more);
	if (tx->options->maxseg)
		capacity = min_t(u32, capacity, tx->options->maxseg);
	if (unlikely(lane->max_data))
		capacity = min(capacity, lane->max_data);

	if (unsent < capacity) {
		if (ibs_tx_hold(tx, lane, corked)) {
			if (!*corked)
				ibs_tx_park(tx, capacity - unsent);
			return false;
		}
		/* A run of small writes: give the next ones a CQE to wait for. */
		signal |= tx->posted >= tx->pushed && !tx->options->nodelay;
	}

	len = ibs_tx_gatherable(tx, lane, min3(unsent, capacity, lane->credit.window->send));
	/* With no CQE on its way, nothing is overdue yet. */
	if (!ibs_sendq_awaits_signal(&lane->qp.sendq))
		tx->progress_at = jiffies;
	ibs_tx_gather(tx, &lane->qp, ibs_lane_begin_message(lane, &header, len), len);
	signal |= tx->posted - tx->signalled >= tx->options->send_limit / 4;
	ibs_tx_end_message(tx, lane, signal);

	tx->messages++;
	ibs_count(tx->counters, DATA_SENT, 1);
	ibs_count(tx->counters, BYTES_SENT, len);
	tx->corked = false;
	tx->was_idle = false;
	return true;
}

/* Builds one data message at most, to take turns with batches. ibs_tx_transmit() must follow. */
bool ibs_tx_transmit_one(struct ibs_tx *tx, struct ibs_lane *lane)
{
	bool corked;

	lockdep_assert_held(tx->lock);

	return ibs_tx_sendable(tx) && ibs_credit_allows_data(&lane->credit) &&
	       ibs_sendq_allows_payload(&lane->qp.sendq) && ibs_tx_send_data(tx, lane, &corked);
}

void ibs_tx_transmit_data(struct ibs_tx *tx, struct ibs_lane *lane)
{
	bool corked = false, stalled = false;

	lockdep_assert_held(tx->lock);

	tx->parked_room = 0;
	while (ibs_tx_sendable(tx)) {
		stalled = !ibs_credit_allows_data(&lane->credit);
		if (stalled || !ibs_sendq_allows_payload(&lane->qp.sendq)) {
			ibs_tx_park(tx, U32_MAX);
			break;
		}
		if (!ibs_tx_send_data(tx, lane, &corked))
			break;
		tx->stalled = false;
	}

	if (stalled && !tx->stalled) {
		tx->credit_stalls++;
		ibs_count(tx->counters, CREDIT_STALLS, 1);
		trace_ibs_credit_stall(lane->qp.trace_id, lane->credit.credits,
				       lane->credit.window->send, ibs_tx_unsent(tx));
	}
	tx->stalled = stalled;
	if (corked && !tx->corked)
		tx->corked_at = jiffies;
	tx->corked = corked;
}

/* The lane has retired some work requests. ibs_tx_take_credits() must follow. */
void ibs_tx_acked(struct ibs_tx *tx, struct ibs_lane *lane)
{
	u64 position = lane->qp.retired.stream_end;
	unsigned long now = jiffies;

	lockdep_assert_held(tx->lock);
	if (position == tx->acked)
		return;

	tx->acked = position;
	tx->starved = false;
	/* A batch's CQE covers the data before it too. */
	tx->signalled = max(tx->signalled, position);
	if (unlikely(now - tx->progress_at >= IBS_TX_LATE_ACK))
		tx->late_acks += tx->last_wait < IBS_TX_LATE_ACK / 4;
	tx->last_wait = now - tx->progress_at;
	tx->progress_at = now;
}

/* Takes the low bits of the peer's count of our messages. False if it cannot have that many. */
bool ibs_tx_take_confirm(struct ibs_tx *tx, u32 count)
{
	u32 missing = (u32)tx->numbered - count;

	lockdep_assert_held(tx->lock);
	if (missing > tx->numbered - tx->confirmed)
		return false;

	tx->confirmed = tx->numbered - missing;
	return true;
}

/* Frees the buffers that no lane will read again. */
void ibs_tx_release(struct ibs_tx *tx, struct ibs_lane *lane)
{
	struct ibs_kbuf *buffer;

	lockdep_assert_held(tx->lock);

	while ((buffer = ibs_kbuf_first(&tx->in_flight)) && buffer->stream_end <= tx->acked &&
	       ibs_tx_is_confirmed(tx, buffer->message)) {
		tx->kept_from = max(tx->kept_from, buffer->stream_end);
		tx->starved = false;
		if (!buffer->is_borrowed)
			ib_dma_sync_single_for_cpu(lane->qp.device, buffer->dma, buffer->size,
						   DMA_TO_DEVICE);
		ibs_tx_put(tx, buffer);
	}
	ibs_tx_settle(tx);
}

static u32 ibs_tx_find_kept(const struct list_head *list, u64 *end, u64 position, const void **data)
{
	const struct ibs_kbuf *buffer;

	list_for_each_entry_reverse(buffer, list, node) {
		*end -= buffer->end;
		if (position >= *end) {
			*data = buffer->data + (position - *end);
			return buffer->end - (position - *end);
		}
	}
	return 0;
}

/*
 * Returns the length of the contiguous bytes at @position, which is from ibs_tx_first_in_doubt()
 * on and written. Once the connection has ended, they stay valid without the lock.
 */
u32 ibs_tx_peek_kept(const struct ibs_tx *tx, u64 position, const void **data)
{
	u64 end = tx->written;

	lockdep_assert_held(tx->lock);

	return ibs_tx_find_kept(&tx->unsent, &end, position, data) ?:
	       ibs_tx_find_kept(&tx->in_flight, &end, position, data);
}

/* Makes the last @len bytes that were posted unsent. They are all kept. */
static void ibs_tx_take_back(struct ibs_tx *tx, u64 len)
{
	tx->posted -= len;
	while (len) {
		struct ibs_kbuf *buffer = ibs_kbuf_first(&tx->unsent);
		u32 piece;

		if (!buffer || !buffer->start) {
			buffer = ibs_kbuf_last(&tx->in_flight);
			list_move(&buffer->node, &tx->unsent);
		}
		piece = min_t(u64, len, buffer->start);
		buffer->start -= piece;
		len -= piece;
	}
}

/*
 * Goes back to the first byte and message that the @peer lacks, for the new @lane.
 * False if the peer claims what was never sent, or denies what it has confirmed.
 */
bool ibs_tx_rewind(struct ibs_tx *tx, struct ibs_lane *lane, const struct ibs_counts *peer)
{
	lockdep_assert_held(tx->lock);
	if (peer->bytes > ibs_tx_sent(tx) || peer->bytes + tx->skipped < tx->kept_from ||
	    !ibs_tx_take_confirm(tx, peer->messages))
		return false;

	ibs_tx_take_back(tx, ibs_tx_sent(tx) - peer->bytes);
	ibs_tx_put_all(tx, &tx->in_flight);
	ibs_qp_start_stream(&lane->qp, tx->posted);
	tx->kept_from = tx->posted;
	tx->signalled = tx->posted;
	tx->acked = tx->posted;

	tx->numbered = tx->confirmed;
	tx->last_data = 0;
	tx->confirm_wanted = 0;
	tx->confirm_asked = 0;
	tx->starved = false;
	if (!tx->corked)
		ibs_tx_push(tx);
	return true;
}

/* The stream has paused. Asks for what it takes to free the buffers that it no longer needs. */
void ibs_tx_wind_down(struct ibs_tx *tx)
{
	ibs_tx_want_ack(tx);
	if (ibs_tx_wants_trim(tx))
		ibs_tx_confirm_posted(tx);
}

/* Gives back what the traffic since the last call did not need. */
void ibs_tx_trim(struct ibs_tx *tx)
{
	bool idle = !ibs_tx_unacked(tx) && !tx->filling && ibs_tx_is_confirmed(tx, tx->last_data);

	lockdep_assert_held(tx->lock);

	if (idle) {
		ibs_tx_put_all(tx, &tx->in_flight);
		ibs_tx_put_all(tx, &tx->unsent);
		tx->kept_from = tx->posted;
	}
	ibs_kpool_review(&tx->pool);
	ibs_kpool_resize(&tx->pool, ibs_tx_buffer_size(tx->peak_demand));
	ibs_kpool_trim(&tx->pool);
	if (idle)
		ibs_tx_stock(tx);
	if (idle || ibs_kpool_may_grow(&tx->pool))
		tx->starved = false;
	tx->peak_demand = 0;

	if (ibs_tx_wants_trim(tx))
		ibs_tx_wind_down(tx);
}
