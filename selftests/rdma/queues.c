// SPDX-License-Identifier: GPL-2.0
/* Completion queues, notifications, flush and cancel. Also built as a 32-bit program. */
#include <time.h>

#include "one_sided.h"
#include "suite.h"

#define PAGE	4096

static uint64_t now_ns(void)
{
	struct timespec time;

	MUST(clock_gettime(CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

RDMA_TEST(what_a_record_holds)
{
	const uint64_t id = 0xfedcba9876543210;
	struct rig rig = new_rig(PAGE);
	struct ibs_record record;
	uint64_t start = now_ns();

	OK(ibs_batch_submit(batch_of(&rig, IBS_OP_READ, 1, 100), rig.client, id));
	record = next_record(rig.queue);
	CHECK(!memcmp(&record, &(struct ibs_record) { id, COOKIE, 100, 0, IBS_OP_READ, 0, 0, 0 },
		      sizeof(record)));

	rig.queue = MUST(ibs_queue_open(0, IBS_QUEUE_TIMESTAMPS));
	OK(ibs_queue_use(rig.client, rig.queue, 2));
	OK(ibs_batch_submit(rig.batch, rig.client, id));
	record = next_record(rig.queue);
	CHECK(record.cookie == 2 && record.timestamp > start && record.timestamp < now_ns());
}

RDMA_TEST(empty_is_not_an_error)
{
	struct rig rig = new_rig(PAGE);
	struct ibs_record record;
	long start = now_ms();
	pid_t child;

	CHECK_EQ(events_within(rig.queue, POLLIN | POLLOUT, 0), POLLOUT);
	CHECK_EQ(ibs_queue_reap(rig.queue, &record, 1, 0), 0);
	CHECK_EQ(ibs_queue_reap(rig.queue, &record, 0, IBS_FOREVER), 0);
	CHECK_EQ(ibs_queue_reap(rig.queue, &record, 1, QUIET_MS), 0);
	CHECK_RANGE(now_ms() - start, QUIET_MS, PATIENCE_MS);

	child = fork_child();
	if (!child)
		_exit(ibs_queue_reap(rig.queue, &record, 1, IBS_FOREVER) != 1);
	await_sleep(child);
	OK(ibs_batch_submit(batch_of(&rig, IBS_OP_WRITE, 0, 1), rig.client, 1));
	reap(child);

	set_nonblocking(rig.queue);
	CHECK_EQ(ibs_queue_reap(rig.queue, &record, 1, IBS_FOREVER), 0);
}

RDMA_TEST(a_full_queue_gives_eagain_and_then_pollout)
{
	static struct ibs_record records[IBS_DEFAULT_QUEUE_DEPTH];
	struct rig rig = new_rig(PAGE);

	batch_of(&rig, IBS_OP_WRITE, 0, 1);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		OK(ibs_batch_submit(rig.batch, rig.client, i));
	CHECK_EQ(ibs_batch_submit(rig.batch, rig.client, 0), -EAGAIN);
	OK(ibs_flush(rig.client, IBS_FOREVER));
	CHECK_EQ(events_within(rig.queue, POLLIN | POLLOUT, 0), POLLIN);
	OK(ibs_batch_run(rig.batch, rig.client, NULL));

	CHECK_EQ(ibs_queue_reap(rig.queue, records, 3, 0), 3);
	CHECK_EQ(events_within(rig.queue, POLLIN | POLLOUT, 0), POLLIN | POLLOUT);
	CHECK_EQ(ibs_queue_reap(rig.queue, records + 3, SIZE_MAX, 0), ARRAY_SIZE(records) - 3);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		CHECK(records[i].id == i && !records[i].status);
}

RDMA_TEST(sockets_share_a_queue_that_outlives_them)
{
	int queue = MUST(ibs_queue_open(3, 0)), seen = 0;

	for (int i = 0; i < 4; i++) {
		struct rig rig = new_rig(PAGE);

		OK(ibs_queue_use(rig.client, queue, i));
		CHECK_EQ(ibs_batch_submit(batch_of(&rig, IBS_OP_READ, 0, PAGE), rig.client, 7),
			 i < 3 ? 0 : -EAGAIN);
		MUST(close(rig.client));
	}
	for (int i = 0; i < 3; i++) {
		struct ibs_record record = next_record(queue);

		CHECK_EQ(record.status, IBS_STATUS_SUCCESS);
		seen |= 1 << record.cookie;
	}
	CHECK_EQ(seen, 7);
}

RDMA_TEST(a_bad_array_loses_no_record)
{
	struct rig rig = new_rig(PAGE);
	struct ibs_record *last = unmapped_after(sizeof(*last));
	char longer[sizeof(*last) + 8];
	struct ibs_reap_args args = { (uintptr_t)longer, 1, sizeof(longer), 0, 0 };

	for (int i = 1; i <= 3; i++)
		OK(ibs_batch_submit(rig.batch, rig.client, i));
	CHECK_EQ(ibs_queue_reap(rig.queue, last + 1, 3, 0), -EFAULT);
	CHECK_EQ(ibs_queue_reap(rig.queue, last, 3, 0), 1);
	CHECK_EQ(last->id, 1);
	CHECK_EQ(next_record(rig.queue).id, 2);

	memset(longer, 0xff, sizeof(longer));
	CHECK_EQ(ioctl(rig.queue, IBS_IOC_REAP, &args), 1);
	CHECK(is_filled(longer + sizeof(*last), 8, 0));
	args.record_size = sizeof(*last) - 1;
	CHECK_FAILS(ioctl(rig.queue, IBS_IOC_REAP, &args), EINVAL);
}

RDMA_TEST(a_notification_follows_its_data)
{
	struct rig rig = new_rig(volume(300) * KIB);
	int queue = MUST(ibs_queue_open(1, 0));

	OK(ibs_queue_use(rig.server, queue, 9));
	for (uint32_t i = 0; i < 3 * IBS_NOTIFY_CREDITS; i++) {
		size_t len = i % 50 ? i : rig.local.length;
		struct ibs_record record;

		fill_pattern(rig.local.data, len, i);
		ibs_batch_set_notify(batch_of(&rig, IBS_OP_WRITE, 0, len), ~i);
		OK(ibs_batch_submit(rig.batch, rig.client, i));

		record = next_record(queue);
		CHECK(record.operation == IBS_OP_NOTIFY && record.cookie == 9 && !record.status);
		CHECK(record.immediate == ~i && record.bytes == len);
		check_pattern(rig.target.data, len, i);
		CHECK(next_record(rig.queue).immediate == ~i);
	}
}

RDMA_TEST(notifications_wait_for_a_slow_target_and_none_is_lost)
{
	struct rig rig = new_rig(PAGE);
	int queue = MUST(ibs_queue_open(1, 0));

	for (int i = 0; i < 200; i++) {
		ibs_batch_set_notify(rig.batch, i);
		OK(ibs_batch_submit(rig.batch, rig.client, i));
	}
	for (unsigned int i = 0; i < IBS_NOTIFY_CREDITS; i++)
		next_record(rig.queue);
	CHECK_EQ(events_within(rig.queue, POLLIN, QUIET_MS), 0);

	OK(ibs_queue_use(rig.server, queue, 0));
	for (int i = 0; i < 200; i++)
		CHECK_EQ(next_record(queue).immediate, i);
}

RDMA_TEST(closing_everything_with_records_unreaped)
{
	struct rig rig = new_rig(PAGE);
	int queue = MUST(ibs_queue_open(0, 0));

	OK(ibs_queue_use(rig.server, queue, 0));
	block_batches(&rig);
	MUST(close(rig.queue));
	close_pair((struct pair) { rig.client, rig.server });
	CHECK_EQ(next_record(queue).operation, IBS_OP_NOTIFY);
	AWAIT(!pinned_kib());
}

RDMA_TEST(flush_waits_for_batches_and_for_the_stream)
{
	struct rig rig = new_rig(MIB);
	size_t queued;
	pid_t child;

	OK(ibs_flush(rig.client, 0));
	CHECK_EQ(send(rig.client, "corked", 6, MSG_MORE), 6);
	OK(ibs_flush(rig.client, IBS_FOREVER));
	CHECK_EQ(get_ioctl(rig.client, SIOCOUTQ), 0);
	recv_text(rig.server, "corked");

	queued = send_until_full(rig.client);
	CHECK_EQ(ibs_flush(rig.client, QUIET_MS), -ETIME);
	recv_pattern(rig.server, queued, 0);

	block_batches(&rig);
	CHECK_EQ(ibs_flush(rig.client, 0), -ETIME);
	child = fork_child();
	if (!child)
		_exit(-ibs_flush(rig.client, IBS_FOREVER));
	await_sleep(child);
	unblock_batches(&rig);
	reap(child);

	OK(ibs_abort(rig.server));
	await_events(rig.client, 0);
	CHECK_EQ(ibs_flush(rig.client, IBS_FOREVER), -ECONNRESET);
}

RDMA_TEST(cancel_returns_each_unposted_batch_once_and_drops_its_trailer)
{
	struct rig rig = new_rig(PAGE);

	block_batches(&rig);
	memset(rig.local.data + 1, 'x', PAGE - 1);
	OK(ibs_batch_set_trailer(batch_of(&rig, IBS_OP_WRITE, 1, PAGE - 1), "never", 5));
	for (int i = 1; i <= 64; i++) {
		OK(ibs_batch_submit(rig.batch, rig.client, i));
		send_pattern(rig.client, 10, (i - 1) * 10);
	}

	CHECK_EQ(ibs_cancel(rig.client), 65);
	CHECK_EQ(ibs_cancel(rig.client), 0);
	for (int i = 0; i <= 64; i++) {
		struct ibs_record record = next_record(rig.queue);

		CHECK(record.id == (uint64_t)i && record.status == IBS_STATUS_CANCELLED);
	}
	recv_pattern(rig.server, 640, 0);
	OK(ibs_flush(rig.client, IBS_FOREVER));
	CHECK(is_filled(rig.target.data, PAGE, 0));

	/* The dropped bytes are not missed when the peer closes. */
	MUST(close(rig.server));
	recv_eof(rig.client);
	AWAIT(info_of(rig.client).state == IBS_STATE_ENDED);
	CHECK_EQ(info_of(rig.client).reason, IBS_REASON_NONE);
}

RDMA_TEST(cancel_ends_a_blocking_batch)
{
	struct rig rig = new_rig(PAGE);
	pid_t child = start_blocked_batch(&rig, -ECANCELED);

	CHECK_EQ(ibs_cancel(rig.client), 2);
	reap(child);
}

TEST_HARNESS_MAIN
