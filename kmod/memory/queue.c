// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "memory/queue.h"

/* Reservations that stay paid for, so that a steady flow of batches asks the budget nothing. */
#define IBS_SPARE_RESERVATIONS	32

struct ibs_queue *ibs_queue_create(struct net *net, u32 depth, bool timestamps)
{
	struct ibs_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL_ACCOUNT);

	if (!queue || ibs_account_open(&queue->account, net)) {
		kfree(queue);
		return NULL;
	}

	kref_init(&queue->ref);
	queue->timestamps = timestamps;
	queue->depth = depth;
	mutex_init(&queue->reap_turn);
	init_waitqueue_head(&queue->wait);
	spin_lock_init(&queue->prompt_lock);
	INIT_LIST_HEAD(&queue->prompts);
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->entries);
	return queue;
}

static void ibs_queue_free(struct kref *ref)
{
	struct ibs_queue *queue = container_of(ref, struct ibs_queue, ref);

	/* Batches that complete after the close are dropped, and leave their room reserved. */
	ibs_budget_return_batch(&queue->account, (size_t)queue->paid * IBS_RESERVATION_COST);
	ibs_account_close(&queue->account);
	mutex_destroy(&queue->reap_turn);
	kfree(queue);
}

/* May sleep. Takes NULL. */
void ibs_queue_put(struct ibs_queue *queue)
{
	if (queue)
		kref_put(&queue->ref, ibs_queue_free);
}

/* Nobody will reap any more. Drops the descriptor's reference. */
void ibs_queue_close(struct ibs_queue *queue)
{
	struct ibs_entry *entry;

	spin_lock(&queue->lock);
	queue->closed = true;
	spin_unlock(&queue->lock);

	mutex_lock(&queue->reap_turn);
	while ((entry = ibs_queue_peek(queue))) {
		ibs_queue_pop(queue, entry);
		cond_resched();
	}
	mutex_unlock(&queue->reap_turn);
	ibs_queue_put(queue);
}

static bool ibs_queue_pay(struct ibs_queue *queue)
{
	lockdep_assert_held(&queue->lock);

	if (!ibs_budget_take_batch(&queue->account, IBS_RESERVATION_COST))
		return false;
	queue->paid++;
	return true;
}

/* Makes sure of room for one batch's record. */
int ibs_queue_reserve(struct ibs_queue *queue)
{
	int err = 0;

	spin_lock(&queue->lock);
	if (queue->closed)
		err = -EDESTADDRREQ;
	else if (queue->reserved == queue->depth)
		err = -EAGAIN;
	else if (queue->reserved == queue->paid && !ibs_queue_pay(queue))
		err = -ENOMEM;
	else
		queue->reserved++;
	spin_unlock(&queue->lock);
	return err;
}

static void ibs_queue_unreserve_and_unlock(struct ibs_queue *queue) __releases(&queue->lock)
{
	bool was_full = queue->reserved-- == queue->depth;

	if (queue->paid - queue->reserved > IBS_SPARE_RESERVATIONS) {
		queue->paid--;
		ibs_budget_return_batch(&queue->account, IBS_RESERVATION_COST);
	}
	spin_unlock(&queue->lock);
	if (was_full)
		wake_up_interruptible(&queue->wait);
}

void ibs_queue_unreserve(struct ibs_queue *queue)
{
	spin_lock(&queue->lock);
	ibs_queue_unreserve_and_unlock(queue);
}

/* False if the queue is closed. Then the entry stays the caller's. */
bool ibs_queue_deliver(struct ibs_queue *queue, struct ibs_entry *entry)
{
	bool open;

	if (queue->timestamps)
		entry->record.timestamp = ktime_get_ns();

	spin_lock(&queue->lock);
	open = !queue->closed;
	if (open)
		list_add_tail(&entry->node, &queue->entries);
	spin_unlock(&queue->lock);

	if (open && wq_has_sleeper(&queue->wait))
		wake_up_interruptible(&queue->wait);
	return open;
}

/* Any context. The wake-up names no event, since only polling can tell whether there is one. */
void ibs_queue_prompt(struct ibs_queue *queue, struct ibs_feeder *feeder)
{
	unsigned long irq_flags;

	spin_lock_irqsave(&queue->prompt_lock, irq_flags);
	if (list_empty(&feeder->node)) {
		list_add_tail(&feeder->node, &queue->prompts);
		WRITE_ONCE(queue->nr_prompts, queue->nr_prompts + 1);
	}
	spin_unlock_irqrestore(&queue->prompt_lock, irq_flags);

	if (wq_has_sleeper(&queue->wait))
		wake_up_interruptible(&queue->wait);
}

static void ibs_queue_drop_prompt(struct ibs_queue *queue, struct ibs_feeder *feeder)
{
	lockdep_assert_held(&queue->prompt_lock);

	list_del_init(&feeder->node);
	WRITE_ONCE(queue->nr_prompts, queue->nr_prompts - 1);
}

/* @feeder can prompt it no more. */
void ibs_queue_forget(struct ibs_queue *queue, struct ibs_feeder *feeder)
{
	unsigned long irq_flags;

	spin_lock_irqsave(&queue->prompt_lock, irq_flags);
	if (!list_empty(&feeder->node))
		ibs_queue_drop_prompt(queue, feeder);
	spin_unlock_irqrestore(&queue->prompt_lock, irq_flags);
}

/* Polls the connections that have prompted so far. The caller holds no lock. */
void ibs_queue_gather(struct ibs_queue *queue)
{
	unsigned int count;

	for (count = READ_ONCE(queue->nr_prompts); count; count--) {
		struct ibs_feeder *feeder;
		bool is_held = false;

		spin_lock_irq(&queue->prompt_lock);
		feeder = list_first_entry_or_null(&queue->prompts, struct ibs_feeder, node);
		if (feeder) {
			ibs_queue_drop_prompt(queue, feeder);
			is_held = feeder->ops->hold(feeder);
		}
		spin_unlock_irq(&queue->prompt_lock);
		if (is_held)
			feeder->ops->poll(feeder);
	}
}

/* The oldest entry, which stays in the queue until it has been copied out. */
struct ibs_entry *ibs_queue_peek(struct ibs_queue *queue)
{
	struct ibs_entry *entry;

	lockdep_assert_held(&queue->reap_turn);

	spin_lock(&queue->lock);
	entry = list_first_entry_or_null(&queue->entries, struct ibs_entry, node);
	spin_unlock(&queue->lock);
	return entry;
}

void ibs_queue_pop(struct ibs_queue *queue, struct ibs_entry *entry)
{
	lockdep_assert_held(&queue->reap_turn);

	spin_lock(&queue->lock);
	list_del(&entry->node);
	if (entry->record.operation == IBS_OP_NOTIFY)
		spin_unlock(&queue->lock);
	else
		ibs_queue_unreserve_and_unlock(queue);
	entry->release(entry);
}

__poll_t ibs_queue_events(struct ibs_queue *queue)
{
	__poll_t events = 0;

	spin_lock(&queue->lock);
	if (!list_empty(&queue->entries))
		events |= EPOLLIN | EPOLLRDNORM;
	if (queue->reserved < queue->depth)
		events |= EPOLLOUT | EPOLLWRNORM;
	spin_unlock(&queue->lock);
	return events;
}
