/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel buffers for stream data, recycled so that a message allocates nothing. */
#ifndef IBS_BUFFER_H
#define IBS_BUFFER_H

#include <rdma/ib_verbs.h>

#include "account.h"

struct ibs_pool;

struct ibs_buffer {
	struct list_head node;		/* for whoever holds the buffer */
	struct ibs_pool *pool;
	struct list_head pool_node;
	u8 *data;
	u64 dma;
	u32 size;
	u32 start, end;			/* the bytes that are still to be passed on */
	union {
		u64 stream_end;		/* sending: the position after its last byte */
		struct {		/* receiving */
			struct ib_recv_wr wr;
			struct ib_sge sge;
		};
	};
};

/* The user serializes all calls on a pool. */
struct ibs_pool {
	struct ib_device *device;	/* NULL while nothing is mapped */
	enum dma_data_direction direction;
	const struct ibs_account *account;
	u32 size;			/* of new buffers, and of all spares */
	size_t memory;
	struct list_head all;
	struct list_head spares;
};

void ibs_pool_init(struct ibs_pool *pool, const struct ibs_account *account, u32 size);
void ibs_pool_map(struct ibs_pool *pool, struct ib_device *device, enum dma_data_direction dir);
void ibs_pool_unmap(struct ibs_pool *pool);
void ibs_pool_resize(struct ibs_pool *pool, u32 size);
void ibs_pool_trim(struct ibs_pool *pool);
void ibs_pool_destroy(struct ibs_pool *pool);

struct ibs_buffer *ibs_buffer_get(struct ibs_pool *pool);
void ibs_buffer_put(struct ibs_buffer *buffer);
void ibs_buffer_put_all(struct list_head *list);

static inline struct ibs_buffer *ibs_buffer_first(struct list_head *list)
{
	return list_first_entry_or_null(list, struct ibs_buffer, node);
}

static inline struct ibs_buffer *ibs_buffer_last(struct list_head *list)
{
	return list_empty(list) ? NULL : list_last_entry(list, struct ibs_buffer, node);
}

#endif
