/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program's completion queue, as distinct from a device's CQ. Producers own
 * its entries, so delivery can neither fail nor overflow. Batches reserve room when
 * they are submitted; notifications are bounded by their own credits.
 *
 * A connection that has CQEs prompts its queue, and whoever looks there next polls it.
 * So a record needs no work item on its way.
 *
 * It is held by its descriptor, by connections, and by batches that reserved.
 */
#ifndef IBS_MEMORY_QUEUE_H
#define IBS_MEMORY_QUEUE_H

#include <linux/ibs.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/poll.h>

#include "base/budget.h"

/* What a batch takes while it has room reserved on a queue. */
#define IBS_RESERVATION_COST	256

struct ibs_entry {
	struct list_head node;
	struct ibs_record record;
	/* The queue is done with it. May sleep; no connection's lock is held. */
	void (*release)(struct ibs_entry *entry);
};

/* A connection, as its queue sees it. It calls ibs_queue_forget() before it goes or leaves. */
struct ibs_feeder {
	struct list_head node;		/* empty unless it has prompted */
	const struct ibs_feeder_ops *ops;
};

struct ibs_feeder_ops {
	/* Takes a reference, unless the last has gone. Does not sleep. */
	bool (*hold)(struct ibs_feeder *feeder);
	/* Delivers what is complete, and drops that reference. */
	void (*poll)(struct ibs_feeder *feeder);
};

struct ibs_queue {
	struct kref ref;
	bool timestamps;
	u32 depth;
	struct ibs_account account;	/* its maker's, which pays for reservations */
	struct mutex reap_turn;		/* whoever holds it may remove entries */
	wait_queue_head_t wait;

	spinlock_t prompt_lock;		/* guards the next two, also against interrupts */
	struct list_head prompts;
	unsigned int nr_prompts;

	spinlock_t lock;		/* guards what follows */
	u32 reserved;			/* batches that are submitted and not yet reaped */
	u32 paid;			/* reservations that the budget has been charged for */
	bool closed;
	struct list_head entries;
};

struct ibs_queue *ibs_queue_create(struct net *net, u32 depth, bool timestamps);
void ibs_queue_close(struct ibs_queue *queue);
void ibs_queue_put(struct ibs_queue *queue);

int ibs_queue_reserve(struct ibs_queue *queue);
void ibs_queue_unreserve(struct ibs_queue *queue);
bool ibs_queue_deliver(struct ibs_queue *queue, struct ibs_entry *entry);

void ibs_queue_prompt(struct ibs_queue *queue, struct ibs_feeder *feeder);
void ibs_queue_forget(struct ibs_queue *queue, struct ibs_feeder *feeder);
void ibs_queue_gather(struct ibs_queue *queue);

struct ibs_entry *ibs_queue_peek(struct ibs_queue *queue);
void ibs_queue_pop(struct ibs_queue *queue, struct ibs_entry *entry);
__poll_t ibs_queue_events(struct ibs_queue *queue);

/* Whether a reaper has anything to do. It takes no lock, so a waiter joins the wait queue first. */
static inline bool ibs_queue_has_news(const struct ibs_queue *queue)
{
	return !list_empty(&queue->entries) || READ_ONCE(queue->nr_prompts);
}

static inline struct ibs_queue *ibs_queue_get(struct ibs_queue *queue)
{
	kref_get(&queue->ref);
	return queue;
}

#endif
