// SPDX-License-Identifier: GPL-2.0
/*
 * Batches are posted in order, and the last request of each is signalled.
 *
 * A queue pair executes a SEND after the WRITEs before it, so stream bytes need
 * only wait until an earlier write is posted. A read's trailer waits until the
 * read completes, since the peer may take it as leave to reuse its buffer. The
 * position in the stream at which bytes so wait for a batch is that batch's gate.
 *
 * On iWARP a write completes when it is sent. An empty read after it would prove
 * that it landed, but siw answers one from a stale request if it is busy.
 *
 * For the same reason of order, a message that arrives proves the writes before it.
 * After a lost lane, that is all that is known of them.
 */
#include "conn/onesided.h"

/*
 * A credit or keepalive waits behind all that is posted, so that is kept to
 * eight times what 200 Gb/s carries in 20 us.
 */
#define IBS_ONESIDED_IN_FLIGHT	SZ_4M
#define IBS_ONESIDED_REQUEST_SIZE	SZ_1M
/* On iWARP a refused read looks like a lost lane, and must not be tried for ever. */
#define IBS_MAX_RERUNS		8
#define IBS_UNPROVABLE		U64_MAX

static struct ibs_batch *ibs_first_batch(struct list_head *list)
{
	return list_first_entry_or_null(list, struct ibs_batch, entry.node);
}

static struct ibs_batch *ibs_oldest_batch(struct ibs_onesided *os)
{
	return ibs_first_batch(&os->in_flight) ?: ibs_first_batch(&os->waiting);
}

void ibs_onesided_init(struct ibs_onesided *os, struct ibs_control *control,
		       const struct ibs_account *account)
{
	os->tx = control->tx;
	os->control = control;
	os->account = account;
	os->notify_credits = IBS_NOTIFY_CREDITS;
	INIT_LIST_HEAD(&os->in_flight);
	INIT_LIST_HEAD(&os->waiting);
	INIT_LIST_HEAD(&os->gates);
}

/* Fits work requests to @qp, and to what the handshake has agreed. */
void ibs_onesided_start(struct ibs_onesided *os, const struct ibs_qp *qp, u32 max_message,
			u32 read_depth)
{
	os->write_limits.segments = qp->max_segments;
	os->write_limits.bytes = min_t(u32, max_message, IBS_ONESIDED_REQUEST_SIZE);
	os->read_limits.segments = clamp_t(u32, qp->device->attrs.max_sge_rd, 1, qp->max_segments);
	os->read_limits.bytes = os->write_limits.bytes;
	/* On siw, a read too many holds up our answers to the peer's, which may do the same. */
	os->max_reads = qp->is_iwarp ? read_depth : U32_MAX;
}

static void ibs_onesided_drop_gate(struct ibs_batch *batch)
{
	list_del_init(&batch->gate_node);
	ibs_batch_put(batch);
}

static void ibs_onesided_count(struct ibs_onesided *os, const struct ibs_batch *batch)
{
	if (batch->entry.record.status != IBS_STATUS_SUCCESS) {
		ibs_count(os->account->counters, BATCHES_FAILED, 1);
	} else if (ibs_batch_is_read(batch)) {
		os->bytes_read += batch->bytes;
		ibs_count(os->account->counters, RDMA_BYTES_READ, batch->bytes);
	} else {
		os->bytes_written += batch->bytes;
		ibs_count(os->account->counters, RDMA_BYTES_WRITTEN, batch->bytes);
	}
}

static void ibs_onesided_complete(struct ibs_onesided *os, struct ibs_batch *batch,
				  enum ibs_status status)
{
	list_del(&batch->entry.node);
	batch->entry.record.status = status;
	os->nr_batches--;
	ibs_uncharge(os->account, IBS_RESOURCE_BATCHES, 1);
	ibs_onesided_count(os, batch);
	/* A trailer that must not reach the peer keeps its place, to be skipped there. */
	if (!list_empty(&batch->gate_node) &&
	    (status == IBS_STATUS_SUCCESS || !batch->trailer_length))
		ibs_onesided_drop_gate(batch);
	ibs_batch_complete(batch);
}

/* The lane is closed. Every batch that is left fails, with its own status if it has one. */
void ibs_onesided_stop(struct ibs_onesided *os)
{
	struct ibs_batch *batch, *next;

	lockdep_assert_held(os->tx->lock);

	list_for_each_entry_safe(batch, next, &os->gates, gate_node)
		ibs_onesided_drop_gate(batch);
	while ((batch = ibs_oldest_batch(os))) {
		ibs_onesided_complete(os, batch, batch->entry.record.status ?: IBS_STATUS_RESET);
		cond_resched();
	}
}

static void ibs_onesided_note_deadline(struct ibs_onesided *os, const struct ibs_batch *batch)
{
	if (batch->has_deadline &&
	    (!os->has_deadline || time_before(batch->deadline, os->deadline))) {
		os->has_deadline = true;
		os->deadline = batch->deadline;
	}
}

static bool ibs_batch_is_posted(const struct ibs_batch *batch)
{
	return ibs_split_done(&batch->split) && !batch->owes_notify;
}

static bool ibs_batch_gates_stream(const struct ibs_batch *batch)
{
	if (ibs_batch_is_read(batch))
		return batch->trailer_length;
	return !(batch->flags & IBS_BATCH_UNORDERED);
}

/* On success the batch will complete exactly once. On failure nothing has changed. */
int ibs_onesided_accept(struct ibs_onesided *os, struct ibs_batch *batch)
{
	struct ibs_tx *tx = os->tx;
	int err;

	lockdep_assert_held(os->tx->lock);
	if (!ibs_charge(os->account, IBS_RESOURCE_BATCHES, 1))
		return -ENOSPC;

	batch->gate = tx->written;
	err = batch->trailer_length ? ibs_tx_write(tx, batch->trailer, batch->trailer_length) : 0;
	if (err) {
		ibs_uncharge(os->account, IBS_RESOURCE_BATCHES, 1);
		return err;
	}

	os->nr_batches++;
	kref_get(&batch->ref);
	batch->serial = os->next_serial++;
	batch->owes_notify = batch->flags & IBS_BATCH_NOTIFY;
	batch->landed_by = ibs_split_done(&batch->split) ? 0 : IBS_UNPROVABLE;
	batch->done_by = IBS_UNPROVABLE;
	list_add_tail(&batch->entry.node, &os->waiting);
	if (ibs_batch_is_posted(batch)) {
		ibs_onesided_complete(os, batch, IBS_STATUS_SUCCESS);
		return 0;
	}

	ibs_onesided_note_deadline(os, batch);
	if (ibs_batch_gates_stream(batch)) {
		kref_get(&batch->ref);
		list_add_tail(&batch->gate_node, &os->gates);
		ibs_tx_set_gate(tx, min(tx->gate, batch->gate));
	}
	return 0;
}

static struct ib_rdma_wr *ibs_onesided_begin(struct ibs_onesided *os, struct ibs_qp *qp,
					     bool is_read)
{
	struct ib_send_wr *wr = ibs_qp_begin(qp);

	wr->wr_id |= IBS_WR_ID_BATCH;
	wr->opcode = is_read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE;
	if (is_read)
		ibs_count(os->account->counters, RDMA_READS, 1);
	else
		ibs_count(os->account->counters, RDMA_WRITES, 1);
	return container_of(wr, struct ib_rdma_wr, wr);
}

static bool ibs_onesided_post_data(struct ibs_onesided *os, struct ibs_qp *qp,
				   struct ibs_batch *batch)
{
	bool is_read = ibs_batch_is_read(batch);
	bool signal;

	if (os->posted - os->done >= IBS_ONESIDED_IN_FLIGHT ||
	    (is_read && ibs_qp_reads_in_flight(qp) >= os->max_reads))
		return false;

	os->posted += ibs_split_next(&batch->split, is_read ? &os->read_limits : &os->write_limits,
				     ibs_onesided_begin(os, qp, is_read));
	signal = ibs_batch_is_posted(batch) ||
		 os->posted - os->signalled >= IBS_ONESIDED_IN_FLIGHT / 4;
	if (!is_read && ibs_split_done(&batch->split))
		batch->landed_by = os->tx->numbered + 1;
	ibs_qp_mark_rdma(qp, os->posted, is_read);
	if (ibs_qp_commit(qp, signal))
		os->signalled = os->posted;
	return true;
}

static bool ibs_onesided_post_notify(struct ibs_onesided *os, struct ibs_lane *lane,
				     struct ibs_batch *batch)
{
	/* One at a time may use the control credits, or a run of them would leave data none. */
	if (lane->credit.credits <= IBS_CONTROL_CREDITS && !list_empty(&os->in_flight))
		return false;
	if (!ibs_control_send_notify(os->control, lane, batch->entry.record.immediate,
				     batch->bytes))
		return false;

	os->notify_credits--;
	batch->owes_notify = false;
	return true;
}

/* A write that an earlier lane has finished only keeps its place among the others. */
static void ibs_onesided_pass_over(struct ibs_onesided *os, struct ibs_batch *batch)
{
	if (list_empty(&os->in_flight)) {
		ibs_onesided_complete(os, batch, IBS_STATUS_SUCCESS);
		return;
	}
	batch->last_request = list_last_entry(&os->in_flight, struct ibs_batch,
					      entry.node)->last_request;
	list_move_tail(&batch->entry.node, &os->in_flight);
}

/* On iWARP, a write that may be repeated is held until it is known that it need not be. */
static bool ibs_onesided_has_proof(struct ibs_onesided *os, const struct ibs_qp *qp,
				   const struct ibs_batch *batch)
{
	return !qp->is_iwarp || ibs_batch_is_read(batch) ||
	       !(batch->flags & IBS_BATCH_REPEATABLE) || ibs_tx_confirm(os->tx, batch->done_by);
}

/* Adds one work request to the lane's chain, if one may go. */
static bool ibs_onesided_post_next(struct ibs_onesided *os, struct ibs_lane *lane)
{
	struct ibs_batch *batch = ibs_first_batch(&os->waiting);

	if (!batch || !ibs_sendq_allows_payload(&lane->qp.sendq))
		return false;
	if (unlikely(ibs_batch_is_posted(batch))) {
		ibs_onesided_pass_over(os, batch);
		return true;
	}
	/* The batch waits for this credit before any of it is posted, so it can be cancelled. */
	if (batch->owes_notify && !os->notify_credits)
		return false;
	if (ibs_split_done(&batch->split) ? !ibs_onesided_post_notify(os, lane, batch) :
					    !ibs_onesided_post_data(os, &lane->qp, batch))
		return false;

	batch->started = true;
	if (ibs_batch_is_posted(batch)) {
		batch->last_request = lane->qp.sendq.next - 1;
		batch->done_by = batch->flags & IBS_BATCH_NOTIFY ? os->tx->numbered :
								   batch->landed_by;
		list_move_tail(&batch->entry.node, &os->in_flight);
	}
	return true;
}

/* A batch that has completed and still has a gate did not succeed, so its trailer is dropped. */
static bool ibs_onesided_pass_gate(struct ibs_onesided *os, struct ibs_lane *lane,
				   const struct ibs_batch *batch)
{
	if (!batch->completed)
		return !ibs_batch_is_read(batch) && ibs_batch_is_posted(batch);
	return os->tx->posted == batch->gate && ibs_tx_skip(os->tx, lane, batch->trailer_length);
}

/* Lets the stream on as far as it may go. True if that is further than before. */
static bool ibs_onesided_open_gates(struct ibs_onesided *os, struct ibs_lane *lane)
{
	struct ibs_batch *batch;
	bool opened = false;

	while ((batch = list_first_entry_or_null(&os->gates, struct ibs_batch, gate_node)) &&
	       ibs_onesided_pass_gate(os, lane, batch)) {
		ibs_onesided_drop_gate(batch);
		opened = true;
	}
	ibs_tx_set_gate(os->tx, batch ? batch->gate : IBS_NO_GATE);
	return opened;
}

/* Batches and the stream take turns, so neither starves the other of the send queue. */
void ibs_onesided_transmit(struct ibs_onesided *os, struct ibs_lane *lane)
{
	bool moved;

	lockdep_assert_held(os->tx->lock);

	do {
		moved = ibs_onesided_post_next(os, lane);
		moved |= ibs_onesided_open_gates(os, lane);
		moved |= ibs_tx_transmit_one(os->tx, lane);
	} while (moved);
}

/* False if the peer returns more than it was sent. */
bool ibs_onesided_add_notify_credits(struct ibs_onesided *os, u32 count)
{
	if (count > IBS_NOTIFY_CREDITS - os->notify_credits)
		return false;
	os->notify_credits += count;
	return true;
}

/* After a poll. Completes the batches that @qp has finished. */
void ibs_onesided_retired(struct ibs_onesided *os, const struct ibs_qp *qp)
{
	struct ibs_batch *batch;

	lockdep_assert_held(os->tx->lock);

	if (qp->retired.rdma_end != os->done)
		ibs_tx_note_progress(os->tx, jiffies);
	os->done = qp->retired.rdma_end;
	while ((batch = ibs_first_batch(&os->in_flight)) &&
	       ibs_sendq_is_retired(&qp->sendq, batch->last_request) &&
	       ibs_onesided_has_proof(os, qp, batch)) {
		/* Elsewhere the data has landed, and only a NOTIFY may not have been taken. */
		if (!ibs_batch_is_read(batch) &&
		    (qp->is_iwarp || (batch->flags & IBS_BATCH_NOTIFY)))
			os->owed_proof = max(os->owed_proof, batch->done_by);
		ibs_onesided_complete(os, batch, IBS_STATUS_SUCCESS);
	}
}

static bool ibs_batch_has_posted_data(const struct ibs_batch *batch)
{
	return batch->split.next != batch->spans || batch->split.offset;
}

/* Whether the batch can go on, if the peer has our messages up to @received. */
static bool ibs_batch_may_rewind(const struct ibs_batch *batch, u64 received)
{
	if (!ibs_batch_has_posted_data(batch) || batch->landed_by <= received)
		return true;
	return (ibs_batch_is_read(batch) || (batch->flags & IBS_BATCH_REPEATABLE)) &&
	       batch->reruns < IBS_MAX_RERUNS;
}

/* For a lane that is lost. False if no count of the peer's could let any batch complete. */
bool ibs_onesided_may_rewind(struct ibs_onesided *os)
{
	struct ibs_batch *batch = ibs_oldest_batch(os);

	lockdep_assert_held(os->tx->lock);

	return os->owed_proof <= os->tx->numbered &&
	       (!batch || ibs_batch_may_rewind(batch, os->tx->numbered));
}

/* The numbers after @received will be used again, so each proof is now had or void. */
static void ibs_batch_rewind(struct ibs_batch *batch, u64 received, bool is_oldest)
{
	batch->entry.record.status = IBS_STATUS_SUCCESS;
	batch->entry.record.vendor_error = 0;
	batch->done_by = batch->done_by <= received ? 0 : IBS_UNPROVABLE;
	batch->owes_notify = batch->done_by && (batch->flags & IBS_BATCH_NOTIFY);
	batch->landed_by = batch->landed_by <= received ? 0 : IBS_UNPROVABLE;
	if (!batch->landed_by)
		return;

	batch->reruns += is_oldest && ibs_batch_has_posted_data(batch);
	batch->split.next = batch->spans;
	batch->split.offset = 0;
}

/* Gates open in order, so those that close again are all before those that are still shut. */
static void ibs_onesided_restore_gates(struct ibs_onesided *os)
{
	struct ibs_batch *batch;

	list_for_each_entry_reverse(batch, &os->waiting, entry.node) {
		if (!ibs_batch_gates_stream(batch) || ibs_batch_is_posted(batch) ||
		    !list_empty(&batch->gate_node))
			continue;
		/* Only a trailer that was skipped can have taken the stream past it. */
		batch->gate = max(batch->gate, os->tx->posted);
		kref_get(&batch->ref);
		list_add(&batch->gate_node, &os->gates);
		ibs_tx_set_gate(os->tx, batch->gate);
	}
}

/*
 * Follows ibs_tx_rewind(). Completes the writes that the @peer has proven, and makes the
 * rest wait for the new lane. False if the connection must fail, because a write may or
 * may not have landed.
 */
bool ibs_onesided_rewind(struct ibs_onesided *os, const struct ibs_counts *peer)
{
	u64 received = os->tx->confirmed;
	struct ibs_batch *batch;

	lockdep_assert_held(os->tx->lock);
	if (os->owed_proof > received)
		return false;

	list_splice_init(&os->in_flight, &os->waiting);
	while ((batch = ibs_first_batch(&os->waiting)) && batch->done_by <= received) {
		batch->entry.record.vendor_error = 0;
		ibs_onesided_complete(os, batch, IBS_STATUS_SUCCESS);
	}
	list_for_each_entry(batch, &os->waiting, entry.node)
		if (!ibs_batch_may_rewind(batch, received))
			return false;

	list_for_each_entry(batch, &os->waiting, entry.node)
		ibs_batch_rewind(batch, received, batch == ibs_first_batch(&os->waiting));
	ibs_onesided_restore_gates(os);
	os->notify_credits = peer->notify_credits;
	os->posted = 0;
	os->signalled = 0;
	os->done = 0;
	return true;
}

/* Work requests complete in order, so an error CQE gives the oldest batch its status. */
void ibs_onesided_take_error(struct ibs_onesided *os, const struct ibs_qp *qp,
			     const struct ib_wc *wc)
{
	struct ibs_batch *batch = ibs_oldest_batch(os);

	if (!batch || !(wc->wr_id & IBS_WR_ID_BATCH) || ibs_wc_is_flush_error(qp, wc))
		return;
	batch->entry.record.status = min_t(u32, wc->status, IBS_STATUS_GENERAL);
	batch->entry.record.vendor_error = wc->vendor_err;
}

/* Completes the batches of which nothing is posted, and returns how many. */
unsigned int ibs_onesided_cancel(struct ibs_onesided *os)
{
	struct ibs_batch *batch, *next;
	unsigned int count = 0;

	lockdep_assert_held(os->tx->lock);

	list_for_each_entry_safe(batch, next, &os->waiting, entry.node) {
		if (batch->started)
			continue;
		ibs_onesided_complete(os, batch, IBS_STATUS_CANCELLED);
		count++;
	}
	return count;
}

/*
 * Cancels a batch with that id, of which nothing is posted. The search goes from both ends of
 * those that wait, since it is the oldest or the newest that a program usually gives up.
 */
int ibs_onesided_cancel_one(struct ibs_onesided *os, u64 id)
{
	struct list_head *ends[] = { os->waiting.next, os->waiting.prev };
	struct ibs_batch *batch;
	int err = -ENOENT;
	bool is_newer;

	lockdep_assert_held(os->tx->lock);

	for (is_newer = false; ends[is_newer] != &os->waiting; is_newer = !is_newer) {
		batch = list_entry(ends[is_newer], struct ibs_batch, entry.node);
		if (batch->entry.record.id == id && !batch->started) {
			ibs_onesided_complete(os, batch, IBS_STATUS_CANCELLED);
			return 0;
		}
		if (batch->entry.record.id == id)
			err = -EALREADY;
		if (ends[0] == ends[1])
			break;
		ends[is_newer] = is_newer ? ends[1]->prev : ends[0]->next;
	}
	list_for_each_entry(batch, &os->in_flight, entry.node)
		if (batch->entry.record.id == id)
			return -EALREADY;
	return err;
}

/* Cancels @batch, if it has been accepted and has not completed. False if some of it is posted. */
bool ibs_onesided_withdraw(struct ibs_onesided *os, struct ibs_batch *batch)
{
	lockdep_assert_held(os->tx->lock);

	if (batch->completed || list_empty(&batch->entry.node))
		return true;
	if (batch->started)
		return false;
	ibs_onesided_complete(os, batch, IBS_STATUS_CANCELLED);
	return true;
}

static bool ibs_onesided_scan_deadlines(struct ibs_onesided *os, struct list_head *list)
{
	struct ibs_batch *batch, *next;
	bool overdue = false;

	list_for_each_entry_safe(batch, next, list, entry.node) {
		if (!batch->has_deadline || time_is_after_jiffies(batch->deadline)) {
			ibs_onesided_note_deadline(os, batch);
		} else if (!batch->started) {
			ibs_onesided_complete(os, batch, IBS_STATUS_DEADLINE);
		} else {
			batch->entry.record.status = IBS_STATUS_DEADLINE;
			overdue = true;
		}
	}
	return overdue;
}

/*
 * Fails each batch that has passed its deadline with nothing posted. True if another has
 * passed its own. Only the end of the connection takes that one back from the device.
 */
bool ibs_onesided_overdue(struct ibs_onesided *os)
{
	bool overdue;

	if (!os->has_deadline || time_is_after_jiffies(os->deadline))
		return false;

	os->has_deadline = false;
	overdue = ibs_onesided_scan_deadlines(os, &os->in_flight);
	return ibs_onesided_scan_deadlines(os, &os->waiting) || overdue;
}

/* Whether every batch that was accepted before the one numbered @serial has completed. */
bool ibs_onesided_done_before(struct ibs_onesided *os, u64 serial)
{
	struct ibs_batch *batch = ibs_oldest_batch(os);

	return !batch || batch->serial >= serial;
}
