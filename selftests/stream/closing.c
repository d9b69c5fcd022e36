// SPDX-License-Identifier: GPL-2.0
#include "suite.h"

#define ALL_EVENTS	(POLLIN | POLLOUT | POLLRDHUP)

static void check_reset(int fd)
{
	char byte;

	CHECK_EQ(await_events(fd, 0), POLLERR | POLLHUP);
	CHECK_FAILS(recv(fd, &byte, 1, 0), ECONNRESET);
	recv_eof(fd);
	CHECK_EQ(events_within(fd, ALL_EVENTS, 0), ALL_EVENTS | POLLHUP);
	CHECK_FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_FAILS(shutdown(fd, SHUT_WR), ENOTCONN);
}

STRAIN_TEST(half_close)
{
	struct pair pair = new_pair();

	send_text(pair.client, "question");
	MUST(shutdown(pair.client, SHUT_WR));
	MUST(shutdown(pair.client, SHUT_WR));
	CHECK_FAILS(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_FAILS(send(pair.client, "", 0, MSG_NOSIGNAL), EPIPE);
	recv_text(pair.server, "question");
	recv_eof(pair.server);
	CHECK_EQ(events_within(pair.server, ALL_EVENTS, 0), ALL_EVENTS);

	send_pattern(pair.server, 50 * KIB, 0);
	recv_pattern(pair.client, 50 * KIB, 0);
	MUST(shutdown(pair.server, SHUT_WR));
	recv_eof(pair.client);
	CHECK_EQ(events_within(pair.client, ALL_EVENTS, 0), ALL_EVENTS | POLLHUP);
	MUST(close(pair.client));
	CHECK_EQ(events_within(pair.server, 0, QUIET_MS), POLLHUP);
}

STREAM_TEST(shutting_the_read_side)
{
	struct pair pair = new_pair();

	send_text(pair.client, "early");
	await_events(pair.server, POLLIN);
	MUST(shutdown(pair.server, SHUT_RD));
	recv_text(pair.server, "early");
	recv_eof(pair.server);
	send_text(pair.server, "still");
	recv_text(pair.client, "still");
}

STREAM_TEST(data_after_a_full_shutdown_resets)
{
	struct pair pair = new_pair();

	MUST(shutdown(pair.server, SHUT_RDWR));
	recv_eof(pair.client);
	send_text(pair.client, "x");
	CHECK_EQ(await_events(pair.client, 0), POLLERR | POLLHUP);
	CHECK_FAILS(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
}

STREAM_TEST(bad_shutdowns)
{
	struct pair pair = new_pair();

	CHECK_FAILS(shutdown(pair.client, 3), EINVAL);
	CHECK_FAILS(shutdown(pair.client, -1), EINVAL);
	CHECK_FAILS(shutdown(new_socket(AF_INET), SHUT_RDWR), ENOTCONN);
	check_talks(pair);
}

STRAIN_TEST(queued_data_outlives_close)
{
	struct pair pair = new_pair();
	size_t queued = send_until_full(pair.client);

	MUST(close(pair.client));
	recv_pattern(pair.server, queued, 0);
	recv_eof(pair.server);
}

STRAIN_TEST(queued_data_outlives_exit)
{
	int listener = listen_at(HOST, 0), fd;
	pid_t child = fork_child();

	if (!child) {
		fd = connect_at(HOST, port_of(listener));
		set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, MIB);
		send_pattern(fd, 600 * KIB, 0);
		_exit(0);
	}
	reap(child);
	fd = accept_from(listener);
	recv_pattern(fd, 600 * KIB, 0);
	recv_eof(fd);
}

STREAM_TEST(a_killed_peer_gives_eof)
{
	struct pair pair = new_pair();
	pid_t child = fork_child();

	if (!child)
		recv_text(pair.client, "never");
	MUST(close(pair.client));
	await_sleep(child);
	MUST(kill(child, SIGKILL));
	recv_eof(pair.server);
}

STRAIN_TEST(closing_with_unread_data_resets)
{
	struct pair pair = new_pair();

	send_text(pair.client, "unread");
	await_events(pair.server, POLLIN);
	MUST(close(pair.server));
	check_reset(pair.client);
}

STREAM_TEST(an_answer_sent_before_a_reset_arrives)
{
	struct pair pair = new_pair();

	send_text(pair.client, "too long a request");
	await_events(pair.server, POLLIN);
	send_text(pair.server, "413");
	MUST(close(pair.server));
	await_events(pair.client, 0);
	recv_text(pair.client, "413");
	check_reset(pair.client);
}

STRAIN_TEST(linger_zero_resets)
{
	struct pair pair = new_pair();

	set_linger(pair.server, 0);
	MUST(close(pair.server));
	check_reset(pair.client);
}

STRAIN_TEST(a_reset_passes_a_full_window)
{
	struct pair pair = new_pair();

	send_until_full(pair.server);
	set_linger(pair.server, 0);
	MUST(close(pair.server));
	CHECK_EQ(await_events(pair.client, 0), POLLERR | POLLHUP);
	CHECK_EQ(get_option(pair.client, SOL_SOCKET, SO_ERROR), ECONNRESET);
}

STREAM_TEST(undelivered_data_stays_counted_after_a_reset)
{
	struct pair pair = new_pair();
	size_t queued = send_until_full(pair.client);

	MUST(close(pair.server));
	await_events(pair.client, 0);
	CHECK_RANGE(get_ioctl(pair.client, SIOCOUTQ), 1, queued);
}

STREAM_TEST(a_reset_wakes_a_blocked_writer)
{
	struct pair pair = new_pair();
	pid_t child;

	child = fork_child();
	if (!child) {
		MUST(close(pair.server));
		CHECK_RANGE(send(pair.client, calloc(32, MIB), 32 * MIB, 0), 1, 32 * MIB - 1);
		CHECK_FAILS(send(pair.client, "x", 1, 0), ECONNRESET);
		_exit(0);
	}
	await_events(pair.server, POLLIN);
	await_sleep(child);
	MUST(close(pair.server));
	reap(child);
}

STREAM_TEST(linger_waits_for_delivery_or_its_time)
{
	struct pair pair = new_pair();
	size_t queued = send_until_full(pair.client);
	long start = now_ms();

	set_linger(pair.client, 1);
	MUST(close(pair.client));
	CHECK_RANGE(now_ms() - start, 900, PATIENCE_MS);
	recv_pattern(pair.server, queued, 0);
	recv_eof(pair.server);

	pair = new_pair();
	set_linger(pair.client, 3600);
	send_text(pair.client, "all");
	MUST(close(pair.client));
	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 3);
}

static int sigpipes;

static void count_sigpipe(int signal)
{
	sigpipes++;
}

STREAM_TEST(writing_to_a_closed_peer)
{
	struct pair pair = new_pair();

	signal(SIGPIPE, count_sigpipe);
	MUST(close(pair.server));
	recv_eof(pair.client);
	CHECK_EQ(events_within(pair.client, ALL_EVENTS, 0), ALL_EVENTS);
	peer_name(pair.client);

	/* The first write draws the reset. */
	send_text(pair.client, "x");
	CHECK_EQ(await_events(pair.client, 0), POLLERR | POLLHUP);
	recv_eof(pair.client);
	CHECK_FAILS(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_EQ(sigpipes, 0);
	CHECK_FAILS(write(pair.client, "x", 1), EPIPE);
	CHECK_EQ(sigpipes, 1);
}

STREAM_TEST(a_write_that_crosses_the_close)
{
	for (int i = 0; i < 10; i++) {
		struct pair pair = new_pair();

		MUST(close(pair.server));
		send_text(pair.client, "x");
		CHECK_EQ(await_events(pair.client, 0), POLLERR | POLLHUP);
		CHECK_FAILS(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
		MUST(close(pair.client));
	}
}

STREAM_TEST(closing_a_listener_resets_what_it_queued)
{
	int listener = listen_at(HOST, 0), fd = connect_at(HOST, port_of(listener));

	await_events(listener, POLLIN);
	MUST(close(listener));
	check_reset(fd);
}

TEST_HARNESS_MAIN
