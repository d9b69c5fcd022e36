// SPDX-License-Identifier: GPL-2.0
/* socket()'s arguments and the SOL_IBS options. */
#include <sched.h>

#include "suite.h"

static const struct {
	int name, min, max, usual;
} settings[] = {
	{ IBS_BUFFER_SIZE, 512, 65536, IBS_AUTO },
	{ IBS_BUFFER_COUNT, 8, 255, 31 },
	{ IBS_CREDIT_BATCH, 2, 255, 12 },
	{ IBS_SIGNAL_BATCH, 1, 4096, 32 },
	{ IBS_SEND_DEPTH, 2, 4096, 63 },
	{ IBS_POST_BATCH, 1, 256, 32 },
	{ IBS_MAX_SEGMENTS, 2, 64, 8 },
	{ IBS_READ_DEPTH, 0, 255, 16 },
	{ IBS_RETRY_COUNT, 0, 7, 6 },
	{ IBS_ACK_TIMEOUT, 0, 31, 17 },
	{ IBS_TRAFFIC_CLASS, 0, 255, 0 },
};

IBS_TEST(socket_arguments)
{
	int fd = MUST(socket(AF_IBS, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP)), fds[2];

	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_DOMAIN), AF_IBS);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_PROTOCOL), 0);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
	CHECK_FAILS(socket(AF_IBS, SOCK_DGRAM, 0), ESOCKTNOSUPPORT);
	CHECK_FAILS(socket(AF_IBS, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
	CHECK_FAILS(socket(AF_IBS, SOCK_STREAM, -1), EPROTONOSUPPORT);
	CHECK_FAILS(socketpair(AF_IBS, SOCK_STREAM, 0, fds), EOPNOTSUPP);
	CHECK_FAILS(send(new_pair().client, "x", 1, MSG_OOB), EOPNOTSUPP);
}

IBS_TEST(the_first_address_decides_the_family)
{
	int listener = new_socket(0), client = new_socket(0);

	CHECK(same_address(local_name(listener), address("0.0.0.0", 0)));
	CHECK_FAILS(try_bind(listener, ON_LINK_NOBODY, 0), EADDRNOTAVAIL);
	MUST(try_bind(listener, "::", 0));
	MUST(listen(listener, 4));
	check_talks(pair_from(listener, client, HOST6));
	CHECK_EQ(local_name(client).sa.sa_family, AF_INET6);

	client = new_socket(0);
	MUST(try_bind(client, HOST, 0));
	CHECK_FAILS(try_connect(client, HOST6, port_of(listener)), EAFNOSUPPORT);
	check_talks(pair_from(listener, client, HOST));
}

IBS_TEST(ranges)
{
	int fd = new_socket(AF_INET);

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		int name = settings[i].name;

		CHECK_EQ(get_option(fd, SOL_IBS, name), IBS_AUTO);
		set_option(fd, SOL_IBS, name, settings[i].min);
		set_option(fd, SOL_IBS, name, settings[i].max);
		CHECK_FAILS(try_option(fd, SOL_IBS, name, settings[i].max + 1), EINVAL);
		CHECK_FAILS(try_option(fd, SOL_IBS, name, (settings[i].min ?: -1) - 1), EINVAL);
		CHECK_EQ(get_option(fd, SOL_IBS, name), settings[i].max);
		set_option(fd, SOL_IBS, name, IBS_AUTO);
	}
	CHECK_FAILS(try_option(fd, SOL_IBS, IBS_RETRY_COUNT, 8), EINVAL);
	CHECK(!strcmp(reason_of(fd), "IBS_RETRY_COUNT is 8; the range is 0 to 7"));
	CHECK_FAILS(try_option(fd, SOL_IBS, IBS_BUFFER_SIZE, 1000), EINVAL);
	CHECK(strstr(reason_of(fd), "power of two"));
	CHECK_FAILS(try_option(fd, SOL_IBS, 0, 1), ENOPROTOOPT);
	CHECK_FAILS(try_option(fd, SOL_IBS, IBS_INFO, 1), ENOPROTOOPT);
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_READ_DEPTH, "", 1), EINVAL);
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_READ_DEPTH, NULL, 4), EFAULT);
}

IBS_TEST(a_connection_shows_what_it_uses)
{
	struct pair pair = new_pair();

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		CHECK_EQ(get_option(pair.server, SOL_IBS, settings[i].name), settings[i].usual);
	CHECK_FAILS(try_option(pair.client, SOL_IBS, IBS_READ_DEPTH, 1), EISCONN);
}

IBS_TEST(without_retries_rxe_does_not_time_acks)
{
	int listener = listen_at(HOST, 0), client = new_socket(AF_INET);
	struct pair pair;

	set_option(client, SOL_IBS, IBS_RETRY_COUNT, 0);
	pair = pair_from(listener, client, HOST);
	CHECK_EQ(get_option(pair.client, SOL_IBS, IBS_ACK_TIMEOUT), 0);
	CHECK_EQ(get_option(pair.server, SOL_IBS, IBS_RETRY_COUNT), 0);
	CHECK_EQ(get_option(pair.server, SOL_IBS, IBS_ACK_TIMEOUT), 0);
}

IBS_TEST(the_least_of_everything_talks_to_the_most)
{
	int listener = listen_at(HOST, 0), client = new_socket(AF_INET);
	struct pair pair;

	for (size_t i = 0; settings[i].name <= IBS_READ_DEPTH; i++)
		set_option(listener, SOL_IBS, settings[i].name, settings[i].min);
	for (size_t i = 0; settings[i].name <= IBS_POST_BATCH; i++)
		set_option(client, SOL_IBS, settings[i].name, settings[i].max);
	set_option(client, SOL_IBS, IBS_CREDIT_BATCH, 252);
	pair = pair_from(listener, client, HOST);
	CHECK_EQ(info_of(pair.client).send_credits, 8);
	CHECK_EQ(info_of(pair.server).send_credits, 255);

	send_pattern(pair.client, 300 * KIB, 0);
	send_pattern(pair.server, 300 * KIB, 1);
	recv_pattern(pair.server, 300 * KIB, 0);
	recv_pattern(pair.client, 300 * KIB, 1);
}

IBS_TEST(a_read_depth_beyond_the_device)
{
	int listener = listen_at(HOST, 0), fd = new_socket(AF_INET);

	set_option(fd, SOL_IBS, IBS_READ_DEPTH, 200);
	CHECK_FAILS(try_connect(fd, HOST, port_of(listener)), EINVAL);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_BAD_SETTING);
	CHECK(!strcmp(reason_of(fd), "IBS_READ_DEPTH is 200; the device allows 128"));
	set_option(fd, SOL_IBS, IBS_READ_DEPTH, 128);
	check_talks(pair_from(listener, fd, HOST));
	CHECK(!strcmp(reason_of(fd), ""));

	/* A listener meets its device only when a request comes. */
	set_option(listener, SOL_IBS, IBS_READ_DEPTH, 200);
	fd = new_socket(AF_INET);
	CHECK_FAILS(try_connect(fd, HOST, port_of(listener)), ECONNREFUSED);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_POLICY);
	CHECK(strstr(reason_of(listener), "IBS_READ_DEPTH is 200"));
}

IBS_TEST(info)
{
	int listener = listen_at(HOST, 0), client = new_socket(AF_INET);
	char room[sizeof(struct ibs_info) + 8];
	socklen_t len = sizeof(room);
	struct ibs_info info;

	CHECK_EQ(info_of(client).state, IBS_STATE_IDLE);
	CHECK(info_of(client).features & IBS_FEATURE_STREAM);
	CHECK_EQ(info_of(listener).state, IBS_STATE_LISTENING);
	check_talks(pair_from(listener, client, HOST));

	info = info_of(client);
	CHECK_EQ(info.state, IBS_STATE_ESTABLISHED);
	CHECK_EQ(info.wire_version, 1);
	CHECK(!strcmp(info.device, "rxe0"));
	CHECK_EQ(info.device_port, 1);
	CHECK_EQ(info.bytes_sent, 4);
	CHECK_EQ(info.bytes_received, 4);

	MUST(getsockopt(client, SOL_IBS, IBS_INFO, room, &len));
	CHECK_EQ(len, sizeof(info));
	len = 8;
	MUST(getsockopt(client, SOL_IBS, IBS_INFO, unmapped_after(8), &len));
	CHECK_EQ(len, 8);
}

IBS_TEST(a_short_reason_is_still_a_string)
{
	int fd = new_socket(AF_INET);
	socklen_t len = 7;
	char text[7];

	CHECK_FAILS(try_connect(fd, HOST, 9), ECONNREFUSED);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_REFUSED);
	MUST(getsockopt(fd, SOL_IBS, IBS_REASON, text, &len));
	CHECK(!strcmp(text, "nobody"));
}

IBS_TEST(so_reuseport_is_its_twin_where_the_kernel_allows)
{
	int fd = new_socket(AF_INET);

	if (!strcmp(getenv("IBS_KERNEL"), "6.1")) {
		CHECK_FAILS(try_option(fd, SOL_SOCKET, SO_REUSEPORT, 1), EOPNOTSUPP);
		set_option(fd, SOL_IBS, IBS_REUSEPORT, 1);
	} else {
		set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	}
	CHECK_EQ(get_option(fd, SOL_IBS, IBS_REUSEPORT), 1);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_REUSEPORT), 1);
}

IBS_TEST(it_never_falls_back_to_tcp)
{
	int fd = new_socket(AF_INET), port;

	transport = TCP;
	port = port_of(listen_at(HOST, 0));
	CHECK_FAILS(try_connect(fd, HOST, port), ECONNREFUSED);
}

IBS_TEST(a_namespace_without_a_device)
{
	int port = port_of(listen_at("0.0.0.0", 0)), fd;

	MUST(unshare(CLONE_NEWNET));
	shell("ip link set lo up && ip link add plain type dummy && ip link set plain up");
	shell("ip address add " HOST "/24 dev plain");

	fd = new_socket(AF_INET);
	CHECK_FAILS(try_bind(fd, HOST, 0), EADDRNOTAVAIL);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_NO_DEVICE);
	CHECK_FAILS(try_connect(fd, HOST, port), ENETUNREACH);
	CHECK_FAILS(try_connect(fd, "127.0.0.1", port), ENETUNREACH);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_NO_DEVICE);

	/* A route, and no address to send from. */
	shell("ip address flush dev plain && ip route add default dev plain");
	CHECK_FAILS(try_connect(fd, ON_LINK_NOBODY, port), ENETUNREACH);
	MUST(try_bind(fd, "0.0.0.0", port));
}

TEST_HARNESS_MAIN
