// SPDX-License-Identifier: GPL-2.0
#include "suite.h"

/* A port that is ours, so that nobody listens on it. */
static int closed_port(void)
{
	int fd = new_socket(AF_INET);

	MUST(try_bind(fd, HOST, 0));
	return port_of(fd);
}

static int start_connect(int port)
{
	int fd = new_socket(AF_INET);

	set_nonblocking(fd);
	CHECK_FAILS(try_connect(fd, HOST, port), EINPROGRESS);
	return fd;
}

/* A listener with no room, so that a connect to it stays in progress. */
static int full_listener(void)
{
	int listener = listen_at(HOST, 0);

	MUST(listen(listener, 0));
	connect_at(HOST, port_of(listener));
	await_events(listener, POLLIN);
	return listener;
}

STREAM_TEST(refused_and_then_tried_again)
{
	int fd = new_socket(AF_INET);
	long start = now_ms();

	CHECK_FAILS(try_connect(fd, HOST, closed_port()), ECONNREFUSED);
	CHECK_FAILS(try_connect(fd, HOST, 9), ECONNREFUSED);
	CHECK_FAILS(try_connect(fd, "127.0.0.1", 9), ECONNREFUSED);
	CHECK_RANGE(now_ms() - start, 0, 10000);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
	check_talks(pair_from(listen_at(HOST, 0), fd, HOST));
}

STREAM_TEST(nonblocking)
{
	int listener = listen_at(HOST, 0), port = port_of(listener), fd = start_connect(port);

	CHECK(same_address(local_name(fd), address(HOST, CHECK_RANGE(port_of(fd), 1024, 65535))));
	CHECK_EQ(await_events(fd, POLLIN | POLLOUT), POLLOUT);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
	MUST(try_connect(fd, HOST, port));
	CHECK_FAILS(try_connect(fd, HOST, port), EISCONN);
	send_text(fd, "hello");
	recv_text(accept_from(listener), "hello");
}

STREAM_TEST(nonblocking_and_refused)
{
	int fd = start_connect(closed_port());

	CHECK_EQ(await_events(fd, POLLIN | POLLOUT), POLLIN | POLLOUT | POLLERR | POLLHUP);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
	CHECK_EQ(events_within(fd, POLLOUT, 0), POLLOUT | POLLHUP);
	CHECK_FAILS(try_connect(fd, HOST, 9), ECONNABORTED);
}

STREAM_TEST(a_refusal_reaches_whichever_call_is_next)
{
	int port = closed_port(), fds[3];
	char byte;

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		fds[i] = start_connect(port);
		await_events(fds[i], POLLOUT);
	}
	CHECK_FAILS(try_connect(fds[0], HOST, port), ECONNREFUSED);
	CHECK_FAILS(recv(fds[1], &byte, 1, 0), ECONNREFUSED);
	CHECK_FAILS(send(fds[2], "x", 1, 0), ECONNREFUSED);
}

STRAIN_TEST(connect_send_and_close_before_accept)
{
	int listener = listen_at(HOST, 0), fd = connect_at(HOST, port_of(listener));
	struct address name = local_name(fd);

	send_pattern(fd, 30 * KIB, 0);
	set_linger(fd, 3600);
	MUST(close(fd));

	fd = accept_from(listener);
	CHECK(same_address(peer_name(fd), name));
	recv_pattern(fd, 30 * KIB, 0);
	recv_eof(fd);
}

STREAM_TEST(the_server_may_speak_first)
{
	struct pair pair = new_pair();

	send_text(pair.server, "220 ready");
	recv_text(pair.client, "220 ready");
}

STREAM_TEST(a_full_backlog_delays_and_does_not_refuse)
{
	int listener = full_listener(), fd = start_connect(port_of(listener));
	struct address name = { .len = sizeof(name.in) };
	char byte;

	CHECK_EQ(events_within(fd, POLLIN | POLLOUT, 3 * QUIET_MS), 0);
	CHECK_FAILS(try_connect(fd, HOST, port_of(listener)), EALREADY);
	CHECK_FAILS(send(fd, "x", 1, 0), EAGAIN);
	CHECK_FAILS(recv(fd, &byte, 1, 0), EAGAIN);
	CHECK_FAILS(getpeername(fd, &name.sa, &name.len), ENOTCONN);
	name = local_name(fd);

	accept_from(listener);
	CHECK_EQ(await_events(fd, POLLOUT), POLLOUT);
	CHECK(same_address(local_name(fd), name));
	CHECK(same_address(peer_name(accept_from(listener)), name));
}

STREAM_TEST(a_crowd_gets_through_a_short_backlog)
{
	int listener = listen_at(HOST, 0), fds[12];

	MUST(listen(listener, 4));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		fds[i] = start_connect(port_of(listener));
		MUST(fcntl(fds[i], F_SETFL, 0));
	}
	if (!fork_child()) {
		for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
			send_text(fds[i], "hello");
		pause();
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		send_text(accept_from(listener), "in");
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		recv_text(fds[i], "in");
}

STREAM_TEST(timeouts_while_connecting)
{
	int port = port_of(full_listener()), fd = new_socket(AF_INET);

	set_timeout(fd, SO_SNDTIMEO, QUIET_MS);
	CHECK_FAILS(try_connect(fd, HOST, port), EINPROGRESS);
	CHECK_FAILS(try_connect(fd, HOST, port), EALREADY);

	fd = new_socket(AF_INET);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 500);
	CHECK_FAILS(try_connect(fd, HOST, port), ETIMEDOUT);
}

STREAM_TEST(shutdown_ends_a_blocked_connect)
{
	int port = port_of(full_listener()), fd = new_socket(AF_INET);
	pid_t child = fork_child();

	if (!child) {
		CHECK_EQ(try_connect(fd, HOST, port), -1);
		_exit(0);
	}
	AWAIT(tcp_info_of(fd).tcpi_state == TCP_SYN_SENT);
	await_sleep(child);
	MUST(shutdown(fd, SHUT_RDWR));
	reap(child);
}

STRAIN_TEST(shut_down_before_connecting)
{
	int listener = listen_at(HOST, 0), fd = new_socket(AF_INET);

	CHECK_FAILS(shutdown(fd, SHUT_RDWR), ENOTCONN);
	MUST(try_connect(fd, HOST, port_of(listener)));
	CHECK_FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
	recv_eof(fd);
}

STREAM_TEST(closing_in_mid_handshake)
{
	int listener = listen_at(HOST, 0), other = listen_at(HOST, 0);

	for (int i = 0; i < 30; i++) {
		int fd = start_connect(port_of(listener));

		usleep(i * i * 20);
		MUST(close(fd));
	}
	MUST(close(listener));
	check_talks(pair_from(other, new_socket(AF_INET), HOST));
}

STREAM_TEST(af_unspec_disconnects)
{
	struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	struct pair pair = new_pair();
	char byte;

	check_talks(pair);
	MUST(connect(pair.client, &nowhere, sizeof(nowhere)));
	CHECK_FAILS(recv(pair.server, &byte, 1, 0), ECONNRESET);
	check_talks(pair_from(listen_at(HOST, 0), pair.client, HOST));
}

STREAM_TEST(bad_addresses)
{
	struct address addr = address(HOST, 9);
	int fd = new_socket(AF_INET);

	CHECK_FAILS(connect(fd, &addr.sa, 1), EINVAL);
	CHECK_FAILS(connect(fd, &addr.sa, addr.len - 1), EINVAL);
	CHECK_FAILS(connect(fd, unmapped_after(0), addr.len), EFAULT);
	CHECK_FAILS(try_connect(fd, HOST6, 9), EAFNOSUPPORT);
	CHECK_FAILS(try_connect(fd, UNROUTED, 9), ENETUNREACH);
	CHECK_FAILS(try_connect(fd, "192.0.2.255", 9), ENETUNREACH);
	CHECK_FAILS(try_connect(fd, HOST, 0), ECONNREFUSED);
	CHECK_FAILS(try_connect(new_socket(AF_INET6), HOST, 9), EINVAL);
	CHECK_FAILS(try_connect(new_socket(AF_INET6), "fe80::1", 9), EINVAL);
	CHECK_FAILS(try_connect(new_socket(AF_INET6), "2001:db8:1::1", 9), ENETUNREACH);
	check_talks(pair_from(listen_at(HOST, 0), fd, HOST));
}

STREAM_TEST(calls_in_the_wrong_state)
{
	int listener = listen_at(HOST, 0), fd = new_socket(AF_INET);
	struct pair pair = new_pair();

	CHECK_FAILS(accept(fd, NULL, NULL), EINVAL);
	CHECK_FAILS(accept(pair.client, NULL, NULL), EINVAL);
	CHECK_FAILS(listen(pair.client, 1), EINVAL);
	CHECK_FAILS(try_bind(pair.client, HOST, 0), EINVAL);
	CHECK_FAILS(try_connect(listener, HOST, 9), EISCONN);
	CHECK_FAILS(try_connect(pair.server, HOST, 9), EISCONN);
	CHECK(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, pair.client, 0) == MAP_FAILED);
	CHECK_FAILS(ioctl(pair.client, TIOCGWINSZ, &(struct winsize) {}), ENOTTY);
	check_talks(pair);
}

STREAM_TEST(accept4_and_the_peer_address)
{
	int listener = listen_at(HOST, 0), client, fd;
	struct address name = { .len = sizeof(name.in6) };

	set_nonblocking(listener);
	CHECK_FAILS(accept(listener, NULL, NULL), EAGAIN);
	client = connect_at(HOST, port_of(listener));
	CHECK_EQ(await_events(listener, POLLIN | POLLOUT), POLLIN);

	fd = MUST(accept4(listener, &name.sa, &name.len, SOCK_CLOEXEC));
	CHECK(same_address(name, local_name(client)));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK(!(fcntl(fd, F_GETFL) & O_NONBLOCK));
	CHECK_EQ(events_within(listener, POLLIN, 0), 0);
}

TEST_HARNESS_MAIN
