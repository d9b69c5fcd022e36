// SPDX-License-Identifier: GPL-2.0
/* What the fast path promises, counted and never timed. */
#include "suite.h"

#define IDLE_MEMORY	(64 * KIB)

static void round_trips(struct pair pair, size_t len, int count)
{
	while (count--) {
		send_pattern(pair.client, len, 0);
		recv_pattern(pair.server, len, 0);
		send_pattern(pair.server, len, 1);
		recv_pattern(pair.client, len, 1);
	}
}

static void transfer(struct pair pair, size_t len)
{
	pid_t child = fork_child();

	if (!child) {
		send_pattern(pair.client, len, 0);
		_exit(0);
	}
	recv_pattern(pair.server, len, 0);
	reap(child);
}

/* Keepalives would add messages that depend on how long a test takes. */
static struct pair quiet_pair(void)
{
	struct pair pair = new_pair();

	set_option(pair.client, SOL_SOCKET, SO_KEEPALIVE, 0);
	set_option(pair.server, SOL_SOCKET, SO_KEEPALIVE, 0);
	return pair;
}

static long rxe_packets(void)
{
	return read_number("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts", "");
}

IBS_TEST(a_small_round_trip_is_two_work_requests)
{
	struct pair pair = quiet_pair();

	round_trips(pair, 64, 500);
	CHECK_RANGE(info_of(pair.client).inline_size, 64, 1024);
	CHECK_EQ(info_of(pair.client).work_requests, 500);
	CHECK_EQ(info_of(pair.server).work_requests, 500);
	CHECK_EQ(info_of(pair.client).posts, 500);
}

IBS_TEST(receive_buffers_grow_to_fit_a_reply)
{
	struct pair pair = quiet_pair();
	long before;

	round_trips(pair, 6000, 80);
	before = info_of(pair.client).data_messages_sent;
	round_trips(pair, 6000, 20);
	CHECK_EQ(info_of(pair.client).data_messages_sent - before, 20);
}

IBS_TEST(the_first_write_after_a_read_is_never_held)
{
	struct pair pair = quiet_pair();

	for (int i = 0; i < 100; i++) {
		send_text(pair.client, "?");
		await_events(pair.server, POLLIN);
		send_text(pair.server, "a");
		send_text(pair.server, "b");
		send_text(pair.server, "c");
		recv_text(pair.server, "?");
		send_text(pair.server, "!");
		CHECK_EQ(info_of(pair.server).send_queued, 0);
		recv_text(pair.client, "abc!");
	}
}

IBS_TEST(small_writes_share_messages_and_cost_only_their_bytes)
{
	struct pair pair = quiet_pair();
	size_t filler = 128 * KIB;

	/* The window is full, so these can only queue. */
	send_pattern(pair.client, filler, 0);
	for (int i = 0; i < 10000; i++)
		send_pattern(pair.client, 10, filler + i * 10);
	recv_pattern(pair.server, filler + 100000, 0);
	CHECK_RANGE(info_of(pair.client).data_messages_sent, 1, 300);

	pair = quiet_pair();
	set_option(pair.client, IPPROTO_TCP, TCP_NODELAY, 1);
	for (int i = 0; i < 500; i++) {
		send_pattern(pair.client, 1, i);
		AWAIT(!info_of(pair.client).send_queued);
	}
	AWAIT(get_ioctl(pair.server, FIONREAD) == 500);
	CHECK_EQ(info_of(pair.server).data_messages_received, 500);
	CHECK_RANGE(info_of(pair.server).buffer_memory, 1, IDLE_MEMORY);
	CHECK_RANGE(info_of(pair.server).control_messages_sent, 1, 500 / 10);
}

IBS_TEST(a_byte_is_copied_once_on_each_side)
{
	struct pair pair = quiet_pair();

	round_trips(pair, 64, 10);
	CHECK_EQ(info_of(pair.client).bytes_copied, 2 * 640);
	CHECK_EQ(info_of(pair.server).bytes_copied, 2 * 640);

	/* Only small messages that pile up are copied once more. */
	set_option(pair.client, IPPROTO_TCP, TCP_NODELAY, 1);
	send_pattern(pair.client, 10, 0);
	send_pattern(pair.client, 20, 10);
	AWAIT(get_ioctl(pair.server, FIONREAD) == 30);
	recv_pattern(pair.server, 30, 0);
	CHECK_EQ(info_of(pair.server).bytes_copied, 2 * 640 + 30 + 20);
}

IBS_TEST(maxseg_caps_a_message)
{
	struct pair pair = quiet_pair();

	set_option(pair.client, IPPROTO_TCP, TCP_MAXSEG, 100);
	transfer(pair, 10000);
	CHECK_RANGE(info_of(pair.client).data_messages_sent, 100, 110);
}

IBS_TEST(memory_grows_with_traffic_and_comes_back)
{
	struct pair pair = quiet_pair();

	check_talks(pair);
	CHECK_RANGE(info_of(pair.client).buffer_memory, 1, IDLE_MEMORY);

	/* The window must cover 200 Gb/s for 20 us, in bytes and in buffers. */
	transfer(pair, 16 * MIB);
	CHECK_RANGE(tcp_info_of(pair.server).tcpi_rcv_space, 500000, 2 * MIB);
	CHECK_RANGE(tcp_info_of(pair.server).tcpi_rcv_mss * 16, 500000, MIB);

	AWAIT(info_of(pair.client).buffer_memory <= IDLE_MEMORY &&
	      info_of(pair.server).buffer_memory <= IDLE_MEMORY);
	check_talks(pair);
	transfer(pair, MIB);
}

IBS_TEST(half_empty_buffers_stay_within_so_rcvbuf)
{
	int listener = listen_at(HOST, 0), count = 200;
	struct pair pair;

	set_option(listener, SOL_IBS, IBS_BUFFER_SIZE, 16 * KIB);
	pair = pair_from(listener, new_socket(AF_INET), HOST);
	set_option(pair.client, IPPROTO_TCP, TCP_NODELAY, 1);
	for (int i = 0; i < count; i++) {
		send_pattern(pair.client, 500, i * 500);
		AWAIT(!info_of(pair.client).send_queued);
	}
	AWAIT(get_ioctl(pair.server, FIONREAD) == count * 500);
	CHECK_RANGE(info_of(pair.server).buffer_memory - 31 * 16 * KIB, 1, 300 * KIB);
	recv_pattern(pair.server, count * 500, 0);
}

IBS_TEST(localhost_goes_through_the_device)
{
	struct pair pair = pair_from(listen_at("127.0.0.1", 0), new_socket(AF_INET), "127.0.0.1");
	long before = rxe_packets();

	transfer(pair, MIB);
	AWAIT(rxe_packets() - before >= MIB / 4096);
}

TEST_HARNESS_MAIN
