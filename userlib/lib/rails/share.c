// SPDX-License-Identifier: MIT
/*
 * A failed rail's shares are run again on the others. But a write of the old rail may still be on
 * its way, and would land after the transfer's end. So such a share is fenced: it waits until
 * the server says that it has aborted that rail. For a read, this end's own abort is enough.
 */
#include <stdlib.h>

#include "rails.h"

/* Transfers that may wait for a key while those behind them go. */
#define LOOK_AHEAD	16
#define RECORDS_A_REAP	64

/* Describes up to @bytes from *@at on, and moves that past them. Returns how many it took. */
static uint64_t describe(struct staged *staged, struct ibs_submit *submit, const struct key *key,
			 const struct transfer *transfer, struct cursor *at, uint64_t bytes)
{
	struct ibs_request *requests = staged->requests + staged->nr_pieces;
	struct ibs_piece *pieces = staged->pieces + staged->nr_pieces;
	uint64_t taken = 0, remote_end = 0;

	submit->requests = (uintptr_t)requests;
	submit->pieces = (uintptr_t)pieces;
	while (taken < bytes && submit->nr_pieces < MAX_SPANS_IN_A_SHARE) {
		uint64_t remote = at->span->remote + at->offset;
		uint64_t length = at->span->length - at->offset;
		struct ibs_request *request = &requests[submit->nr_requests];

		length = length < bytes - taken ? length : bytes - taken;
		if (taken && remote == remote_end) {
			request[-1].nr_pieces++;
		} else {
			*request = (struct ibs_request) { .nr_pieces = 1 };
			ibs_remote_subrange(&request->remote, &key->remote, remote,
					    ibs_remote_length(&key->remote) - remote);
			submit->nr_requests++;
		}
		pieces[submit->nr_pieces++] = (struct ibs_piece) {
			transfer->memory->region, at->span->local + at->offset, length,
		};

		taken += length;
		remote_end = remote + length;
		at->offset += length;
		if (at->offset == at->span->length)
			*at = (struct cursor) { at->span + 1, 0 };
	}
	staged->nr_pieces += submit->nr_pieces;
	return taken;
}

/* Sets the share's size to what it could take, and returns the byte after it. */
static struct cursor stage(struct ibs_rails *rails, struct rail *rail, struct share *share)
{
	struct ibs_submission *submission = &rails->staged.submissions[rails->staged.count++];
	const struct transfer *transfer = share->transfer;
	struct cursor end = share->start;

	*submission = (struct ibs_submission) {
		.fd = rail->channel.fd,
		.submit.id = (uintptr_t)share,
		.submit.operation = transfer->record.operation,
		/* On iWARP, only a repeatable write waits for proof that it has landed. */
		.submit.flags = IBS_BATCH_UNORDERED | IBS_BATCH_REPEATABLE,
	};
	share->bytes = describe(&rails->staged, &submission->submit,
				&transfer->target->keys[rail - rails->at], transfer, &end,
				share->bytes);
	share->posted_ns = now_ns();
	return end;
}

static bool is_full(const struct staged *staged)
{
	return staged->count == SHARES_A_CALL || staged->nr_pieces > MAX_SPANS_IN_A_SHARE;
}

/* False without memory. */
static bool post_share(struct ibs_rails *rails, struct transfer *transfer, struct rail *rail,
		       uint64_t size)
{
	struct share *rerun = TAILQ_FIRST(&transfer->reruns);
	struct share *share = rerun ?: malloc(sizeof(*share));
	struct cursor end;

	if (!share)
		return false;
	if (!rerun)
		*share = (struct share) {
			.transfer = transfer, .start = transfer->next, .bytes = size,
		};
	end = stage(rails, rail, share);

	if (rerun) {
		TAILQ_REMOVE(&transfer->reruns, share, in_list);
	} else {
		transfer->next = end;
		transfer->left -= share->bytes;
		transfer->nr_shares++;
	}
	transfer->sharing |= bit_of(rails, rail);
	share->runs++;
	share->rail = rail;
	share->fence = rail->token;
	TAILQ_INSERT_TAIL(&rail->posted, share, in_list);
	rail->nr_posted++;
	rail->posted_bytes += share->bytes;
	return true;
}

static struct share *take_off_rail(uint64_t id)
{
	struct share *share = (struct share *)(uintptr_t)id;
	struct rail *rail = share->rail;

	TAILQ_REMOVE(&rail->posted, share, in_list);
	rail->nr_posted--;
	rail->posted_bytes -= share->bytes;
	return share;
}

static void refuse(struct ibs_rails *rails, struct transfer *transfer, struct rail *rail, int error)
{
	transfer->refusing |= bit_of(rails, rail);
	transfer->refusal = error;
}

static void take_refusal(struct ibs_rails *rails, struct transfer *transfer, struct rail *rail,
			 int error)
{
	if (error == -EPIPE || error == -ENOTCONN) {
		break_rail(rails, rail, -ECONNRESET);
	} else if ((error == -ENOMEM || error == -ENOSPC) && rail->nr_posted) {
		/* A record will come, and give back what ran short. */
		rails->staged.short_rails |= bit_of(rails, rail);
	} else {
		refuse(rails, transfer, rail, error);
		if (error == -EFAULT || error == -EOPNOTSUPP)
			ibs_reason_text(rails->loop.domain, rails->reason);
	}
}

/* False if a share was refused. That and those after it then wait for a rail again. */
static bool submit_staged(struct ibs_rails *rails)
{
	struct staged *staged = &rails->staged;
	struct ibs_run_args request = {
		.submissions = (uintptr_t)staged->submissions,
		.nr_submissions = staged->count,
		.submission_size = sizeof(*staged->submissions),
		.reap = reap_args(NULL, 0, 0),
	};
	int err = staged->count ? call(rails->queue, IBS_IOC_RUN, &request) ?: request.refusal : 0;

	while (staged->count > request.nr_accepted) {
		struct share *share = take_off_rail(staged->submissions[--staged->count].submit.id);

		if (staged->count == request.nr_accepted)
			take_refusal(rails, share->transfer, share->rail, err);
		share->runs--;
		ibs_transfer_rerun(rails, share);
	}
	staged->count = 0;
	staged->nr_pieces = 0;
	return !err;
}

/* A ticket may be false, so nothing is posted that the key does not cover. */
static bool covers(const struct key *key, const struct transfer *transfer)
{
	unsigned int right = transfer->record.operation == IBS_OP_READ ? IBS_ACCESS_PEER_READ :
									 IBS_ACCESS_PEER_WRITE;
	struct ibs_remote unused;

	return key->status == KEY_GIVEN && (key->access & right) &&
	       !ibs_remote_subrange(&unused, &key->remote, 0, transfer->remote_end);
}

/* Sets a bit in *@keyed for each rail that has the key. False if it has failed the transfer. */
static bool find_keys(struct ibs_rails *rails, struct transfer *transfer, uint64_t *keyed)
{
	if (transfer->ticket.server != rails->server) {
		ibs_transfer_fail(rails, transfer, IBS_STATUS_REMOTE_ACCESS, -ESTALE);
		return false;
	}

	for_each_rail(rail, rails) {
		const struct key *key = NULL;

		if (is_working(rail))
			key = ibs_target_key(rails, transfer->target, rail);
		if (key && key->status == KEY_NOT_HERE) {
			refuse(rails, transfer, rail, -EREMOTEIO);
		} else if (key && !covers(key, transfer)) {
			ibs_transfer_fail(rails, transfer, IBS_STATUS_REMOTE_ACCESS, 0);
			return false;
		} else if (key) {
			*keyed |= bit_of(rails, rail);
		}
	}
	return true;
}

static bool is_refused_by_all(const struct ibs_rails *rails, const struct transfer *transfer)
{
	for (size_t i = 0; i < rails->nr_rails; i++)
		if (rails->at[i].state == RAIL_UP &&
		    !(transfer->refusing & bit_of(rails, &rails->at[i])))
			return false;
	return true;
}

/* Posts what can go now. True if more of the transfer waits. */
static bool post_transfer(struct ibs_rails *rails, struct transfer *transfer)
{
	uint64_t keyed = 0, size;
	struct rail *rail;

	if (!find_keys(rails, transfer, &keyed))
		return false;

	while (!is_full(&rails->staged) &&
	       (rail = ibs_balance_choose(rails, transfer, keyed & ~rails->staged.short_rails,
					  &size))) {
		if (!post_share(rails, transfer, rail, size)) {
			take_refusal(rails, transfer, rail, -ENOMEM);
		} else if (!transfer->left && TAILQ_EMPTY(&transfer->reruns)) {
			ibs_transfer_set_waiting(rails, transfer, false);
			return false;
		}
	}
	if (!is_refused_by_all(rails, transfer))
		return true;
	ibs_transfer_fail(rails, transfer, transfer->refusal == -EREMOTEIO ?
			  IBS_STATUS_REMOTE_OPERATION : IBS_STATUS_LOCAL_ACCESS, transfer->refusal);
	return false;
}

/* The rail that wins a tie changes with each transfer, or one would always be measured first. */
static void pass_turn(struct ibs_rails *rails)
{
	do {
		rails->turn = (rails->turn + 1) % rails->nr_rails;
	} while (rails->at[rails->turn].state != RAIL_UP);
}

/* True if it had to stop for lack of room. */
static bool stage_waiting(struct ibs_rails *rails)
{
	struct transfer *transfer = TAILQ_FIRST(&rails->waiting), *next;

	for (size_t passed = 0; rails->nr_up && transfer && passed < LOOK_AHEAD; transfer = next) {
		next = TAILQ_NEXT(transfer, in_line);
		if (post_transfer(rails, transfer))
			passed++;
		else
			pass_turn(rails);
		if (is_full(&rails->staged))
			return true;
	}
	return false;
}

void ibs_shares_post(struct ibs_rails *rails)
{
	bool has_more;

	rails->staged.short_rails = 0;
	do {
		has_more = stage_waiting(rails);
	} while (!submit_staged(rails) || has_more);
}

/* A failure that is not a cancellation has ended the rail's connection. */
static void take_failure(struct ibs_rails *rails, struct share *share, enum ibs_status status)
{
	struct transfer *transfer = share->transfer;

	break_rail(rails, share->rail, -ibs_status_errno(status));
	if (status == IBS_STATUS_REMOTE_ACCESS || share->runs > 1)
		ibs_target_forget_keys(transfer->target);
	if (status == IBS_STATUS_REMOTE_ACCESS)
		ibs_transfer_fail(rails, transfer, status, 0);

	if (transfer->record.operation == IBS_OP_READ || transfer->is_overdue)
		ibs_transfer_rerun(rails, share);
	else
		TAILQ_INSERT_TAIL(&rails->fenced, share, in_list);
}

static void take_record(struct ibs_rails *rails, const struct ibs_record *record)
{
	struct share *share = take_off_rail(record->id);
	struct rail *rail = share->rail;

	if (record->status == IBS_STATUS_SUCCESS) {
		rail->bytes += share->bytes;
		rail->pause_ms = 0;
		ibs_balance_note(rails, share);
	}
	if (record->status == IBS_STATUS_SUCCESS || record->status == IBS_STATUS_CANCELLED)
		ibs_transfer_end_share(rails, share);
	else
		take_failure(rails, share, record->status);
}

/* Takes some of the records that have come. */
void ibs_shares_reap(struct ibs_rails *rails)
{
	struct ibs_record records[RECORDS_A_REAP];
	int count = ibs_queue_reap(rails->queue, records, ARRAY_SIZE(records), 0);

	/* A server can notify unasked. */
	for (int i = 0; i < count; i++)
		if (records[i].operation != IBS_OP_NOTIFY)
			take_record(rails, &records[i]);
}

/*
 * For a transfer that has failed. Takes back its shares that the module has not posted. After
 * its deadline, a rail that has begun one is given up, since it may never finish.
 */
void ibs_shares_cancel(struct ibs_rails *rails, const struct transfer *transfer)
{
	bool is_overdue = transfer->is_overdue;
	struct share *share, *next;

	if (!transfer->nr_shares)
		return;

	for_each_rail(rail, rails)
		TAILQ_FOREACH(share, &rail->posted, in_list)
			if (share->transfer == transfer &&
			    ibs_cancel_one(rail->channel.fd, (uintptr_t)share) == -EALREADY &&
			    is_overdue)
				break_rail(rails, rail, -ETIME);

	for (share = is_overdue ? TAILQ_FIRST(&rails->fenced) : NULL; share; share = next) {
		next = TAILQ_NEXT(share, in_list);
		if (share->transfer != transfer)
			continue;
		TAILQ_REMOVE(&rails->fenced, share, in_list);
		ibs_transfer_end_share(rails, share);
	}
}

void ibs_shares_ask_fence(struct ibs_rails *rails, struct rail *by, uint64_t token)
{
	if (is_working(by))
		ask(rails, by, &(struct message) { .type = FENCE, .fence.rail = token },
		    message_size(fence));
}

/* For a rail that has just come up. Asks for every fence that is awaited. */
void ibs_shares_ask_fences(struct ibs_rails *rails, struct rail *by)
{
	const struct share *share, *last = NULL;

	TAILQ_FOREACH(share, &rails->fenced, in_list) {
		if (!last || share->fence != last->fence)
			ibs_shares_ask_fence(rails, by, share->fence);
		last = share;
	}
}

/* The server has aborted the rail with that *@token, or with NULL, nothing waits for any. */
void ibs_shares_unfence(struct ibs_rails *rails, const uint64_t *token)
{
	for (struct share *share = TAILQ_FIRST(&rails->fenced), *next; share; share = next) {
		next = TAILQ_NEXT(share, in_list);
		if (token && share->fence != *token)
			continue;
		TAILQ_REMOVE(&rails->fenced, share, in_list);
		ibs_transfer_rerun(rails, share);
	}
}
