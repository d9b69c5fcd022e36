// SPDX-License-Identifier: GPL-2.0
#include "one_sided.h"

struct ibs_buffer new_buffer(int owner, size_t size, unsigned int access)
{
	struct ibs_buffer buffer;

	OK(ibs_buffer_alloc(&buffer, owner, size, access));
	return buffer;
}

struct rig rig_on(struct pair pair, size_t size)
{
	struct rig rig = {
		.client = pair.client,
		.server = pair.server,
		.queue = MUST(ibs_queue_open(0, 0)),
		.local = new_buffer(pair.client, size, LOCAL_ACCESS),
		.target = new_buffer(pair.server, size, PEER_ACCESS),
	};

	OK(ibs_queue_use(rig.client, rig.queue, COOKIE));
	OK(ibs_buffer_export(&rig.remote, &rig.target, rig.server));
	OK(ibs_batch_create(&rig.batch, IBS_OP_WRITE));
	return rig;
}

struct rig new_rig(size_t size)
{
	return rig_on(new_pair(), size);
}

/* Both ends are in it. */
struct pair pair_in_domain(int domain)
{
	int listener = new_socket(AF_INET), client = new_socket(AF_INET);
	struct pair pair;

	OK(ibs_domain_use(listener, domain));
	OK(ibs_domain_use(client, domain));
	MUST(listen(listener, 1));
	pair = pair_from(listener, client, HOST);
	MUST(close(listener));
	return pair;
}

struct ibs_remote remote_part(struct ibs_remote whole, size_t offset, size_t length)
{
	OK(ibs_remote_subrange(&whole, &whole, offset, length));
	return whole;
}

void add_range(struct rig *rig, size_t offset, size_t length)
{
	struct ibs_remote remote = remote_part(rig->remote, offset, length);
	struct ibs_buffer piece;

	OK(ibs_buffer_subrange(&piece, &rig->local, offset, length));
	OK(ibs_batch_add(rig->batch, &remote, &piece, 1));
	OK(ibs_buffer_release(&piece));
}

struct ibs_batch *batch_of(struct rig *rig, enum ibs_operation operation, size_t offset,
			   size_t length)
{
	ibs_batch_reset(rig->batch, operation);
	add_range(rig, offset, length);
	return rig->batch;
}

struct ibs_record next_record(int queue)
{
	struct ibs_record record;

	CHECK_EQ(ibs_queue_reap(queue, &record, 1, PATIENCE_MS), 1);
	return record;
}

/*
 * Uses up the credits for notifications, and leaves one more batch, of one
 * byte and with id 0, waiting. Later batches queue behind it; the stream does not.
 */
void block_batches(struct rig *rig)
{
	batch_of(rig, IBS_OP_WRITE, 0, 1);
	ibs_batch_set_notify(rig->batch, 0);
	ibs_batch_set_unordered(rig->batch);
	for (unsigned int i = 0; i < IBS_NOTIFY_CREDITS; i++)
		OK(ibs_batch_run(rig->batch, rig->client, NULL));
	OK(ibs_batch_submit(rig->batch, rig->client, 0));
}

void unblock_batches(struct rig *rig)
{
	int queue = MUST(ibs_queue_open(0, 0));
	struct ibs_record record;

	OK(ibs_queue_use(rig->server, queue, 0));
	next_record(queue);
	record = next_record(rig->queue);
	CHECK(!record.id && record.status == IBS_STATUS_SUCCESS);
}

/* Returns a child whose blocking batch has been accepted, as its queued trailer shows. */
pid_t start_blocked_batch(struct rig *rig, int expected)
{
	pid_t child;

	block_batches(rig);
	OK(ibs_batch_set_trailer(batch_of(rig, IBS_OP_READ, 0, 1), "!", 1));
	child = fork_child();
	if (!child) {
		CHECK_EQ(ibs_batch_run(rig->batch, rig->client, NULL), expected);
		_exit(0);
	}
	AWAIT(get_ioctl(rig->client, SIOCOUTQNSD));
	return child;
}

bool is_filled(const void *data, size_t len, int byte)
{
	return *(const unsigned char *)data == byte && !memcmp(data, data + 1, len - 1);
}

/* iWARP begins with control messages, which no other transport needs here. */
long payload_requests(int fd)
{
	struct ibs_info info = info_of(fd);

	return info.work_requests - (on_iwarp() ? info.control_messages_sent : 0);
}

long pinned_kib(void)
{
	return read_number("/proc/self/status", "VmPin:");
}
