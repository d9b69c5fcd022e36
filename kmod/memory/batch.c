// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "memory/batch.h"

#define IBS_BATCH_FLAGS \
	(IBS_BATCH_ASYNC | IBS_BATCH_UNORDERED | IBS_BATCH_NOTIFY | IBS_BATCH_REPEATABLE)
/* Pieces and requests that are copied from the program at a time. */
#define IBS_COPY_AHEAD		8

static_assert(sizeof(struct ibs_batch) <= IBS_RESERVATION_COST);

/* Reads a user's array once, in order, so that nothing changes after it is checked. */
struct ibs_reader {
	const void __user *from;
	u32 left;		/* items not yet copied */
	u32 next, count;	/* in the buffer */
};

struct ibs_builder {
	struct ibs_batch *batch;
	struct ibs_pd *pd;
	u32 access;		/* what a piece's region must allow */
	struct ibs_span *span;	/* the next to fill */
	u64 region_id;		/* of the last entry in batch->regions */
	struct ibs_keys keys;	/* likewise */
	int keys_error;

	struct ibs_reader piece_reader, request_reader;
	struct ibs_piece *pieces;	/* the readers' buffers */
	struct ibs_request *requests;
};

/* Returns the index of the next item in @buffer. */
static __always_inline int ibs_read_next(struct ibs_reader *reader, void *buffer, size_t size)
{
	if (reader->next < reader->count)
		return reader->next++;
	if (!reader->left)
		return -EINVAL;

	reader->count = min_t(u32, reader->left, IBS_COPY_AHEAD);
	if (copy_from_user(buffer, reader->from, reader->count * size))
		return -EFAULT;
	reader->from += reader->count * size;
	reader->left -= reader->count;
	reader->next = 1;
	cond_resched();
	return 0;
}

static struct ibs_region *ibs_build_region(struct ibs_builder *builder, u64 id)
{
	struct ibs_batch *batch = builder->batch;
	struct ibs_region *region;

	if (batch->nr_regions && id == builder->region_id)
		return batch->regions[batch->nr_regions - 1];

	region = ibs_region_use(builder->pd->domain, id);
	if (IS_ERR(region))
		return region;
	batch->regions[batch->nr_regions++] = region;
	builder->region_id = id;
	builder->keys_error = ibs_region_find_keys(region, builder->pd, &builder->keys) ? 0 :
			      ibs_region_make_keys(region, builder->pd, &builder->keys);
	return region;
}

/* *@done is how much of @remote the request's earlier pieces cover. */
static int ibs_build_piece(struct ibs_builder *builder, const struct ibs_piece *piece,
			   const struct ibs_remote *remote, u64 *done)
{
	struct ibs_region *region = ibs_build_region(builder, piece->region);
	u64 end;

	if (IS_ERR(region))
		return PTR_ERR(region);
	if (check_add_overflow(piece->offset, piece->length, &end))
		return -EOVERFLOW;
	if (end > region->request.length)
		return -ERANGE;
	if (!(region->request.access & builder->access))
		return -EACCES;
	/* A connection does not outlive the device that has its keys. */
	if (builder->keys_error)
		return builder->keys_error == -ENODEV ? -EPIPE : builder->keys_error;
	if (piece->length > be64_to_cpu(remote->length) - *done)
		return -EMSGSIZE;

	if (piece->length)
		*builder->span++ = (struct ibs_span) {
			.local = builder->keys.base + piece->offset,
			.remote = be64_to_cpu(remote->address) + *done,
			.length = piece->length,
			.lkey = builder->keys.lkey,
			.rkey = be32_to_cpu(remote->key),
		};
	*done += piece->length;
	return 0;
}

static int ibs_build_request(struct ibs_builder *builder, const struct ibs_request *request)
{
	const struct ibs_remote *remote = &request->remote;
	u64 done = 0, end;
	int index, err;
	u32 i;

	if (request->reserved || remote->reserved)
		return -EINVAL;
	if (check_add_overflow(be64_to_cpu(remote->address), be64_to_cpu(remote->length), &end))
		return -EOVERFLOW;

	for (i = 0; i < request->nr_pieces; i++) {
		index = ibs_read_next(&builder->piece_reader, builder->pieces,
				      sizeof(*builder->pieces));
		if (index < 0)
			return index;
		err = ibs_build_piece(builder, &builder->pieces[index], remote, &done);
		if (err)
			return err;
	}
	/* The limits on pieces and regions keep this far from overflowing. */
	builder->batch->bytes += done;
	return 0;
}

static int ibs_build_spans(struct ibs_batch *batch, const struct ibs_submit *submit,
			   struct ibs_pd *pd)
{
	struct ibs_request request_buffer[IBS_COPY_AHEAD] __uninitialized;
	struct ibs_piece piece_buffer[IBS_COPY_AHEAD] __uninitialized;
	struct ibs_builder builder = {
		.pieces = piece_buffer,
		.requests = request_buffer,
		.batch = batch,
		.pd = pd,
		.access = ibs_batch_is_read(batch) ? IBS_ACCESS_DESTINATION : IBS_ACCESS_SOURCE,
		.span = batch->spans,
		.piece_reader = { u64_to_user_ptr(submit->pieces), submit->nr_pieces },
		.request_reader = { u64_to_user_ptr(submit->requests), submit->nr_requests },
	};
	const struct ibs_reader *pieces = &builder.piece_reader;
	int index, err;
	u32 i;

	for (i = 0; i < submit->nr_requests; i++) {
		index = ibs_read_next(&builder.request_reader, builder.requests,
				      sizeof(*builder.requests));
		if (index < 0)
			return index;
		err = ibs_build_request(&builder, &builder.requests[index]);
		if (err)
			return err;
	}

	batch->split = (struct ibs_split) { .next = batch->spans, .end = builder.span };
	return pieces->left || pieces->next < pieces->count ? -EINVAL : 0;
}

static int ibs_check_submit(const struct ibs_submit *submit)
{
	if (submit->operation != IBS_OP_WRITE && submit->operation != IBS_OP_READ)
		return -EINVAL;
	if (submit->flags & ~IBS_BATCH_FLAGS)
		return -EINVAL;
	if (submit->flags & IBS_BATCH_NOTIFY ? submit->operation == IBS_OP_READ : submit->immediate)
		return -EINVAL;
	if ((submit->flags & IBS_BATCH_UNORDERED) && submit->trailer_length)
		return -EINVAL;
	if (submit->nr_requests > IBS_MAX_REQUESTS || submit->nr_pieces > IBS_MAX_PIECES ||
	    submit->trailer_length > IBS_MAX_TRAILER)
		return -E2BIG;
	return 0;
}

/* One allocation holds the spans, the regions and the trailer. */
static int ibs_batch_load(struct ibs_batch *batch, const struct ibs_submit *submit,
			  struct ibs_pd *pd)
{
	size_t each = sizeof(*batch->spans) + sizeof(*batch->regions);
	size_t size = submit->nr_pieces * each + submit->trailer_length;

	if (!ibs_budget_take_batch(batch->account, size))
		return -ENOMEM;
	batch->charge = size;
	batch->spans = kvmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!batch->spans)
		return -ENOMEM;
	batch->regions = (struct ibs_region **)(batch->spans + submit->nr_pieces);
	batch->trailer = batch->regions + submit->nr_pieces;

	batch->trailer_length = submit->trailer_length;
	if (batch->trailer_length &&
	    copy_from_user(batch->trailer, u64_to_user_ptr(submit->trailer), batch->trailer_length))
		return -EFAULT;
	return ibs_build_spans(batch, submit, pd);
}

static void ibs_batch_release_entry(struct ibs_entry *entry)
{
	ibs_batch_put(container_of(entry, struct ibs_batch, entry));
}

/*
 * Returns the submitter's reference. The caller holds the domain of @pd and the
 * connection of @account, until it puts the batch or the connection accepts it.
 */
struct ibs_batch *ibs_batch_build(const struct ibs_submit *submit, struct ibs_pd *pd,
				  const struct ibs_account *account)
{
	struct ibs_batch *batch;
	int err = ibs_check_submit(submit);

	if (err)
		return ERR_PTR(err);

	batch = kzalloc(sizeof(*batch), GFP_KERNEL_ACCOUNT);
	if (!batch)
		return ERR_PTR(-ENOMEM);
	kref_init(&batch->ref);
	batch->flags = submit->flags;
	batch->account = account;
	batch->entry.release = ibs_batch_release_entry;
	batch->entry.record.id = submit->id;
	batch->entry.record.operation = submit->operation;
	batch->entry.record.immediate = submit->immediate;
	batch->has_deadline = submit->timeout_ms;
	batch->deadline = jiffies + msecs_to_jiffies(submit->timeout_ms) + 1;
	INIT_LIST_HEAD(&batch->entry.node);
	INIT_LIST_HEAD(&batch->gate_node);

	err = ibs_batch_load(batch, submit, pd);
	if (err) {
		ibs_batch_put(batch);
		return ERR_PTR(err);
	}
	return batch;
}

static void ibs_batch_unload(struct ibs_batch *batch)
{
	while (batch->nr_regions)
		ibs_region_unuse(batch->regions[--batch->nr_regions]);
	kvfree(batch->spans);
	batch->spans = NULL;
	if (batch->charge)
		ibs_budget_return_batch(batch->account, batch->charge);
	batch->charge = 0;
}

/*
 * The device is done with the batch, and its status is set. Passes the
 * connection's reference on. Its regions are free before anybody hears.
 */
void ibs_batch_complete(struct ibs_batch *batch)
{
	struct ibs_record *record = &batch->entry.record;
	struct ibs_queue *queue = batch->queue;

	ibs_batch_unload(batch);
	batch->completed = true;
	if (record->status == IBS_STATUS_SUCCESS)
		record->bytes = batch->bytes;
	if (batch->waiter && batch->waiter->private != current)
		woken_wake_function(batch->waiter, TASK_NORMAL, 0, NULL);

	if (!queue || !ibs_queue_deliver(queue, &batch->entry))
		batch->entry.release(&batch->entry);
	ibs_queue_put(queue);
}

static void ibs_batch_free(struct kref *ref)
{
	struct ibs_batch *batch = container_of(ref, struct ibs_batch, ref);

	ibs_batch_unload(batch);
	kfree(batch);
}

void ibs_batch_put(struct ibs_batch *batch)
{
	kref_put(&batch->ref, ibs_batch_free);
}

#define STATUS_ERRNO(name, value, error) \
	[IBS_STATUS_##name] = (error),

/* Returns a positive errno. */
int ibs_status_errno(enum ibs_status status)
{
	static const u8 errors[] = { IBS_STATUS_LIST(STATUS_ERRNO) };

	return errors[status];
}
