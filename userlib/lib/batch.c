// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "private.h"

/* A longer list of jobs takes more than one call. */
#define JOBS_A_CALL	64

struct ibs_batch {
	struct ibs_submit submit;	/* but for its id and its two arrays */
	struct ibs_request *requests;
	struct ibs_piece *pieces;
	size_t request_room, piece_room;
};

int ibs_batch_create(struct ibs_batch **batch, uint32_t operation)
{
	*batch = calloc(1, sizeof(**batch));
	if (!*batch)
		return -ENOMEM;
	ibs_batch_reset(*batch, operation);
	return 0;
}

void ibs_batch_destroy(struct ibs_batch *batch)
{
	if (!batch)
		return;
	free(batch->requests);
	free(batch->pieces);
	free(batch);
}

void ibs_batch_reset(struct ibs_batch *batch, uint32_t operation)
{
	batch->submit = (struct ibs_submit) { .operation = operation };
}

/* Returns the array with room for @needed items, or NULL with the old one intact. */
static void *grow(void *array, size_t *room, size_t needed, size_t size)
{
	if (array && needed <= *room)
		return array;

	array = reallocarray(array, 2 * needed + 1, size);
	if (array)
		*room = 2 * needed + 1;
	return array;
}

/* An empty view has no region to name, so it makes no piece. */
static uint32_t describe(struct ibs_piece *piece, const struct ibs_buffer *buffer)
{
	if (!buffer->memory)
		return 0;

	piece->region = buffer->memory->region;
	piece->offset = offset_in_region(buffer);
	piece->length = buffer->length;
	return 1;
}

static int check_request(const struct ibs_remote *remote, const struct ibs_buffer *pieces,
			 size_t count)
{
	uint64_t left = ibs_remote_length(remote);

	for (size_t i = 0; i < count; left -= pieces[i++].length) {
		if (!pieces[i].memory && pieces[i].length)
			return -ENOENT;
		if (pieces[i].length > left)
			return -EMSGSIZE;
	}
	return 0;
}

static int make_room(struct ibs_batch *batch, size_t nr_pieces)
{
	void *array = grow(batch->requests, &batch->request_room, batch->submit.nr_requests + 1,
			   sizeof(*batch->requests));

	if (!array)
		return -ENOMEM;
	batch->requests = array;
	array = grow(batch->pieces, &batch->piece_room, batch->submit.nr_pieces + nr_pieces,
		     sizeof(*batch->pieces));
	if (!array)
		return -ENOMEM;
	batch->pieces = array;
	return 0;
}

int ibs_batch_add(struct ibs_batch *batch, const struct ibs_remote *remote,
		  const struct ibs_buffer *pieces, size_t count)
{
	struct ibs_submit *submit = &batch->submit;
	struct ibs_request request = { .remote = *remote };
	int err;

	if (submit->nr_requests == IBS_MAX_REQUESTS || count > IBS_MAX_PIECES - submit->nr_pieces)
		return -E2BIG;
	err = check_request(remote, pieces, count) ?: make_room(batch, count);
	if (err)
		return err;

	for (size_t i = 0; i < count; i++)
		request.nr_pieces += describe(&batch->pieces[submit->nr_pieces + request.nr_pieces],
					      &pieces[i]);
	batch->requests[submit->nr_requests++] = request;
	submit->nr_pieces += request.nr_pieces;
	return 0;
}

/* A span that @joins follows the last one at the peer, and so becomes a piece of its request. */
static int add_span(struct ibs_batch *batch, const struct ibs_buffer *local,
		    const struct ibs_remote *remote, const struct span *span, bool joins)
{
	struct ibs_submit *submit = &batch->submit;
	struct ibs_request request = {};
	int err;

	if (submit->nr_pieces == IBS_MAX_PIECES ||
	    (!joins && submit->nr_requests == IBS_MAX_REQUESTS))
		return -E2BIG;
	err = ibs_remote_subrange(&request.remote, remote, span->remote,
				  ibs_remote_length(remote) - span->remote) ?: make_room(batch, 1);
	if (err)
		return err;

	if (!joins)
		batch->requests[submit->nr_requests++] = request;
	batch->requests[submit->nr_requests - 1].nr_pieces++;
	batch->pieces[submit->nr_pieces++] = (struct ibs_piece) {
		local->memory->region, offset_in_region(local) + span->local, span->length,
	};
	return 0;
}

int ibs_batch_add_blocks(struct ibs_batch *batch, const struct ibs_buffer *local,
			 const struct ibs_remote *remote, const struct ibs_blocks *blocks)
{
	struct span_reader reader = { *blocks, local->length, ibs_remote_length(remote) };
	struct ibs_submit before = batch->submit;
	struct span span, last = {};
	int ret;

	if (!local->memory)
		return -ENOENT;

	while ((ret = ibs_read_span(&reader, &span)) > 0) {
		ret = add_span(batch, local, remote, &span,
			       last.length && span.remote == last.remote + last.length);
		if (ret)
			break;
		last = span;
	}
	if (ret)
		batch->submit = before;
	return ret;
}

int ibs_batch_set_trailer(struct ibs_batch *batch, const void *data, size_t length)
{
	if (length > IBS_MAX_TRAILER)
		return -E2BIG;
	batch->submit.trailer = (uintptr_t)data;
	batch->submit.trailer_length = length;
	return 0;
}

void ibs_batch_set_notify(struct ibs_batch *batch, uint32_t immediate)
{
	batch->submit.flags |= IBS_BATCH_NOTIFY;
	batch->submit.immediate = immediate;
}

void ibs_batch_set_unordered(struct ibs_batch *batch)
{
	batch->submit.flags |= IBS_BATCH_UNORDERED;
}

void ibs_batch_set_repeatable(struct ibs_batch *batch)
{
	batch->submit.flags |= IBS_BATCH_REPEATABLE;
}

void ibs_batch_set_deadline(struct ibs_batch *batch, int after_ms)
{
	batch->submit.timeout_ms = after_ms < 0 ? 0 : after_ms ?: 1;
}

static struct ibs_submit submission(const struct ibs_batch *batch)
{
	struct ibs_submit submit = batch->submit;

	submit.requests = (uintptr_t)batch->requests;
	submit.pieces = (uintptr_t)batch->pieces;
	return submit;
}

int ibs_batch_run(const struct ibs_batch *batch, int sock, struct ibs_record *result)
{
	struct ibs_submit submit = submission(batch);

	if (result) {
		*result = (struct ibs_record) {};
		submit.result = (uintptr_t)result;
		submit.result_size = sizeof(*result);
	}
	return call(sock, IBS_IOC_SUBMIT, &submit);
}

int ibs_batch_submit(const struct ibs_batch *batch, int sock, uint64_t id)
{
	struct ibs_submit submit = submission(batch);

	submit.id = id;
	submit.flags |= IBS_BATCH_ASYNC;
	return call(sock, IBS_IOC_SUBMIT, &submit);
}

void ibs_batch_describe(const struct ibs_batch *batch, struct ibs_submit *submit, size_t size)
{
	struct ibs_submit own = submission(batch);

	memset(submit, 0, size);
	memcpy(submit, &own, smaller(size, sizeof(own)));
}

int ibs_queue_run(int queue, struct ibs_jobs *jobs, struct ibs_record *records, size_t count,
		  int timeout_ms)
{
	struct ibs_submission list[JOBS_A_CALL];
	struct ibs_run_args request = {
		.submissions = (uintptr_t)list, .submission_size = sizeof(*list),
	};
	bool is_last;
	int ret;

	jobs->accepted = 0;
	do {
		request.nr_submissions = smaller(jobs->count - jobs->accepted, JOBS_A_CALL);
		for (size_t i = 0; i < request.nr_submissions; i++) {
			const struct ibs_job *job = &jobs->list[jobs->accepted + i];

			list[i] = (struct ibs_submission) { job->sock, 0, submission(job->batch) };
			list[i].submit.id = job->id;
		}
		is_last = jobs->accepted + request.nr_submissions == jobs->count;
		request.reap = reap_args(records, is_last ? count : 0, timeout_ms);
		request.nr_accepted = 0;
		ret = call(queue, IBS_IOC_RUN, &request);
		jobs->accepted += request.nr_accepted;
		jobs->refusal = request.refusal;
	} while (!ret && !jobs->refusal && !is_last);

	return ret || is_last ? ret : ibs_queue_reap(queue, records, count, 0);
}

static int run_one(int sock, uint32_t operation, const struct ibs_buffer *local,
		   const struct ibs_remote *remote)
{
	struct ibs_piece piece;
	struct ibs_request request = { .remote = *remote, .nr_pieces = describe(&piece, local) };
	struct ibs_batch batch = {
		.submit = { .operation = operation, .nr_requests = 1 },
		.requests = &request,
		.pieces = &piece,
	};

	batch.submit.nr_pieces = request.nr_pieces;
	return check_request(remote, local, 1) ?: ibs_batch_run(&batch, sock, NULL);
}

int ibs_read(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote)
{
	return run_one(sock, IBS_OP_READ, local, remote);
}

int ibs_write(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote)
{
	return run_one(sock, IBS_OP_WRITE, local, remote);
}
