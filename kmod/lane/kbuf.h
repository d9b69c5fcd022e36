/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Kernel buffers for stream data, recycled so that a message allocates nothing.
 * A pool belongs to the connection, and is mapped for one lane's device at a time.
 * A borrowed buffer is a run of a program's pages, which is sent from where it is.
 */
#ifndef IBS_LANE_KBUF_H
#define IBS_LANE_KBUF_H

#include <rdma/ib_verbs.h>

#include "base/budget.h"
#include "device/device.h"

struct ibs_kpool;

/* Bytes that follow each other in memory. It holds one reference to each of their pages. */
struct ibs_run {
	u8 *data;
	u32 len;
};

struct ibs_kbuf {
	struct list_head node;		/* for whoever holds the buffer */
	struct ibs_kpool *pool;
	struct list_head pool_node;
	u8 *data;
	u64 dma;
	u32 size;
	u32 start, end;			/* the bytes that are still to be passed on */
	bool is_stale;			/* an earlier lane filled it, so it is not mapped */
	bool is_borrowed;
	union {
		struct {		/* sending */
			u64 stream_end;	/* the position after its last byte */
			u64 message;	/* the number of the message that has that byte */
			u32 limit;	/* it is full when @end is here */
		};
		struct {		/* receiving */
			struct ib_recv_wr wr;
			struct ib_sge sge;
		};
	};
};

/*
 * A pool gives up none of its last @keep buffers until it has a replacement, so
 * its stream can move however short memory is. The user serializes all calls.
 */
struct ibs_kpool {
	struct ib_device *device;	/* NULL while nothing is mapped */
	enum dma_data_direction direction;
	const struct ibs_account *account;
	u32 size;			/* of new buffers, and of all spares */
	u32 small_size;			/* the size that it falls back to when memory is short */
	u32 max_size;			/* lowered by a failed allocation, until the next trim */
	u32 keep;
	u32 count, nr_leftovers;
	size_t memory;			/* in the buffers' data */

	/* In the units of ibs_kbuf_cost(). */
	size_t cost;
	size_t prepaid;			/* by a deposit; the rest is of IBS_BUDGET_BUFFERS */
	size_t max_allowance;		/* beyond @prepaid, whatever the budget allows */
	size_t ceiling;			/* at the last review; SIZE_MAX without pressure */

	/* Borrowed buffers count for none of the above, but are of IBS_BUDGET_BUFFERS too. */
	size_t borrowed_cost, settled_cost;
	u32 nr_shells;			/* structs for them, in use or in @shells */
	struct list_head shells;

	struct list_head all;
	struct list_head spares;
	struct list_head leftovers;	/* idle too, but used only if no better can be had */
};

void ibs_kpool_init(struct ibs_kpool *pool, const struct ibs_account *account, u32 size, u32 keep);
int ibs_kpool_start(struct ibs_kpool *pool, const struct ibs_device *device,
		    enum dma_data_direction dir, size_t prepaid);
size_t ibs_kpool_stop(struct ibs_kpool *pool);
void ibs_kpool_resize(struct ibs_kpool *pool, u32 size);
void ibs_kpool_review(struct ibs_kpool *pool);
void ibs_kpool_trim(struct ibs_kpool *pool);
void ibs_kpool_destroy(struct ibs_kpool *pool);

struct ibs_kbuf *ibs_kbuf_get_anyway(struct ibs_kpool *pool);
struct ibs_kbuf *ibs_kbuf_get(struct ibs_kpool *pool);
void ibs_kbuf_put(struct ibs_kbuf *buffer);
void ibs_kbuf_put_all(struct list_head *list);

void ibs_run_put(struct ibs_run run);
bool ibs_kpool_may_borrow(struct ibs_kpool *pool);
struct ibs_kbuf *ibs_kbuf_borrow(struct ibs_kpool *pool, struct ibs_run run);
void ibs_kbuf_give_back(struct ibs_kbuf *buffer);
void ibs_kpool_settle(struct ibs_kpool *pool);

static inline size_t ibs_kbuf_cost(u32 size)
{
	return size + sizeof(struct ibs_kbuf);
}

static inline bool ibs_kpool_is_pressed(const struct ibs_kpool *pool)
{
	return pool->ceiling != SIZE_MAX || pool->max_size != U32_MAX;
}

/* Whether one more small buffer fits under the ceiling of the last review. */
static inline bool ibs_kpool_may_grow(const struct ibs_kpool *pool)
{
	return pool->cost + ibs_kbuf_cost(pool->small_size) <= pool->ceiling;
}

static inline struct ibs_kbuf *ibs_kbuf_first(struct list_head *list)
{
	return list_first_entry_or_null(list, struct ibs_kbuf, node);
}

static inline struct ibs_kbuf *ibs_kbuf_last(struct list_head *list)
{
	return list_empty(list) ? NULL : list_last_entry(list, struct ibs_kbuf, node);
}

#endif
