/* SPDX-License-Identifier: MIT */
/*
 * libibs: one-sided RDMA on AF_IBS sockets. docs/library.md is the guide.
 *
 * A call returns 0 or a count, or a negative errno. Any call may be made from
 * any thread. Like a variable, one view or batch is for one thread at a time.
 */
#ifndef LIBIBS_H
#define LIBIBS_H

#include <linux/ibs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For a timeout in milliseconds. 0 never waits. */
#define IBS_FOREVER	(-1)

/* Domains. Returns a descriptor; no @devices means all of them. */
int ibs_domain_open(const char *const *devices, size_t count);
int ibs_domain_use(int sock, int domain);

/*
 * Buffers. A buffer is a counted view of registered memory, which is
 * deregistered, freed or given back to its pool when its last view is released.
 * An @owner is a connected socket or a domain. All zero is an empty view.
 */
struct ibs_memory;

struct ibs_buffer {
	void *data;
	size_t length;
	struct ibs_memory *memory;	/* the library's */
};

int ibs_buffer_alloc(struct ibs_buffer *buffer, int owner, size_t length, unsigned int access);
int ibs_buffer_register(struct ibs_buffer *buffer, int owner, void *data, size_t length,
			unsigned int access, unsigned int flags);
/* -EBUSY, and the view stays, if it is the last and a batch still uses the memory. */
int ibs_buffer_release(struct ibs_buffer *buffer);

/* Each makes a new view in *@part, or gives -ERANGE. Take also advances @whole past it. */
int ibs_buffer_subrange(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t offset,
			size_t length);
int ibs_buffer_first(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t length);
int ibs_buffer_last(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t length);
int ibs_buffer_take(struct ibs_buffer *part, struct ibs_buffer *whole, size_t length);
int ibs_buffer_advance(struct ibs_buffer *buffer, size_t length);

/* Remote buffers. The peer can reach all of the registered memory, not only the view. */
int ibs_buffer_export(struct ibs_remote *remote, const struct ibs_buffer *buffer, int sock);
uint64_t ibs_remote_length(const struct ibs_remote *remote);
int ibs_remote_subrange(struct ibs_remote *part, const struct ibs_remote *whole, uint64_t offset,
			uint64_t length);

/* Pools: one registration, cut into @count buffers of @size bytes. */
struct ibs_pool;

int ibs_pool_create(struct ibs_pool **pool, int owner, size_t size, size_t count,
		    unsigned int access);
/* -ETIMEDOUT if none comes free. Keep the view until every batch on it has completed. */
int ibs_pool_get(struct ibs_pool *pool, struct ibs_buffer *buffer, int timeout_ms);
/* The memory goes when the last of its buffers is released. */
void ibs_pool_destroy(struct ibs_pool *pool);

/* One blocking read or write of all of @local, at the start of @remote. */
int ibs_read(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote);
int ibs_write(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote);

/* Batches. One can be run or submitted again and again, and changed as soon as that returns. */
struct ibs_batch;

int ibs_batch_create(struct ibs_batch **batch, enum ibs_operation operation);
void ibs_batch_destroy(struct ibs_batch *batch);
/* Forgets the requests and all that was set. */
void ibs_batch_reset(struct ibs_batch *batch, enum ibs_operation operation);
int ibs_batch_add(struct ibs_batch *batch, const struct ibs_remote *remote,
		  const struct ibs_buffer *pieces, size_t count);
/* @data is read when the batch is run or submitted. */
int ibs_batch_set_trailer(struct ibs_batch *batch, const void *data, size_t length);
void ibs_batch_set_notify(struct ibs_batch *batch, uint32_t immediate);
void ibs_batch_set_unordered(struct ibs_batch *batch);
void ibs_batch_set_deadline(struct ibs_batch *batch, uint32_t after_ms);
/* Blocks. @result may be NULL; its operation is 0 if the batch was refused. */
int ibs_batch_run(const struct ibs_batch *batch, int sock, struct ibs_record *result);
/* Returns at once. A record with @id will come on the socket's queue. */
int ibs_batch_submit(const struct ibs_batch *batch, int sock, uint64_t id);

/* Completion queues. Open returns a descriptor, and reap the number of records. */
int ibs_queue_open(unsigned int depth, unsigned int flags);
int ibs_queue_use(int sock, int queue, uint64_t cookie);
int ibs_queue_reap(int queue, struct ibs_record *records, size_t count, int timeout_ms);

int ibs_flush(int sock, int timeout_ms);
int ibs_cancel(int sock);
int ibs_abort(int sock);

/* Names. An unknown value gets "unknown" or EIO. */
const char *ibs_status_name(uint32_t status);
int ibs_status_errno(uint32_t status);
const char *ibs_operation_name(uint32_t operation);
/* What an errno from this library means here, in a few words. Takes either sign. */
const char *ibs_strerror(int error);
/* Why the socket last failed, or "". */
const char *ibs_reason_text(int sock, char text[IBS_REASON_MAX]);

#ifdef __cplusplus
}
#endif

#endif
