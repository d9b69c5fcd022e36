/* SPDX-License-Identifier: MIT */
#ifndef LIBIBS_PRIVATE_H
#define LIBIBS_PRIVATE_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

#include "libibs.h"

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))

/* What views count: a registration, or one buffer of a pool. */
struct ibs_memory {
	atomic_size_t views;
	atomic_size_t transfers;	/* on rails, which the kernel may not know of yet */
	uint64_t region;
	unsigned int access;
	char *region_start;
	/* The last view is going. An error keeps it. */
	int (*release)(struct ibs_memory *memory);
};

int ibs_buffer_map(struct ibs_buffer *buffer, int owner, size_t length, unsigned int access,
		   unsigned int flags);
int ibs_call_on_new_socket(unsigned long request, void *argument);

/* exports.c: the regions that this process offers on rails, each with a token that proves it. */
int ibs_exports_add(const struct ibs_memory *memory, uint64_t *token);
unsigned int ibs_exports_rights(uint64_t region, uint64_t token);
void ibs_exports_remove(uint64_t region);

/* blocks.c. A span is one block, or several that follow each other at both ends. */
struct span {
	uint64_t local, remote, length;
};

struct span_reader {
	struct ibs_blocks blocks;	/* those that are left */
	uint64_t local_length, remote_length;
};

int ibs_read_span(struct span_reader *reader, struct span *span);

static inline int call(int fd, unsigned long request, void *argument)
{
	int ret = ioctl(fd, request, argument);

	return ret < 0 ? -errno : ret;
}

static inline struct ibs_reap_args reap_args(struct ibs_record *records, size_t count,
					     int timeout_ms)
{
	return (struct ibs_reap_args) {
		.records = (uintptr_t)records,
		.nr_records = count < IBS_MAX_QUEUE_DEPTH ? count : IBS_MAX_QUEUE_DEPTH,
		.record_size = sizeof(*records),
		.timeout_ms = timeout_ms > 0 ? timeout_ms : 0,
		.flags = timeout_ms ? 0 : IBS_REAP_DONTWAIT,
	};
}

static inline uint64_t offset_in_region(const struct ibs_buffer *buffer)
{
	return (char *)buffer->data - buffer->memory->region_start;
}

static inline bool fits(uint64_t offset, uint64_t length, uint64_t total)
{
	return offset <= total && length <= total - offset;
}

static inline size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/*
 * For a struct that begins with its size, and has grown from @first_size to @size. @to must be
 * zeroed, so that the fields that an older program lacks stay zero.
 */
static inline int copy_sized(void *to, size_t size, size_t first_size, const void *given)
{
	size_t given_size = *(const size_t *)given;

	if (given_size < first_size)
		return -EINVAL;
	for (size_t i = size; i < given_size; i++)
		if (((const char *)given)[i])
			return -E2BIG;
	memcpy(to, given, smaller(given_size, size));
	return 0;
}

#endif
