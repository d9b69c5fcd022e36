// SPDX-License-Identifier: GPL-2.0
#include "suite.h"

static int handled[2];

static void note_signal(int signal)
{
	CHECK_EQ(write(handled[1], "!", 1), 1);
}

static void catch_sigusr1(int flags)
{
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = flags };

	MUST(pipe(handled));
	MUST(sigaction(SIGUSR1, &action, NULL));
}

static void interrupt(pid_t child)
{
	char byte;

	await_sleep(child);
	MUST(kill(child, SIGUSR1));
	CHECK_EQ(read(handled[0], &byte, 1), 1);
}

STREAM_TEST(shutdown_wakes_accept)
{
	int listener = listen_at(HOST, 0), port = port_of(listener);
	pid_t children[2];

	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = fork_child();
		if (!children[i]) {
			CHECK_FAILS(accept(listener, NULL, NULL), EINVAL);
			_exit(0);
		}
		await_sleep(children[i]);
	}
	MUST(shutdown(listener, SHUT_WR));
	CHECK_EQ(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
	MUST(shutdown(listener, SHUT_RD));
	reap(children[0]);
	reap(children[1]);
	CHECK_FAILS(try_connect(new_socket(AF_INET), HOST, port), ECONNREFUSED);

	MUST(listen(listener, 1));
	check_talks(pair_from(listener, new_socket(AF_INET), HOST));
}

STREAM_TEST(shutdown_wakes_a_reader_and_a_writer)
{
	struct pair pair = new_pair();
	pid_t reader, writer;

	reader = fork_child();
	if (!reader) {
		recv_eof(pair.client);
		_exit(0);
	}
	writer = fork_child();
	if (!writer) {
		CHECK_RANGE(send(pair.client, calloc(32, MIB), 32 * MIB, 0), 1, 32 * MIB - 1);
		_exit(0);
	}
	await_events(pair.server, POLLIN);
	await_sleep(reader);
	await_sleep(writer);
	MUST(shutdown(pair.client, SHUT_RDWR));
	reap(reader);
	reap(writer);
}

STREAM_TEST(receive_timeout)
{
	int listener = listen_at(HOST, 0);
	struct pair pair = new_pair();
	long start = now_ms();
	char data[10];

	set_timeout(listener, SO_RCVTIMEO, 200);
	set_timeout(pair.server, SO_RCVTIMEO, 200);
	CHECK_FAILS(accept(listener, NULL, NULL), EAGAIN);
	CHECK_FAILS(recv(pair.server, data, sizeof(data), 0), EAGAIN);
	CHECK_RANGE(now_ms() - start, 380, PATIENCE_MS);

	send_text(pair.client, "part");
	await_events(pair.server, POLLIN);
	CHECK_EQ(recv(pair.server, data, sizeof(data), MSG_WAITALL), 4);
}

STREAM_TEST(send_timeout)
{
	struct pair pair = new_pair();
	char *data = calloc(32, MIB);
	long start, sent;

	set_timeout(pair.client, SO_SNDTIMEO, 200);
	CHECK_RANGE(send(pair.client, data, 32 * MIB, 0), 1, 32 * MIB - 1);
	do {
		start = now_ms();
		sent = send(pair.client, data, MIB, 0);
	} while (sent > 0);
	CHECK_FAILS(sent, EAGAIN);
	CHECK_RANGE(now_ms() - start, 190, PATIENCE_MS);
}

STREAM_TEST(a_signal_interrupts)
{
	int listener = listen_at(HOST, 0);
	struct pair pair = new_pair();
	pid_t child;
	char byte;

	catch_sigusr1(0);
	child = fork_child();
	if (!child) {
		CHECK_FAILS(recv(pair.server, &byte, 1, 0), EINTR);
		CHECK_FAILS(accept(listener, NULL, NULL), EINTR);
		CHECK_RANGE(send(pair.client, calloc(32, MIB), 32 * MIB, 0), 1, 32 * MIB - 1);
		_exit(0);
	}
	for (int i = 0; i < 3; i++)
		interrupt(child);
	reap(child);
}

STREAM_TEST(a_signal_restarts_unless_there_is_a_timeout)
{
	int listener = listen_at(HOST, 0);
	struct pair pair = new_pair();
	pid_t child;
	char byte;

	catch_sigusr1(SA_RESTART);
	set_timeout(pair.client, SO_RCVTIMEO, PATIENCE_MS);
	child = fork_child();
	if (!child) {
		CHECK_FAILS(recv(pair.client, &byte, 1, 0), EINTR);
		recv_text(pair.server, "x");
		send_text(pair.server, "y");
		accept_from(listener);
		_exit(0);
	}
	interrupt(child);
	interrupt(child);
	send_text(pair.client, "x");
	recv_text(pair.client, "y");
	interrupt(child);
	connect_at(HOST, port_of(listener));
	reap(child);
}

STREAM_TEST(an_interrupted_connect_goes_on)
{
	int listener = listen_at(HOST, 0), fd = new_socket(AF_INET);
	pid_t child;

	MUST(listen(listener, 0));
	connect_at(HOST, port_of(listener));
	await_events(listener, POLLIN);

	catch_sigusr1(0);
	child = fork_child();
	if (!child) {
		CHECK_FAILS(try_connect(fd, HOST, port_of(listener)), EINTR);
		_exit(0);
	}
	interrupt(child);
	reap(child);
	accept_from(listener);
	check_talks((struct pair) { fd, accept_from(listener) });
}

STREAM_TEST(a_blocked_reader_blocks_no_other_call)
{
	struct pair pair = new_pair();
	pid_t child = fork_child();
	char byte;

	if (!child) {
		recv_text(pair.server, "x");
		_exit(0);
	}
	await_sleep(child);
	CHECK_FAILS(recv(pair.server, &byte, 1, MSG_DONTWAIT), EAGAIN);
	set_option(pair.server, IPPROTO_TCP, TCP_NODELAY, 1);
	send_text(pair.server, "y");
	recv_text(pair.client, "y");
	send_text(pair.client, "x");
	reap(child);
}

TEST_HARNESS_MAIN
