// SPDX-License-Identifier: GPL-2.0
/* Sending with no copy: MSG_ZEROCOPY, io_uring, sendfile and splice. */
#include <liburing.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "control.h"
#include "receipts.h"
#include "suite.h"

#define LARGE		(64 * KIB)
/* Debian 12's liburing is older than these two. */
#define REPORT_USAGE	(1U << 3)
#define USAGE_COPIED	(1U << 31)

/* Linux 6.1's io_uring registers no page that is shared with the program's file. */
static _Alignas(4096) char data[4 * LARGE];

/* Past the first bytes of a lane, which an upgraded socket copies. */
static struct pair lending_pair(void)
{
	struct pair pair = new_pair();

	check_talks(pair);
	allow_zero_copy(pair.client);
	fill_pattern(data, sizeof(data), 0);
	return pair;
}

/* TCP copies what goes by the loopback interface, and says so. */
static void check_receipt(int fd, uint32_t call, bool is_copied)
{
	struct receipt receipt = next_receipt(fd);

	CHECK(receipt.first == call && receipt.last == call);
	CHECK_EQ(receipt.was_copied, is_copied || transport == TCP);
}

/* Returns how many calls it took. */
static uint32_t lend_until_full(int fd, size_t *sent)
{
	uint32_t calls = 0;
	ssize_t ret;

	do {
		while ((ret = send(fd, data, sizeof(data), MSG_ZEROCOPY | MSG_DONTWAIT)) > 0) {
			*sent += ret;
			calls++;
		}
		CHECK_FAILS(ret, EAGAIN);
	} while (events_within(fd, POLLOUT, QUIET_MS) & POLLOUT);
	return calls;
}

static void await_receipts(int fd, uint32_t calls)
{
	while (calls) {
		struct receipt receipt = next_receipt(fd);

		calls -= CHECK_RANGE(receipt.last - receipt.first + 1, 1, calls);
	}
}

STRAIN_TEST(zero_copy_memory_is_free_at_its_receipt)
{
	lend_across(new_pair(), volume(8000) * KIB);
}

STREAM_TEST(zero_copy_says_whether_it_copied)
{
	struct pair pair = lending_pair();

	CHECK_EQ(send(pair.client, data + 1, LARGE, MSG_ZEROCOPY), LARGE);
	recv_pattern(pair.server, LARGE, 1);
	check_receipt(pair.client, 0, false);
	CHECK_EQ(send(pair.client, data, 100, MSG_ZEROCOPY), 100);
	recv_pattern(pair.server, 100, 0);
	check_receipt(pair.client, 1, true);

	CHECK_EQ(events_within(pair.client, 0, 0), 0);
	CHECK_FAILS(recv(pair.client, NULL, 0, MSG_ERRQUEUE), EAGAIN);
	CHECK(transport != UPGRADED || upgrade_of(pair.client).state == IBS_UPGRADE_RDMA);
}

STREAM_TEST(zero_copy_needs_its_option_which_accept_passes_on)
{
	int listener = listen_at("::", 0);
	struct pair pair;

	allow_zero_copy(listener);
	pair = pair_from(listener, new_socket(AF_INET6), HOST6);
	CHECK_EQ(send(pair.client, data, 100, MSG_ZEROCOPY), 100);
	CHECK_EQ(send(pair.server, data, 100, MSG_ZEROCOPY), 100);
	CHECK_EQ(recv(pair.client, data + 100, 100, MSG_WAITALL), 100);
	check_receipt(pair.server, 0, true);
	CHECK_EQ(events_within(pair.client, 0, QUIET_MS), 0);
}

STREAM_TEST(zero_copy_numbers_only_calls_that_send)
{
	struct pair pair = lending_pair();
	char *gone = (char *)unmapped_after(1) + 1;
	size_t sent = 0;
	uint32_t calls;

	CHECK_EQ(send(pair.client, data, 0, MSG_ZEROCOPY), 0);
	CHECK_FAILS(send(pair.client, gone, LARGE, MSG_ZEROCOPY), EFAULT);
	calls = lend_until_full(pair.client, &sent);
	CHECK_EQ(recv(pair.server, NULL, sent, MSG_TRUNC | MSG_WAITALL), sent);
	await_receipts(pair.client, calls);

	CHECK_EQ(send(pair.client, data, LARGE, MSG_ZEROCOPY), LARGE);
	recv_pattern(pair.server, LARGE, 0);
	check_receipt(pair.client, calls, false);
}

static void *lend_without_waiting(void *fd)
{
	for (int sent = 0; sent < volume(300);) {
		if (send(*(int *)fd, data, LARGE / 3, MSG_ZEROCOPY | MSG_DONTWAIT) > 0) {
			sent++;
		} else {
			CHECK(errno == EAGAIN || errno == ENOBUFS);
			sched_yield();
		}
	}
	return NULL;
}

STREAM_TEST(zero_copy_numbers_each_call_once_among_threads)
{
	struct pair pair = lending_pair();
	uint32_t calls = 3 * volume(300);
	bool *seen = calloc(calls, 1);
	pthread_t threads[3];

	if (!fork_child()) {
		close(pair.client);
		while (recv(pair.server, NULL, MIB, MSG_TRUNC) > 0)
			;
		_exit(0);
	}
	set_option(pair.client, SOL_SOCKET, SO_SNDBUF, LARGE);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(lend_without_waiting, &pair.client);
	for (uint32_t taken = 0; taken < calls;) {
		struct receipt receipt = next_receipt(pair.client);

		for (uint32_t call = receipt.first; call <= receipt.last; call++, taken++) {
			CHECK(call < calls && !seen[call]);
			seen[call] = true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join_thread(threads[i]);
}

STREAM_TEST(zero_copy_receipts_follow_a_reset)
{
	struct pair pair = lending_pair();
	size_t sent = 0;
	uint32_t calls = lend_until_full(pair.client, &sent);

	MUST(close(pair.server));
	await_receipts(pair.client, calls);
}

STREAM_TEST(zero_copy_outlasts_its_socket_and_its_process)
{
	struct pair pair = lending_pair();
	size_t len = 512 * KIB;
	pid_t sender = fork_child();

	if (!sender) {
		char *own = malloc(len);

		fill_pattern(own, len, 5);
		_exit(send(pair.client, own, len, MSG_ZEROCOPY) != (ssize_t)len);
	}
	MUST(close(pair.client));
	if (is_native())
		reap(sender);
	recv_pattern(pair.server, len, 5);
	recv_eof(pair.server);
	if (!is_native())
		reap(sender);
}

STREAM_TEST(zero_copy_counts_against_the_limit_on_locked_memory)
{
	struct pair pair = lending_pair();

	become_user(NOBODY - 1, 3 * LARGE);
	CHECK_FAILS(send(pair.client, data, 4 * LARGE, MSG_ZEROCOPY), ENOBUFS);
	for (uint32_t call = 0; call < 4; call++) {
		CHECK_EQ(send(pair.client, data, LARGE, MSG_ZEROCOPY), LARGE);
		recv_pattern(pair.server, LARGE, 0);
		check_receipt(pair.client, call, false);
	}
}

/* They must not each take a receipt of their own from optmem_max. */
STREAM_TEST(zero_copy_takes_many_small_calls_behind_a_stalled_one)
{
	struct pair pair = lending_pair();

	set_option(pair.client, SOL_SOCKET, SO_SNDBUF, MIB);
	CHECK_EQ(send(pair.client, data, 3 * LARGE, MSG_ZEROCOPY), 3 * LARGE);
	for (int i = 0; i < 1000; i++)
		CHECK_EQ(send(pair.client, data + 3 * LARGE + i, 1, MSG_ZEROCOPY), 1);
	recv_pattern(pair.server, 3 * LARGE + 1000, 0);
	await_receipts(pair.client, 1001);
}

IBS_TEST(zero_copy_between_small_pieces_keeps_its_buffers_bounded)
{
	struct pair pair = lending_pair();
	const size_t pair_len = 4 * KIB + 1;
	struct iovec pieces[400];
	size_t len = ARRAY_SIZE(pieces) / 2 * pair_len;
	char *memory = malloc(len);

	/* The connection's buffers are large after this. */
	send_pattern(pair.client, 2 * LARGE, 0);
	recv_pattern(pair.server, 2 * LARGE, 0);
	fill_pattern(memory, len, 0);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		pieces[i] = (struct iovec) {
			memory + i / 2 * pair_len + i % 2, i % 2 ? 4 * KIB : 1
		};

	CHECK_EQ(sendmsg(pair.client, &(struct msghdr) {
		.msg_iov = pieces, .msg_iovlen = ARRAY_SIZE(pieces) }, MSG_ZEROCOPY), len);
	CHECK_RANGE(info_of(pair.client).buffer_memory, 0, 4 * MIB);
	recv_pattern(pair.server, len, 0);
	await_receipts(pair.client, 1);
}

IBS_TEST(zero_copy_pages_count_as_buffers_until_they_go_back)
{
	struct pair pair = lending_pair();
	uint64_t before = counter(IBS_A_COUNTERS_HOST_BUFFER_MEMORY);
	size_t sent = 0;

	lend_until_full(pair.client, &sent);
	CHECK_RANGE(get_ioctl(pair.client, SIOCOUTQ), MIB / 2, sent);
	CHECK_RANGE(info_of(pair.client).buffer_memory, 0, MIB / 4);
	CHECK_RANGE(counter(IBS_A_COUNTERS_HOST_BUFFER_MEMORY), MIB / 2, INT64_MAX);
	OK(ibs_abort(pair.client));
	close_pair(pair);
	AWAIT(counter(IBS_A_COUNTERS_HOST_BUFFER_MEMORY) <= before);
}

static void send_by_ring(struct io_uring *ring, struct pair pair, size_t len, bool is_fixed)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
	struct io_uring_cqe *cqe;

	io_uring_prep_send_zc(sqe, pair.client, data + 7, len, MSG_WAITALL,
			      REPORT_USAGE | (is_fixed ? IORING_RECVSEND_FIXED_BUF : 0));
	CHECK_EQ(io_uring_submit(ring), 1);
	OK(io_uring_wait_cqe(ring, &cqe));
	CHECK(cqe->res == (int)len && (cqe->flags & IORING_CQE_F_MORE));
	io_uring_cqe_seen(ring, cqe);

	recv_pattern(pair.server, len, 7);
	OK(io_uring_wait_cqe(ring, &cqe));
	CHECK(cqe->flags & IORING_CQE_F_NOTIF);
	CHECK_EQ(!!(cqe->res & USAGE_COPIED), len < LARGE || transport == TCP);
	io_uring_cqe_seen(ring, cqe);
}

STREAM_TEST(zero_copy_by_io_uring)
{
	struct pair pair = lending_pair();
	struct io_uring ring;

	OK(io_uring_queue_init(4, &ring, 0));
	OK(io_uring_register_buffers(&ring, &(struct iovec) { data, sizeof(data) }, 1));
	for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
		send_by_ring(&ring, pair, LARGE, is_fixed);
		send_by_ring(&ring, pair, 100, is_fixed);
	}
	CHECK_EQ(events_within(pair.client, 0, 0), 0);
}

static int pattern_file(size_t len)
{
	int file = MUST(memfd_create("pattern", 0));

	MUST(ftruncate(file, len));
	fill_pattern(mmap(NULL, len, PROT_WRITE, MAP_SHARED, file, 0), len, 0);
	return file;
}

/* As a web server sends: a header, and then a file. */
STRAIN_TEST(files_and_writes_in_turn_keep_their_order)
{
	size_t len = volume(4000) * KIB;
	uint64_t random = random_start(0);
	struct pair pair = new_pair();
	int file = pattern_file(len);
	pid_t reader = fork_child();

	if (!reader) {
		recv_pattern(pair.server, len, 0);
		_exit(0);
	}
	for (off_t sent = 0; sent < (off_t)len;) {
		size_t header = next_random(&random) % 300;

		header = header < len - sent ? header : len - sent;
		send_pattern(pair.client, header, sent);
		sent += header;
		MUST(sendfile(pair.client, file, &sent, next_random(&random) % LARGE));
	}
	reap(reader);
}

IBS_TEST(sendfile_copies_only_a_small_file)
{
	struct pair pair = new_pair();
	int file = pattern_file(LARGE);

	CHECK_EQ(sendfile(pair.client, file, &(off_t) { 0 }, LARGE), LARGE);
	MUST(ftruncate(file, 0));
	MUST(close(file));
	recv_pattern(pair.server, LARGE, 0);
	CHECK_EQ(info_of(pair.client).bytes_copied, 0);

	CHECK_EQ(sendfile(pair.client, pattern_file(KIB), &(off_t) { 0 }, KIB), KIB);
	recv_pattern(pair.server, KIB, 0);
	CHECK_EQ(info_of(pair.client).bytes_copied, KIB);
}

IBS_TEST(spliced_memory_is_free_once_nothing_is_queued)
{
	struct pair pair = new_pair();
	int ends[2];

	fill_pattern(data, LARGE / 2, 0);
	MUST(pipe(ends));
	CHECK_EQ(vmsplice(ends[1], &(struct iovec) { data, LARGE / 2 }, 1, 0), LARGE / 2);
	CHECK_EQ(splice(ends[0], NULL, pair.client, NULL, LARGE / 2, 0), LARGE / 2);
	AWAIT(!get_ioctl(pair.client, SIOCOUTQ));
	memset(data, 0, LARGE / 2);
	recv_pattern(pair.server, LARGE / 2, 0);
}

IBS_TEST(a_flush_waits_for_lent_pages)
{
	struct pair pair = new_pair();
	int file = pattern_file(LARGE);

	for (int i = 0; i < 20; i++) {
		CHECK_EQ(sendfile(pair.client, file, &(off_t) { 0 }, LARGE), LARGE);
		OK(ibs_flush(pair.client, PATIENCE_MS));
		CHECK_EQ(get_ioctl(pair.client, SIOCOUTQ), 0);
		recv_pattern(pair.server, LARGE, 0);
	}
}

IBS_TEST(zero_copy_needs_no_confirmation_without_resuming)
{
	int listener = listen_at(HOST, 0), client = new_socket(AF_INET);
	struct pair pair;

	set_option(client, SOL_IBS, IBS_RESUME, 0);
	pair = pair_from(listener, client, HOST);
	allow_zero_copy(client);
	CHECK_EQ(send(client, data, LARGE / 4, MSG_ZEROCOPY), LARGE / 4);
	CHECK_EQ(recv(pair.server, NULL, LARGE / 4, MSG_TRUNC | MSG_WAITALL), LARGE / 4);
	AWAIT(!get_ioctl(client, SIOCOUTQ));
	CHECK(events_within(client, 0, 0) & POLLERR);
	check_receipt(client, 0, false);
}

IBS_TEST(zero_copy_does_not_hold_the_module_after_a_close)
{
	struct pair pair = lending_pair();
	long before = read_number("/sys/module/ibs/refcnt", "");
	size_t sent = 0;

	lend_until_full(pair.client, &sent);
	MUST(close(pair.client));
	AWAIT(read_number("/sys/module/ibs/refcnt", "") <= before - 2);
	CHECK_EQ(recv(pair.server, NULL, sent, MSG_TRUNC | MSG_WAITALL), sent);
}

TEST_HARNESS_MAIN
