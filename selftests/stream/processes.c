// SPDX-License-Identifier: GPL-2.0
#include "suite.h"

STREAM_TEST(the_parent_closes_its_copy)
{
	struct pair pair = new_pair();
	pid_t child = fork_child();

	if (!child) {
		recv_text(pair.server, "ping");
		send_text(pair.server, "pong");
		_exit(0);
	}
	MUST(close(pair.server));
	CHECK_EQ(events_within(pair.client, POLLIN | POLLRDHUP, QUIET_MS), 0);
	send_text(pair.client, "ping");
	recv_text(pair.client, "pong");
	recv_eof(pair.client);
	reap(child);
}

STREAM_TEST(a_passed_descriptor)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	char byte = 0;
	struct iovec iov = { &byte, 1 };
	struct msghdr msg = { NULL, 0, &iov, 1, &control, sizeof(control), 0 };
	int listener = listen_at(HOST, 0), channel[2], fd;
	pid_t child;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	child = fork_child();
	if (!child) {
		fd = connect_at(HOST, port_of(listener));
		send_text(fd, "one");
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		CHECK_EQ(sendmsg(channel[0], &msg, 0), 1);
		_exit(0);
	}
	reap(child);

	CHECK_EQ(recvmsg(channel[1], &msg, 0), 1);
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	send_text(fd, "two");
	recv_text(accept_from(listener), "onetwo");
}

STREAM_TEST(workers_share_a_listener)
{
	int listener = listen_at(HOST, 0);
	pid_t workers[4];

	for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
		workers[i] = fork_child();
		if (!workers[i]) {
			send_text(accept_from(listener), "served");
			_exit(0);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		recv_text(connect_at(HOST, port_of(listener)), "served");
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		reap(workers[i]);
}

STREAM_TEST(no_privilege_is_needed)
{
	become_user(NOBODY, 0);
	check_talks(new_pair());
	check_talks(pair_from(listen_at("127.0.0.1", 0), new_socket(AF_INET), "127.0.0.1"));
}

TEST_HARNESS_MAIN
