/* SPDX-License-Identifier: GPL-2.0 */
/* Helpers for the tests of one-sided RDMA. The client starts batches; the server is the target. */
#ifndef ONE_SIDED_H
#define ONE_SIDED_H

#include <libibs.h>

#include "net.h"

#define LOCAL_ACCESS	(IBS_ACCESS_SOURCE | IBS_ACCESS_DESTINATION)
#define PEER_ACCESS	(IBS_ACCESS_PEER_READ | IBS_ACCESS_PEER_WRITE)

/* For a library call that must succeed. */
#define OK(call)	CHECK_EQ(call, 0)

struct rig {
	int client, server;
	int queue;			/* the client's, with COOKIE */
	struct ibs_buffer local, target;
	struct ibs_remote remote;
	struct ibs_batch *batch;
};

#define COOKIE		0xc00c1e0011223344ULL

struct rig rig_on(struct pair pair, size_t size);
struct rig new_rig(size_t size);
struct pair pair_in_domain(int domain);
struct ibs_buffer new_buffer(int owner, size_t size, unsigned int access);
struct ibs_remote remote_part(struct ibs_remote whole, size_t offset, size_t length);

/* Makes rig->batch one request, for the same range at both ends. */
struct ibs_batch *batch_of(struct rig *rig, enum ibs_operation operation, size_t offset,
			   size_t length);
void add_range(struct rig *rig, size_t offset, size_t length);
struct ibs_record next_record(int queue);
void block_batches(struct rig *rig);
void unblock_batches(struct rig *rig);
pid_t start_blocked_batch(struct rig *rig, int expected);

bool is_filled(const void *data, size_t len, int byte);
long payload_requests(int fd);
long pinned_kib(void);

#endif
