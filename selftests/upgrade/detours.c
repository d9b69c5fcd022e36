// SPDX-License-Identifier: GPL-2.0
/* An upgraded stream while it switches and returns, and what makes it do either. */
#include <sys/epoll.h>

#include "suite.h"
#include "traffic.h"

#define IDLE_SECONDS	"/sys/module/ibs/parameters/upgrade_idle"
#define CLOSE_SECONDS	"/sys/module/ibs/parameters/close_timeout"
#define DEFAULT_AFTER	(256 * KIB)

FIXTURE(detour) {};

FIXTURE_SETUP(detour)
{
	transport = UPGRADED;
	write_file(IDLE_SECONDS, "15");
}

FIXTURE_TEARDOWN(detour) {}

#define DETOUR_TEST(name)	TEST_F_TIMEOUT(detour, name, TEST_SECONDS)

static struct pair pair_asking_after(const char *ip, int after)
{
	int listener = listen_at(ip, 0), client = new_socket(address(ip, 0).sa.sa_family);
	struct pair pair = { .client = client };

	set_option(client, SOL_IBS, IBS_UPGRADE_AFTER, after);
	MUST(try_connect(client, ip, port_of(listener)));
	pair.server = accept_from(listener);
	MUST(close(listener));
	return pair;
}

static void ask_now(struct pair pair)
{
	set_option(pair.client, SOL_IBS, IBS_UPGRADE_AFTER, 0);
	await_lane(pair);
}

static void send_back(int fd)
{
	set_option(fd, SOL_IBS, IBS_UPGRADE_AFTER, IBS_UPGRADE_NEVER);
}

static void await_reason(int fd, enum ibs_reason reason)
{
	AWAIT(upgrade_of(fd).reason == reason);
}

/* Leaves a piece on TCP, one from the lane and one on TCP again, all unread. */
static struct pair pair_with_pieces(const char *ip, size_t first, size_t second, size_t third)
{
	struct pair pair = pair_asking_after(ip, INT32_MAX);

	set_option(pair.client, SOL_TCP, TCP_NODELAY, 1);
	if (first)
		send_pattern(pair.client, first, 0);
	ask_now(pair);
	send_pattern(pair.client, second, first);
	AWAIT(get_ioctl(pair.server, FIONREAD) == (int)(first + second));
	CHECK_EQ(upgrade_of(pair.server).rdma_bytes_received, second);
	CHECK_EQ(upgrade_of(pair.client).tcp_bytes_sent, first);

	send_back(pair.client);
	send_pattern(pair.client, third, first + second);
	AWAIT(get_ioctl(pair.server, FIONREAD) == (int)(first + second + third));
	return pair;
}

DETOUR_TEST(one_peek_and_one_read_span_the_switch_and_the_return)
{
	unsigned int seed = atoi(getenv("IBS_SEED"));
	static char data[48 * KIB];

	for (int i = 0; i < 4 + volume(30); i++) {
		size_t first = rand_r(&seed) % (1 << i % 15), second = 1 + rand_r(&seed) % 16000;
		size_t third = 1 + rand_r(&seed) % (1 << rand_r(&seed) % 14);
		struct pair pair = pair_with_pieces(i % 2 ? HOST6 : HOST, first, second, third);
		size_t total = first + second + third, part = rand_r(&seed) % total;

		CHECK_EQ(recv(pair.server, data, sizeof(data), MSG_PEEK), total);
		check_pattern(data, total, 0);
		recv_pattern(pair.server, part, 0);
		CHECK_EQ(get_ioctl(pair.server, FIONREAD), total - part);
		CHECK_EQ(recv(pair.server, data, sizeof(data), 0), total - part);
		check_pattern(data, total - part, part);
		CHECK_EQ(events_within(pair.server, POLLIN, 0), 0);
		check_talks(pair);
		close_pair(pair);
	}
}

DETOUR_TEST(so_do_splice_and_the_end_of_the_stream)
{
	struct pair pair = pair_with_pieces(HOST, 3000, 5000, 7000);
	char data[15000];
	int pipes[2];
	size_t got = 0;

	MUST(pipe(pipes));
	MUST(close(pair.client));
	for (ssize_t len; (len = MUST(splice(pair.server, NULL, pipes[1], NULL, 4000, 0)));
	     got += len)
		CHECK_EQ(read(pipes[0], data + got, CHECK_RANGE(len, 1, sizeof(data) - got)), len);
	CHECK_EQ(got, sizeof(data));
	check_pattern(data, got, 0);
}

DETOUR_TEST(a_low_water_mark_counts_all_pieces)
{
	struct pair pair = pair_with_pieces(HOST, 100, 100, 100);
	int epoll = MUST(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, 20000);
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.server, &event));
	CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0);
	send_pattern(pair.client, 20000 - 300, 300);
	CHECK_EQ(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 20000);
}

DETOUR_TEST(a_sleeping_reader_and_one_long_write_both_move)
{
	struct pair pair = pair_asking_after(HOST, 20 * KIB);
	pid_t child;

	set_option(pair.client, SOL_SOCKET, SO_SNDBUF, 16 * KIB);
	set_option(pair.server, SOL_SOCKET, SO_RCVBUF, 64 * KIB);
	child = fork_child();
	if (!child) {
		send_pattern(pair.client, 600 * KIB, 0);
		_exit(0);
	}
	recv_pattern(pair.server, 100 * KIB, 0);
	await_lane(pair);
	recv_pattern(pair.server, 500 * KIB, 100 * KIB);
	reap(child);
	CHECK_RANGE(upgrade_of(pair.server).rdma_bytes_received, 100 * KIB, 580 * KIB);
}

DETOUR_TEST(only_a_connection_that_has_moved_enough_gets_a_lane)
{
	struct pair pair;

	await_no_connections();
	transport = TCP;
	pair.client = new_socket(AF_INET);
	MUST(setsockopt(pair.client, SOL_TCP, TCP_ULP, "ibs", 3));
	CHECK_EQ(get_option(pair.client, SOL_IBS, IBS_UPGRADE_AFTER), DEFAULT_AFTER);
	transport = SWITCHING;
	pair = pair_from(listen_at(HOST, 0), pair.client, HOST);

	for (size_t at = 0; at < DEFAULT_AFTER; at += 16 * KIB) {
		CHECK_EQ(upgrade_of(pair.client).reason, IBS_REASON_TOO_SHORT);
		CHECK_EQ(counter(IBS_A_COUNTERS_CONNECTIONS), 0);
		send_pattern(pair.server, 16 * KIB, at);
		recv_pattern(pair.client, 16 * KIB, at);
	}
	await_lane(pair);
	check_talks(pair);
	CHECK_EQ(upgrade_of(pair.client).rdma_bytes_sent, 4);
	CHECK_EQ(upgrade_of(pair.client).rdma_bytes_received, 4);
	CHECK_EQ(upgrade_of(pair.client).tcp_bytes_received, DEFAULT_AFTER);
	close_pair(pair);
	await_no_connections();
}

DETOUR_TEST(an_idle_one_gives_its_lane_back_and_later_gets_another)
{
	uint64_t returned = counter_for(IBS_A_COUNTERS_RETURNED, IBS_REASON_IDLE);
	struct pair pair = new_pair();

	write_file(IDLE_SECONDS, "1");
	check_talks(pair);
	await_no_connections();
	write_file(IDLE_SECONDS, "15");
	AWAIT(counter_for(IBS_A_COUNTERS_RETURNED, IBS_REASON_IDLE) > returned);
	CHECK_EQ(events_within(pair.client, POLLIN | POLLOUT, QUIET_MS), POLLOUT);
	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 0);

	check_talks(pair);
	await_lane(pair);
	check_talks(pair);
	CHECK_EQ(upgrade_of(pair.client).upgrades, 2);
}

DETOUR_TEST(traffic_outlives_its_device_and_moves_back_when_that_returns)
{
	struct traffic ends[2];
	struct pair pair;

	add_second_link();
	pair = confined_pair();
	start_both(ends, pair);
	for (int i = 0; i < 2; i++) {
		uint64_t on_tcp = upgrade_of(pair.client).tcp_bytes_received;

		shell(text("rdma link delete %s", device(1)));
		AWAIT(upgrade_of(pair.client).tcp_bytes_received > on_tcp + 100 * KIB);
		CHECK_EQ(upgrade_of(pair.client).state, IBS_UPGRADE_TCP);
		add_device(1, LINK2);
		await_lane(pair);
		await_traffic(&ends[0]);
	}
	finish_both(ends);
	CHECK_RANGE(upgrade_of(pair.server).upgrades, 3, 9);
	close_pair(pair);
	remove_second_link();
}

DETOUR_TEST(a_closed_socket_delivers_on_tcp_what_its_lane_could_not)
{
	struct pair pair;
	size_t queued;

	add_second_link();
	pair = confined_pair();
	/* The peer's copies of this must not reset the closed end. */
	send_text(pair.server, "request");
	recv_text(pair.client, "request");
	queued = send_until_full(pair.client);
	MUST(close(pair.client));
	shell(text("rdma link delete %s", device(1)));

	recv_pattern(pair.server, queued, 0);
	recv_eof(pair.server);
	CHECK_RANGE(upgrade_of(pair.server).tcp_bytes_received, 1, queued + 9);
	MUST(close(pair.server));
	await_no_connections();
	shell("ip link delete " LINK2);
}

DETOUR_TEST(and_what_may_wait_no_longer_on_its_lane)
{
	struct pair pair = new_pair();
	size_t queued;

	check_talks(pair);
	queued = send_until_full(pair.client);
	write_file(CLOSE_SECONDS, "1");
	MUST(close(pair.client));
	AWAIT(upgrade_of(pair.server).state != IBS_UPGRADE_RDMA);
	write_file(CLOSE_SECONDS, "900");

	recv_pattern(pair.server, queued, 0);
	recv_eof(pair.server);
}

DETOUR_TEST(a_half_closed_connection_keeps_its_lane)
{
	struct pair pair = new_pair();

	send_text(pair.client, "request");
	MUST(shutdown(pair.client, SHUT_WR));
	recv_text(pair.server, "request");
	recv_eof(pair.server);
	send_pattern(pair.server, 50 * KIB, 0);
	MUST(close(pair.server));
	recv_pattern(pair.client, 50 * KIB, 0);
	recv_eof(pair.client);
	CHECK_EQ(upgrade_of(pair.client).tcp_bytes_received, 0);
	CHECK_EQ(upgrade_of(pair.client).tcp_bytes_sent, 0);
}

DETOUR_TEST(a_peer_that_has_not_asked_sees_plain_tcp_and_is_seldom_asked)
{
	uint64_t stayed = counter_for(IBS_A_COUNTERS_STAYED, IBS_REASON_NOT_ASKED);
	/* This holds the door open, so that the refusal is about the one port. */
	struct pair pairs[12] = { new_pair() };
	uint64_t accepted = counter(IBS_A_COUNTERS_ACCEPTED);
	int listener;

	transport = TCP;
	listener = listen_at(HOST, 0);
	for (size_t i = 1; i < ARRAY_SIZE(pairs); i++) {
		transport = UPGRADED;
		pairs[i].client = new_socket(AF_INET);
		transport = TCP;
		pairs[i] = pair_from(listener, pairs[i].client, HOST);
		check_talks(pairs[i]);
		AWAIT(upgrade_of(pairs[i].client).reason == IBS_REASON_NOT_ASKED ||
		      (on_iwarp() && upgrade_of(pairs[i].client).reason == IBS_REASON_REFUSED));
		check_talks(pairs[i]);
		CHECK_EQ(upgrade_of(pairs[i].client).tcp_bytes_sent, 8);
		CHECK_EQ(get_ioctl(pairs[i].server, FIONREAD), 0);
	}
	CHECK(counter_for(IBS_A_COUNTERS_STAYED, IBS_REASON_NOT_ASKED) > stayed || on_iwarp());
	CHECK_EQ(counter(IBS_A_COUNTERS_ACCEPTED), accepted);
	/* Its other ports are still asked. */
	transport = UPGRADED;
	check_talks(new_pair());
}

DETOUR_TEST(a_client_that_has_not_asked_sees_plain_tcp)
{
	int listener = listen_at(HOST, 0);
	struct pair pair;

	transport = TCP;
	pair = pair_from(listener, new_socket(AF_INET), HOST);
	check_talks(pair);
	CHECK_EQ(upgrade_of(pair.server).reason, IBS_REASON_NOT_ASKED);
	CHECK_EQ(upgrade_of(pair.server).tcp_bytes_sent, 4);
	CHECK_FAILS(try_option(pair.client, SOL_IBS, IBS_UPGRADE_AFTER, 0), ENOPROTOOPT);
	CHECK_FAILS(setsockopt(pair.client, SOL_TCP, TCP_ULP, "ibs", 3), EISCONN);
	CHECK_FAILS(setsockopt(pair.server, SOL_TCP, TCP_ULP, "ibs", 3), EEXIST);
	CHECK_FAILS(setsockopt(pair.server, SOL_TCP, TCP_ULP, "nothing", 7), ENOENT);
	CHECK_FAILS(try_option(pair.server, SOL_IBS, IBS_UPGRADE_AFTER, -2), EINVAL);
	check_talks(pair);
}

DETOUR_TEST(at_a_limit_it_stays_on_tcp_until_there_is_room)
{
	struct pair first, second;
	uint64_t limit;
	pid_t child;

	OK(ibs_get_limit(IBS_A_LIMITS_CONNECTIONS, &limit));
	OK(ibs_set_limit(IBS_A_LIMITS_CONNECTIONS, 2, NULL));
	child = fork_child();
	if (!child) {
		become_user(NOBODY, 0);
		first = new_pair();
		second = pair_asking_after(HOST, 0);
		await_reason(second.client, IBS_REASON_USER_LIMIT);
		check_talks(second);

		close_pair(first);
		AWAIT((check_talks(second), upgrade_of(second.client).rdma_bytes_sent));
		_exit(0);
	}
	reap(child);
	OK(ibs_set_limit(IBS_A_LIMITS_CONNECTIONS, limit, NULL));
}

static void *close_soon(void *fd)
{
	MUST(close(*(int *)fd));
	return NULL;
}

DETOUR_TEST(a_socket_may_go_at_any_step_of_its_request)
{
	for (int i = 0; i < volume(200); i++) {
		struct pair pair = pair_asking_after(HOST, 0);
		pthread_t closer;

		for (int talks = 0; talks < i % 20; talks++)
			check_talks(pair);
		closer = start_thread(close_soon, &pair.server);
		if (i % 3)
			MUST(connect(pair.client, &(struct sockaddr) { AF_UNSPEC, {} }, 16));
		MUST(close(pair.client));
		join_thread(closer);
	}
	await_no_connections();
}

TEST_HARNESS_MAIN
