// SPDX-License-Identifier: GPL-2.0
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "lane/kbuf.h"

/* A mapping that bounces takes as much of swiotlb, whose 64 MiB disks and NICs need too. */
#define IBS_BOUNCED_ALLOWANCE	SZ_512K

/* The caller keeps @account open for as long as the pool. */
void ibs_kpool_init(struct ibs_kpool *pool, const struct ibs_account *account, u32 size, u32 keep)
{
	*pool = (struct ibs_kpool) {
		.account = account,
		.size = size,
		.small_size = size,
		.max_size = U32_MAX,
		.keep = keep,
		.max_allowance = SIZE_MAX,
		.ceiling = SIZE_MAX,
	};
	INIT_LIST_HEAD(&pool->shells);
	INIT_LIST_HEAD(&pool->all);
	INIT_LIST_HEAD(&pool->spares);
	INIT_LIST_HEAD(&pool->leftovers);
}

/* Sets what the pool costs and how much of that is prepaid, and charges for the difference. */
static void ibs_kpool_charge(struct ibs_kpool *pool, size_t cost, size_t prepaid)
{
	long change = (cost - min(cost, prepaid)) - (pool->cost - min(pool->cost, pool->prepaid));

	pool->cost = cost;
	pool->prepaid = prepaid;
	if (change)
		ibs_budget_add_buffers(pool->account, change);
}

static bool ibs_kbuf_map(struct ibs_kpool *pool, struct ibs_kbuf *buffer)
{
	if (!pool->device)
		return true;

	buffer->dma = ib_dma_map_single(pool->device, buffer->data, buffer->size, pool->direction);
	return !ib_dma_mapping_error(pool->device, buffer->dma);
}

static void ibs_kbuf_unmap(struct ibs_kpool *pool, struct ibs_kbuf *buffer)
{
	if (pool->device && !buffer->is_stale)
		ib_dma_unmap_single(pool->device, buffer->dma, buffer->size, pool->direction);
}

static struct ibs_kbuf *ibs_kbuf_alloc(struct ibs_kpool *pool)
{
	/* A large buffer is only an optimization, and not worth hard reclaim. */
	gfp_t gfp = pool->size > PAGE_SIZE ? GFP_KERNEL_ACCOUNT | __GFP_NORETRY | __GFP_NOWARN :
					     IBS_GFP_NO_OOM;
	struct mem_cgroup *old = set_active_memcg(pool->account->memcg);
	struct ibs_kbuf *buffer = kzalloc(sizeof(*buffer), IBS_GFP_NO_OOM);

	if (buffer)
		buffer->data = kmalloc(pool->size, gfp);
	set_active_memcg(old);
	if (!buffer)
		return NULL;

	buffer->size = pool->size;
	if (!buffer->data || !ibs_kbuf_map(pool, buffer)) {
		kfree(buffer->data);
		kfree(buffer);
		return NULL;
	}

	buffer->pool = pool;
	pool->count++;
	pool->memory += buffer->size;
	ibs_kpool_charge(pool, pool->cost + ibs_kbuf_cost(buffer->size), pool->prepaid);
	ibs_count(pool->account->counters, BUFFER_MEMORY, buffer->size);
	list_add(&buffer->pool_node, &pool->all);
	return buffer;
}

static void ibs_kbuf_free(struct ibs_kbuf *buffer)
{
	struct ibs_kpool *pool = buffer->pool;

	ibs_kbuf_unmap(pool, buffer);
	pool->count--;
	pool->memory -= buffer->size;
	ibs_kpool_charge(pool, pool->cost - ibs_kbuf_cost(buffer->size), pool->prepaid);
	ibs_count(pool->account->counters, BUFFER_MEMORY, -(u64)buffer->size);
	list_del(&buffer->pool_node);
	kfree(buffer->data);
	kfree(buffer);
}

static struct ibs_kbuf *ibs_kpool_take_spare(struct ibs_kpool *pool)
{
	struct ibs_kbuf *buffer = ibs_kbuf_first(&pool->spares);

	if (buffer)
		list_del(&buffer->node);
	return buffer;
}

static struct ibs_kbuf *ibs_kpool_take_leftover(struct ibs_kpool *pool)
{
	struct ibs_kbuf *buffer = ibs_kbuf_first(&pool->leftovers);

	if (buffer) {
		list_del(&buffer->node);
		pool->nr_leftovers--;
	}
	return buffer;
}

/* For an empty buffer, on no list, that the pool would rather be without. */
static void ibs_kpool_shed(struct ibs_kpool *pool, struct ibs_kbuf *buffer)
{
	if (pool->nr_leftovers == pool->keep) {
		ibs_kbuf_free(buffer);
		return;
	}
	list_add(&buffer->node, &pool->leftovers);
	pool->nr_leftovers++;
}

/* Buffers of the old size are freed as they come back. */
void ibs_kpool_resize(struct ibs_kpool *pool, u32 size)
{
	struct ibs_kbuf *buffer;

	size = min(size, pool->max_size);
	/* With room for two, one can be filled while the other is under way. */
	while (size > pool->small_size && size > pool->ceiling / 2)
		size /= 2;
	if (size == pool->size)
		return;

	pool->size = size;
	while ((buffer = ibs_kpool_take_spare(pool)))
		ibs_kpool_shed(pool, buffer);
}

/* Asks the budget what the pool may hold now. Buffers beyond that are freed as they come back. */
void ibs_kpool_review(struct ibs_kpool *pool)
{
	pool->ceiling = size_add(pool->prepaid,
				 min(ibs_budget_allowance(pool->account), pool->max_allowance));
	ibs_kpool_resize(pool, pool->size);
}

/* A new buffer if the ceiling allows one, in place of @old if that is given. */
static struct ibs_kbuf *ibs_kpool_grow(struct ibs_kpool *pool, const struct ibs_kbuf *old)
{
	size_t cost = pool->cost + ibs_kbuf_cost(pool->size);

	if (old && old->size == pool->size)
		return NULL;
	if (old)
		cost -= ibs_kbuf_cost(old->size);
	return cost <= max(pool->ceiling, pool->cost) ? ibs_kbuf_alloc(pool) : NULL;
}

/* A pool that is at its ceiling with enough buffers would gain nothing from smaller ones. */
static bool ibs_kpool_is_full(const struct ibs_kpool *pool)
{
	return pool->cost + ibs_kbuf_cost(pool->size) > pool->ceiling && pool->count > pool->keep;
}

static noinline struct ibs_kbuf *ibs_kbuf_get_slowly(struct ibs_kpool *pool)
{
	struct ibs_kbuf *old = ibs_kpool_take_leftover(pool), *buffer;

	if (pool->cost + ibs_kbuf_cost(pool->size) > pool->prepaid)
		ibs_kpool_review(pool);

	buffer = ibs_kpool_grow(pool, old);
	if (buffer && old)
		ibs_kbuf_free(old);
	if (buffer || old)
		return buffer ?: old;

	/* Memory may only be fragmented, or the ceiling near. The smaller size stays a while. */
	while (!buffer && pool->size > pool->small_size && !ibs_kpool_is_full(pool)) {
		pool->size /= 2;
		pool->max_size = pool->size;
		buffer = ibs_kpool_grow(pool, NULL);
	}
	return buffer;
}

/* An empty buffer on no list, which may not be of pool->size. NULL if memory is short. */
struct ibs_kbuf *ibs_kbuf_get(struct ibs_kpool *pool)
{
	return ibs_kpool_take_spare(pool) ?: ibs_kbuf_get_slowly(pool);
}

/* Passes the ceiling if it must, but not the host's or the cgroup's last memory. */
struct ibs_kbuf *ibs_kbuf_get_anyway(struct ibs_kpool *pool)
{
	return ibs_kbuf_get(pool) ?:
	       ibs_memory_is_short(pool->account) ? NULL : ibs_kbuf_alloc(pool);
}

/* Takes the buffer off its holder's list. */
void ibs_kbuf_put(struct ibs_kbuf *buffer)
{
	struct ibs_kpool *pool = buffer->pool;

	list_del(&buffer->node);
	buffer->start = 0;
	buffer->end = 0;
	if (unlikely(buffer->is_stale))
		ibs_kbuf_free(buffer);
	else if (likely(buffer->size == pool->size && pool->cost <= pool->ceiling))
		list_add(&buffer->node, &pool->spares);
	else
		ibs_kpool_shed(pool, buffer);
}

void ibs_kbuf_put_all(struct list_head *list)
{
	while (!list_empty(list))
		ibs_kbuf_put(ibs_kbuf_first(list));
}

static u32 ibs_run_pages(struct ibs_run run)
{
	return PFN_UP(offset_in_page(run.data) + run.len);
}

static size_t ibs_run_cost(struct ibs_run run)
{
	return ibs_kbuf_cost(ibs_run_pages(run) << PAGE_SHIFT);
}

void ibs_run_put(struct ibs_run run)
{
	u32 count = ibs_run_pages(run);

	while (count--)
		put_page(virt_to_page(run.data + count * PAGE_SIZE));
}

/* A copy takes less of memory that is short, and a mapping that bounces is a copy anyway. */
bool ibs_kpool_may_borrow(struct ibs_kpool *pool)
{
	return !IS_ENABLED(CONFIG_HIGHMEM) && pool->max_allowance == SIZE_MAX &&
	       ibs_budget_allowance(pool->account) == SIZE_MAX;
}

static noinline bool ibs_kpool_add_shell(struct ibs_kpool *pool)
{
	struct mem_cgroup *old = set_active_memcg(pool->account->memcg);
	struct ibs_kbuf *shell = kzalloc(sizeof(*shell), IBS_GFP_NO_OOM);

	set_active_memcg(old);
	if (!shell)
		return false;

	shell->pool = pool;
	shell->is_borrowed = true;
	list_add(&shell->node, &pool->shells);
	list_add(&shell->pool_node, &pool->all);
	pool->nr_shells++;
	return true;
}

/*
 * A full buffer that takes over the references of @run, or NULL. The caller moves it to a
 * list of its own. After some calls of this or the next, it calls ibs_kpool_settle().
 */
struct ibs_kbuf *ibs_kbuf_borrow(struct ibs_kpool *pool, struct ibs_run run)
{
	struct ibs_kbuf *buffer;

	if (list_empty(&pool->shells) && !ibs_kpool_add_shell(pool))
		return NULL;

	buffer = list_first_entry(&pool->shells, struct ibs_kbuf, node);
	buffer->data = run.data;
	buffer->size = run.len;
	if (!ibs_kbuf_map(pool, buffer))
		return NULL;

	buffer->start = 0;
	buffer->end = run.len;
	pool->borrowed_cost += ibs_run_cost(run);
	return buffer;
}

/* As ibs_kbuf_put(), for a borrowed buffer. */
void ibs_kbuf_give_back(struct ibs_kbuf *buffer)
{
	struct ibs_run run = { buffer->data, buffer->size };
	struct ibs_kpool *pool = buffer->pool;

	ibs_kbuf_unmap(pool, buffer);
	ibs_run_put(run);
	pool->borrowed_cost -= ibs_run_cost(run);
	list_move(&buffer->node, &pool->shells);
}

void ibs_kpool_settle(struct ibs_kpool *pool)
{
	ibs_budget_add_buffers(pool->account, pool->borrowed_cost - pool->settled_cost);
	pool->settled_cost = pool->borrowed_cost;
}

static void ibs_kpool_free_idle(struct ibs_kpool *pool, u32 keep)
{
	struct ibs_kbuf *buffer;

	while ((buffer = ibs_kbuf_first(&pool->shells))) {
		list_del(&buffer->node);
		list_del(&buffer->pool_node);
		pool->nr_shells--;
		kfree(buffer);
	}
	while (pool->count > keep &&
	       (buffer = ibs_kpool_take_leftover(pool) ?: ibs_kpool_take_spare(pool)))
		ibs_kbuf_free(buffer);
}

void ibs_kpool_trim(struct ibs_kpool *pool)
{
	pool->max_size = U32_MAX;
	ibs_kpool_free_idle(pool, pool->keep);
}

static int ibs_kpool_map(struct ibs_kpool *pool)
{
	struct ibs_kbuf *buffer;

	list_for_each_entry(buffer, &pool->all, pool_node) {
		/* To map a buffer for receiving would hand its unread data to the device. */
		buffer->is_stale = pool->direction == DMA_FROM_DEVICE;
		if (buffer->is_stale || ibs_kbuf_map(pool, buffer))
			continue;

		list_for_each_entry_continue_reverse(buffer, &pool->all, pool_node)
			ibs_kbuf_unmap(pool, buffer);
		pool->device = NULL;
		return -ENOMEM;
	}
	return 0;
}

/* The buffers of this stopped pool will be mapped for @device, and a deposit pays for some. */
int ibs_kpool_start(struct ibs_kpool *pool, const struct ibs_device *device,
		    enum dma_data_direction dir, size_t prepaid)
{
	ibs_kpool_free_idle(pool, 0);
	ibs_kpool_charge(pool, pool->cost, prepaid);
	pool->device = device->ib;
	pool->max_allowance = device->bounces ? IBS_BOUNCED_ALLOWANCE : SIZE_MAX;
	pool->direction = dir;
	pool->ceiling = SIZE_MAX;
	return ibs_kpool_map(pool);
}

/* Lets the device go. Buffers in use stay readable. Returns what a deposit must go on paying. */
size_t ibs_kpool_stop(struct ibs_kpool *pool)
{
	struct ibs_kbuf *buffer;

	ibs_kpool_free_idle(pool, 0);
	ibs_kpool_charge(pool, pool->cost, min(pool->cost, pool->prepaid));
	list_for_each_entry(buffer, &pool->all, pool_node)
		ibs_kbuf_unmap(pool, buffer);
	pool->device = NULL;
	return pool->prepaid;
}

/* Every borrowed buffer has been given back. */
void ibs_kpool_destroy(struct ibs_kpool *pool)
{
	struct ibs_kbuf *buffer, *next;

	ibs_kpool_free_idle(pool, 0);
	list_for_each_entry_safe(buffer, next, &pool->all, pool_node)
		ibs_kbuf_free(buffer);
}
