// SPDX-License-Identifier: GPL-2.0
#include "suite.h"

STRAIN_TEST(one_recv_drains_many_writes)
{
	static const int sizes[] = { 1, 700, 3, 5000, 64, 256, 257, 20000, 9 };
	struct pair pair = new_pair();
	static char data[64 * KIB];
	int total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); total += sizes[i++])
		send_pattern(pair.client, sizes[i], total);
	AWAIT(get_ioctl(pair.server, FIONREAD) == total);

	CHECK_EQ(recv(pair.server, data, sizeof(data), 0), total);
	check_pattern(data, total, 0);
	CHECK_FAILS(recv(pair.server, data, 1, MSG_DONTWAIT), EAGAIN);
}

STREAM_TEST(fionread_is_exact)
{
	struct pair pair = new_pair();

	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 0);
	send_pattern(pair.client, 3000, 0);
	MUST(shutdown(pair.client, SHUT_WR));
	await_events(pair.server, POLLRDHUP);
	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 3000);
	recv_pattern(pair.server, 1001, 0);
	CHECK_EQ(get_ioctl(pair.server, FIONREAD), 1999);
	CHECK_EQ(get_ioctl(pair.server, SIOCATMARK), 0);
	CHECK_FAILS(ioctl(pair.server, FIONREAD, NULL), EFAULT);
}

STRAIN_TEST(peek_consumes_nothing)
{
	struct pair pair = new_pair();
	char data[9000];

	send_pattern(pair.client, 10, 0);
	send_pattern(pair.client, sizeof(data) - 10, 10);
	for (int i = 0; i < 2; i++) {
		memset(data, 0, sizeof(data));
		CHECK_EQ(recv(pair.server, data, sizeof(data), MSG_PEEK | MSG_WAITALL),
			 sizeof(data));
		check_pattern(data, sizeof(data), 0);
	}
	recv_pattern(pair.server, sizeof(data), 0);
}

STRAIN_TEST(waitall_outlasts_the_window)
{
	struct pair pair = new_pair();
	size_t len = 3 * MIB;
	char *data = malloc(len);
	pid_t child = fork_child();

	if (!child) {
		send_pattern(pair.client, len, 0);
		_exit(0);
	}
	CHECK_EQ(recv(pair.server, data, len, MSG_WAITALL), len);
	check_pattern(data, len, 0);
	reap(child);
}

STREAM_TEST(waitall_is_cut_short_by_eof)
{
	struct pair pair = new_pair();
	char data[100];

	send_text(pair.client, "short");
	MUST(close(pair.client));
	CHECK_EQ(recv(pair.server, data, sizeof(data), MSG_WAITALL), 5);
}

STREAM_TEST(trunc_discards)
{
	struct pair pair = new_pair();

	send_pattern(pair.client, 5000, 0);
	CHECK_EQ(recv(pair.server, NULL, 4000, MSG_TRUNC | MSG_WAITALL), 4000);
	recv_pattern(pair.server, 1000, 4000);
}

STREAM_TEST(readv_scatters_and_gives_no_address)
{
	struct pair pair = new_pair();
	char first[3], second[4000], name[64];
	struct iovec iov[] = { { first, sizeof(first) }, { NULL, 0 }, { second, sizeof(second) } };
	struct msghdr msg = { name, sizeof(name), iov, ARRAY_SIZE(iov), NULL, 0, 0 };

	send_pattern(pair.client, 4003, 0);
	CHECK_EQ(recvmsg(pair.server, &msg, MSG_WAITALL), 4003);
	CHECK_EQ(msg.msg_namelen, 0);
	CHECK_EQ(msg.msg_flags, 0);
	check_pattern(first, sizeof(first), 0);
	check_pattern(second, sizeof(second), 3);
}

STREAM_TEST(empty_reads)
{
	struct pair pair = new_pair();
	char byte;

	CHECK_EQ(read(pair.server, &byte, 0), 0);
	CHECK_FAILS(recv(pair.server, &byte, 0, MSG_DONTWAIT), EAGAIN);
	send_text(pair.client, "x");
	CHECK_EQ(recv(pair.server, &byte, 0, 0), 0);
	recv_text(pair.server, "x");
}

STREAM_TEST(low_water_mark)
{
	struct pair pair = new_pair();
	int mark = 300 * KIB;

	set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, mark);
	send_pattern(pair.client, 100, 0);
	AWAIT(get_ioctl(pair.server, FIONREAD) == 100);
	CHECK_EQ(events_within(pair.server, POLLIN, 0), 0);

	if (!fork_child()) {
		send_pattern(pair.client, mark - 100, 100);
		_exit(0);
	}
	CHECK_EQ(await_events(pair.server, POLLIN), POLLIN);
	set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, 1);
	recv_pattern(pair.server, mark, 0);
}

STREAM_TEST(a_bad_buffer_loses_nothing)
{
	struct pair pair = new_pair();

	send_pattern(pair.client, 200, 0);
	AWAIT(get_ioctl(pair.server, FIONREAD) == 200);
	CHECK_FAILS(recv(pair.server, unmapped_after(0), 200, 0), EFAULT);
	CHECK_FAILS(recv(pair.server, unmapped_after(50), 200, 0), EFAULT);
	recv_pattern(pair.server, 200, 0);
}

STREAM_TEST(there_is_no_urgent_data_or_error_queue)
{
	struct pair pair = new_pair();
	char byte;

	CHECK_FAILS(recv(pair.server, &byte, 1, MSG_OOB), EINVAL);
	CHECK_FAILS(recv(pair.server, &byte, 1, MSG_ERRQUEUE), EAGAIN);
}

STREAM_TEST(without_a_connection)
{
	int fd = new_socket(AF_INET), listener = listen_at(HOST, 0), len;
	char byte;

	CHECK_FAILS(recv(fd, &byte, 1, 0), ENOTCONN);
	CHECK_FAILS(recv(listener, &byte, 1, 0), ENOTCONN);
	CHECK_EQ(get_ioctl(fd, FIONREAD), 0);
	CHECK_FAILS(ioctl(listener, FIONREAD, &len), EINVAL);
}

STREAM_TEST(busy_polling_reads_and_still_times_out)
{
	struct pair pair = new_pair();
	pid_t child;
	char byte;

	set_option(pair.server, SOL_SOCKET, SO_BUSY_POLL, 2000);
	child = fork_child();
	for (int i = 0; i < volume(200); i++) {
		int fd = child ? pair.server : pair.client;

		if (!child)
			send_pattern(fd, 64, i);
		recv_pattern(fd, 64, i);
		if (child)
			send_pattern(fd, 64, i);
	}
	if (!child)
		_exit(0);
	reap(child);
	set_timeout(pair.server, SO_RCVTIMEO, QUIET_MS);
	CHECK_FAILS(recv(pair.server, &byte, 1, 0), EAGAIN);
}

STREAM_TEST(stalled_readers_hurt_nobody)
{
	struct pair stalled[4], live = new_pair();
	size_t queued[ARRAY_SIZE(stalled)];

	for (size_t i = 0; i < ARRAY_SIZE(stalled); i++) {
		stalled[i] = new_pair();
		queued[i] = send_until_full(stalled[i].client);
	}
	for (int i = 0; i < volume(100); i++)
		check_talks(live);

	/* Not even the other direction of their own connection. */
	send_text(stalled[0].server, "back");
	recv_text(stalled[0].client, "back");
	recv_pattern(stalled[0].server, queued[0], 0);
}

TEST_HARNESS_MAIN
