// SPDX-License-Identifier: GPL-2.0
/* What only TCP can do works as on TCP, also on a stream that has moved to RDMA. */
#include "control.h"
#include "suite.h"

#include <linux/filter.h>

TRANSPORT_FIXTURE(both)
FIXTURE_VARIANT_ADD(both, tcp) { TCP };
FIXTURE_VARIANT_ADD(both, upgraded) { UPGRADED };
#define BOTH_TEST(name)	TEST_F_TIMEOUT(both, name, TEST_SECONDS)

static struct pair used_pair(void)
{
	struct pair pair = new_pair();

	check_talks(pair);
	CHECK(transport == TCP || upgrade_of(pair.client).rdma_bytes_sent);
	return pair;
}

static void check_left(int fd, enum ibs_reason reason, const char *words)
{
	if (transport == TCP)
		return;
	AWAIT(upgrade_of(fd).state == IBS_UPGRADE_TCP_FOR_GOOD);
	CHECK_EQ(upgrade_of(fd).reason, reason);
	CHECK(strstr(reason_of(fd), words));
}

/* Returns the first control message, which must be of @level and @type. */
static void *receive_control(int fd, int flags, int level, int type)
{
	static union { struct cmsghdr header; char room[256]; } control;
	char data[4];
	struct iovec piece = { data, sizeof(data) };
	struct msghdr msg = { NULL, 0, &piece, 1, &control, sizeof(control), 0 };

	MUST(recvmsg(fd, &msg, flags));
	CHECK(CMSG_FIRSTHDR(&msg) && !CMSG_NXTHDR(&msg, &control.header));
	CHECK(control.header.cmsg_level == level && control.header.cmsg_type == type);
	CHECK(!(msg.msg_flags & MSG_CTRUNC));
	return CMSG_DATA(&control.header);
}

BOTH_TEST(urgent_data_keeps_its_place)
{
	struct pair pair = used_pair();
	char data[16];

	send_text(pair.client, "abc");
	CHECK_EQ(send(pair.client, "12!", 3, MSG_OOB), 3);
	send_text(pair.client, "def");
	CHECK(await_events(pair.server, POLLPRI) & POLLPRI);
	AWAIT(get_ioctl(pair.server, FIONREAD) == 5);
	CHECK_EQ(get_ioctl(pair.server, SIOCATMARK), 0);

	CHECK_EQ(recv(pair.server, data, 1, MSG_OOB), 1);
	CHECK_EQ(data[0], '!');
	CHECK_EQ(recv(pair.server, data, sizeof(data), MSG_PEEK), 5);
	CHECK_EQ(recv(pair.server, data, sizeof(data), 0), 5);
	CHECK(!memcmp(data, "abc12", 5));
	CHECK_EQ(get_ioctl(pair.server, SIOCATMARK), 1);
	recv_text(pair.server, "def");
	check_talks(pair);
	check_left(pair.client, IBS_REASON_NEEDS_TCP, "urgent");
	check_left(pair.server, IBS_REASON_NEEDS_TCP, "urgent");
}

BOTH_TEST(urgent_data_inline_behind_a_full_window)
{
	struct pair pair = used_pair();
	size_t queued = send_until_full(pair.client);
	pid_t child = fork_child();

	if (!child) {
		CHECK_EQ(send(pair.client, "!", 1, MSG_OOB), 1);
		_exit(0);
	}
	set_option(pair.server, SOL_SOCKET, SO_OOBINLINE, 1);
	recv_pattern(pair.server, queued, 0);
	reap(child);
	AWAIT(get_ioctl(pair.server, SIOCATMARK));
	recv_text(pair.server, "!");
}

BOTH_TEST(no_byte_passes_a_new_filter)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog program = { 1, &drop };
	struct pair pair = used_pair();

	MUST(setsockopt(pair.server, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)));
	send_text(pair.client, "dropped");
	/* The module looks at a lane's messages without the program too. */
	CHECK_EQ(events_within(pair.client, POLLIN, 3 * QUIET_MS), 0);
	CHECK_EQ(events_within(pair.server, POLLIN, QUIET_MS), 0);
	check_left(pair.server, IBS_REASON_PROTECTED, "filter");

	set_option(pair.server, SOL_SOCKET, SO_DETACH_FILTER, 0);
	recv_text(pair.server, "dropped");
}

BOTH_TEST(a_minimum_ttl_is_enforced)
{
	struct pair pair = used_pair();

	set_option(pair.server, SOL_IP, IP_MINTTL, 255);
	check_left(pair.server, IBS_REASON_PROTECTED, "TTL");
	send_text(pair.client, "dropped");
	CHECK_EQ(events_within(pair.server, POLLIN, 3 * QUIET_MS), 0);
	set_option(pair.server, SOL_IP, IP_MINTTL, 0);
	recv_text(pair.server, "dropped");
}

BOTH_TEST(tcp_inq_needs_no_return)
{
	struct pair pair = used_pair();

	set_option(pair.server, SOL_TCP, TCP_INQ, 1);
	send_text(pair.client, "0123456789");
	CHECK_EQ(*(int *)receive_control(pair.server, 0, SOL_TCP, TCP_CM_INQ), 6);
	CHECK(transport == TCP || upgrade_of(pair.server).state == IBS_UPGRADE_RDMA);
}

BOTH_TEST(pacing_and_timestamps_are_tcps)
{
	struct pair pair = used_pair();

	set_option(pair.client, SOL_SOCKET, SO_MAX_PACING_RATE, 100 * MIB);
	set_option(pair.server, SOL_SOCKET, SO_TIMESTAMP, 1);
	check_talks(pair);
	check_left(pair.client, IBS_REASON_NEEDS_TCP, "PACING");
	check_left(pair.server, IBS_REASON_NEEDS_TCP, "timestamps");
	await_no_connections();
}

BOTH_TEST(fast_open_sends_with_its_connect)
{
	int listener = listen_at(HOST, 0);
	int first = new_socket(AF_INET), second = new_socket(AF_INET);
	struct address to = local_name(listener);

	write_file("/proc/sys/net/ipv4/tcp_fastopen", "3");
	set_option(listener, SOL_TCP, TCP_FASTOPEN, 8);
	CHECK_EQ(sendto(first, "one", 3, MSG_FASTOPEN, &to.sa, to.len), 3);
	recv_text(accept_from(listener), "one");

	set_option(second, SOL_TCP, TCP_FASTOPEN_CONNECT, 1);
	MUST(connect(second, &to.sa, to.len));
	send_text(second, "two");
	recv_text(accept_from(listener), "two");
	CHECK(tcp_info_of(second).tcpi_options & TCPI_OPT_SYN_DATA);
	check_left(first, IBS_REASON_NEEDS_TCP, "fast open");
	check_left(second, IBS_REASON_NEEDS_TCP, "fast open");
}

BOTH_TEST(loopback_stays)
{
	struct pair pair = pair_from(listen_at("::", 0), new_socket(AF_INET), "127.0.0.1");

	check_talks(pair);
	check_left(pair.client, IBS_REASON_LOOPBACK, "loopback");
	check_left(pair.server, IBS_REASON_LOOPBACK, "loopback");
}

BOTH_TEST(a_mapped_socket_becomes_ipv4)
{
	struct pair pair = pair_from(listen_at("::", 0), new_socket(AF_INET), HOST);

	check_talks(pair);
	/* Some kernels no longer have the option. */
	if (try_option(pair.server, SOL_IPV6, IPV6_ADDRFORM, AF_INET))
		CHECK_EQ(errno, ENOPROTOOPT);
	else
		CHECK_EQ(local_name(pair.server).sa.sa_family, AF_INET);
	check_talks(pair);
}

BOTH_TEST(repair_finds_the_whole_stream_on_tcp)
{
	struct pair pair = used_pair();

	send_text(pair.client, "unread");
	await_events(pair.server, POLLIN);
	if (transport != TCP)
		CHECK_FAILS(try_option(pair.server, SOL_TCP, TCP_REPAIR, 1), EBUSY);
	recv_text(pair.server, "unread");
	set_option(pair.server, SOL_TCP, TCP_REPAIR, 1);
	set_option(pair.server, SOL_TCP, TCP_REPAIR, 0);
	check_talks(pair);
}

TEST_HARNESS_MAIN
