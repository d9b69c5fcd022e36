// SPDX-License-Identifier: GPL-2.0
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "buffer.h"

/* The caller keeps @account open for as long as the pool. */
void ibs_pool_init(struct ibs_pool *pool, const struct ibs_account *account, u32 size)
{
	*pool = (struct ibs_pool) { .account = account, .size = size };
	INIT_LIST_HEAD(&pool->all);
	INIT_LIST_HEAD(&pool->spares);
}

/* From now on, the buffers of this empty pool are mapped for @device. */
void ibs_pool_map(struct ibs_pool *pool, struct ib_device *device, enum dma_data_direction dir)
{
	pool->device = device;
	pool->direction = dir;
}

/* Lets the device go. Buffers in use stay readable. */
void ibs_pool_unmap(struct ibs_pool *pool)
{
	struct ibs_buffer *buffer;

	ibs_pool_trim(pool);
	if (!pool->device)
		return;

	list_for_each_entry(buffer, &pool->all, pool_node)
		ib_dma_unmap_single(pool->device, buffer->dma, buffer->size, pool->direction);
	pool->device = NULL;
}

static bool ibs_buffer_map(struct ibs_pool *pool, struct ibs_buffer *buffer)
{
	if (!pool->device)
		return true;

	buffer->dma = ib_dma_map_single(pool->device, buffer->data, pool->size, pool->direction);
	return !ib_dma_mapping_error(pool->device, buffer->dma);
}

static struct ibs_buffer *ibs_buffer_alloc(struct ibs_pool *pool)
{
	/* A large buffer is only an optimization, and not worth hard reclaim. */
	gfp_t effort = pool->size > PAGE_SIZE ? __GFP_NORETRY : 0;
	struct mem_cgroup *old = set_active_memcg(pool->account->memcg);
	struct ibs_buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);

	if (buffer)
		buffer->data = kmalloc(pool->size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN | effort);
	set_active_memcg(old);
	if (!buffer)
		return NULL;

	if (!buffer->data || !ibs_buffer_map(pool, buffer)) {
		kfree(buffer->data);
		kfree(buffer);
		return NULL;
	}

	buffer->pool = pool;
	buffer->size = pool->size;
	pool->memory += buffer->size;
	ibs_count(pool->account->counters, BUFFER_MEMORY, buffer->size);
	list_add(&buffer->pool_node, &pool->all);
	return buffer;
}

static void ibs_buffer_free(struct ibs_buffer *buffer)
{
	struct ibs_pool *pool = buffer->pool;

	if (pool->device)
		ib_dma_unmap_single(pool->device, buffer->dma, buffer->size, pool->direction);
	pool->memory -= buffer->size;
	ibs_count(pool->account->counters, BUFFER_MEMORY, -(u64)buffer->size);
	list_del(&buffer->pool_node);
	kfree(buffer->data);
	kfree(buffer);
}

/* An empty buffer, on no list. The pool shrinks to pages if memory is fragmented. */
struct ibs_buffer *ibs_buffer_get(struct ibs_pool *pool)
{
	struct ibs_buffer *buffer = ibs_buffer_first(&pool->spares);

	if (buffer) {
		list_del(&buffer->node);
		return buffer;
	}

	buffer = ibs_buffer_alloc(pool);
	if (!buffer && pool->size > PAGE_SIZE) {
		pool->size = PAGE_SIZE;
		buffer = ibs_buffer_alloc(pool);
	}
	return buffer;
}

/* Takes the buffer off its holder's list. */
void ibs_buffer_put(struct ibs_buffer *buffer)
{
	list_del(&buffer->node);
	if (buffer->size != buffer->pool->size) {
		ibs_buffer_free(buffer);
		return;
	}
	buffer->start = 0;
	buffer->end = 0;
	list_add(&buffer->node, &buffer->pool->spares);
}

void ibs_buffer_put_all(struct list_head *list)
{
	while (!list_empty(list))
		ibs_buffer_put(ibs_buffer_first(list));
}

void ibs_pool_trim(struct ibs_pool *pool)
{
	struct ibs_buffer *buffer, *next;

	list_for_each_entry_safe(buffer, next, &pool->spares, node)
		ibs_buffer_free(buffer);
	INIT_LIST_HEAD(&pool->spares);
}

/* Buffers of the old size are freed as they come back. */
void ibs_pool_resize(struct ibs_pool *pool, u32 size)
{
	if (size == pool->size)
		return;
	ibs_pool_trim(pool);
	pool->size = size;
}

void ibs_pool_destroy(struct ibs_pool *pool)
{
	struct ibs_buffer *buffer, *next;

	list_for_each_entry_safe(buffer, next, &pool->all, pool_node)
		ibs_buffer_free(buffer);
}
