/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A batch: a program's requests, checked and turned into spans.
 *
 * It is held by its submitter, by its connection until it completes and then
 * by the completion queue, and by its gate while stream bytes wait there.
 */
#ifndef IBS_MEMORY_BATCH_H
#define IBS_MEMORY_BATCH_H

#include "base/split.h"
#include "memory/queue.h"
#include "memory/region_table.h"

struct ibs_batch {
	struct kref ref;
	u32 flags;			/* IBS_BATCH_* */
	struct ibs_entry entry;		/* its record; its node lists it until it completes */
	u64 bytes;
	struct ibs_queue *queue;	/* where it has reserved room, if it is asynchronous */
	void *command;			/* or that of io_uring, which entry.release() then ends */

	/* Until it completes. */
	const struct ibs_account *account;	/* its connection's, which pays @charge */
	size_t charge;
	struct ibs_span *spans;
	struct ibs_region **regions;
	void *trailer;
	u32 nr_regions;
	u32 trailer_length;

	/* Under the connection's lock. */
	struct ibs_split split;
	u64 serial;
	struct wait_queue_entry *waiter;	/* of the task that blocks in it, if any */
	u32 last_request;		/* its number on the send queue, once it is all posted */
	bool started;
	bool owes_notify;
	u8 reruns;
	bool completed;
	bool has_deadline;
	unsigned long deadline;
	struct list_head gate_node;
	u64 gate;			/* the stream waits at this position */
	/* For a write: the messages whose arrival proves that it has landed, and has notified. */
	u64 landed_by, done_by;
};

struct ibs_batch *ibs_batch_build(const struct ibs_submit *submit, struct ibs_pd *pd,
				  const struct ibs_account *account);
void ibs_batch_complete(struct ibs_batch *batch);
void ibs_batch_put(struct ibs_batch *batch);
int ibs_status_errno(enum ibs_status status);

static inline bool ibs_batch_is_read(const struct ibs_batch *batch)
{
	return batch->entry.record.operation == IBS_OP_READ;
}

#endif
