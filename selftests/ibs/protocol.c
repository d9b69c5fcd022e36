// SPDX-License-Identifier: GPL-2.0
/* The module against a peer that is not the module. */
#include "raw_peer.h"
#include "suite.h"

static struct raw_peer peer;

static int accept_raw(int listener)
{
	CHECK_EQ(raw_connect(&peer, port_of(listener), raw_hello()), RAW_ACCEPTED);
	return accept_from(listener);
}

static void check_failed(int fd, int error, enum ibs_reason reason)
{
	CHECK_EQ(await_events(fd, 0), POLLERR | POLLHUP);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), error);
	CHECK_EQ(info_of(fd).reason, reason);
}

static int start_connect(int fd, const char *ip)
{
	set_nonblocking(fd);
	CHECK_FAILS(try_connect(fd, ip, raw_listen(&peer)), EINPROGRESS);
	raw_take_request(&peer);
	return fd;
}

IBS_TEST(a_second_implementation_exchanges_data_and_closes)
{
	int fd = accept_raw(listen_at(HOST, 0));
	struct raw_message message;
	size_t total = 50 * KIB, got = 0;

	CHECK_EQ(peer.theirs.version, 1);
	raw_send(&peer, RAW_TYPE(RAW_DATA), "hello", 5);
	recv_text(fd, "hello");

	send_pattern(fd, total, 0);
	MUST(close(fd));
	for (int owed = 1;; owed++) {
		message = raw_recv(&peer);
		if (message.header >> 28 == RAW_CLOSE)
			break;
		check_pattern(message.body, message.len, got);
		got += message.len;
		if (owed == 8) {
			raw_send(&peer, RAW_TYPE(RAW_CREDIT) | RAW_CREDITS(owed), NULL, 0);
			owed = 0;
		}
	}
	CHECK_EQ(got, total);
	CHECK(!(message.header & RAW_FLAG));
	CHECK_EQ(message.len, 4);
	CHECK(!memcmp(message.body, "\0\0\0\5", 4));
}

IBS_TEST(the_sender_stops_at_its_credits_and_its_window)
{
	struct raw_hello hello = raw_hello();
	int listener = listen_at(HOST, 0), fd = accept_raw(listener);

	send_pattern(fd, 50 * KIB, 0);
	CHECK_EQ(info_of(fd).data_messages_sent, RAW_BUFFERS - 3);
	CHECK_EQ(info_of(fd).credit_stalls, 1);

	hello.window = htonl(1500);
	CHECK_EQ(raw_connect(&peer, port_of(listener), hello), RAW_ACCEPTED);
	fd = accept_from(listener);
	send_pattern(fd, 50 * KIB, 0);
	CHECK_EQ(info_of(fd).bytes_sent, 1500);
}

/* The grant is the only event, and it is the post after it that makes room. */
IBS_TEST(a_grant_wakes_a_writer_above_its_low_water_mark)
{
	struct raw_hello hello = raw_hello();
	int listener = listen_at(HOST, 0), fd;
	pid_t child;

	hello.window = 0;
	set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 0);
	set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 3600);
	set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(listener, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 100);
	CHECK_EQ(raw_connect(&peer, port_of(listener), hello), RAW_ACCEPTED);
	fd = accept_from(listener);
	send_pattern(fd, 200, 0);

	child = fork_child();
	if (!child) {
		CHECK_EQ(await_events(fd, POLLOUT), POLLOUT);
		_exit(0);
	}
	await_sleep(child);
	raw_send(&peer, RAW_TYPE(RAW_CREDIT) | 100, NULL, 0);
	reap(child);
}

IBS_TEST(data_lost_after_both_fins_is_still_an_error)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	int listener = listen_at(HOST, 0), fd;

	set_option(listener, SOL_IBS, IBS_ACK_TIMEOUT, 14);
	fd = accept_raw(listener);
	raw_send(&peer, RAW_TYPE(RAW_FIN), NULL, 0);
	CHECK_EQ(ibv_modify_qp(peer.id->qp, &attr, IBV_QP_STATE), 0);
	send_text(fd, "lost");
	shutdown(fd, SHUT_WR);
	AWAIT(events_within(fd, 0, 0) & POLLERR);
	check_failed(fd, ETIMEDOUT, IBS_REASON_PEER_LOST);
}

IBS_TEST(a_ping_is_answered_while_the_program_is_away)
{
	accept_raw(listen_at(HOST, 0));
	raw_send(&peer, RAW_TYPE(RAW_CREDIT) | RAW_FLAG, NULL, 0);
	CHECK_EQ(raw_recv(&peer).header & 0xf8ff0000, RAW_TYPE(RAW_CREDIT) | 1 << 16);
}

IBS_TEST(keepalive_finds_a_silent_peer_unless_it_is_off)
{
	int listener = listen_at(HOST, 0), off, fd;
	static struct raw_peer other;
	long start;

	set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(listener, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(listener, IPPROTO_TCP, TCP_KEEPCNT, 2);
	set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 0);
	CHECK_EQ(raw_connect(&other, port_of(listener), raw_hello()), RAW_ACCEPTED);
	off = accept_from(listener);

	set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 1);
	start = now_ms();
	fd = accept_raw(listener);
	check_failed(fd, ETIMEDOUT, IBS_REASON_KEEPALIVE);
	CHECK_RANGE(now_ms() - start, 2900, PATIENCE_MS);
	CHECK_EQ(info_of(fd).control_messages_sent, 2);
	CHECK_EQ(raw_recv(&peer).header & 0xf8000000, RAW_TYPE(RAW_CREDIT) | RAW_FLAG);
	CHECK_EQ(info_of(off).state, IBS_STATE_ESTABLISHED);
	CHECK_EQ(info_of(off).control_messages_sent, 0);
}

IBS_TEST(a_peer_whose_queue_pair_is_dead)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	int listener = listen_at(HOST, 0), fd;

	set_option(listener, SOL_IBS, IBS_ACK_TIMEOUT, 12);
	fd = accept_raw(listener);
	CHECK_EQ(ibv_modify_qp(peer.id->qp, &attr, IBV_QP_STATE), 0);
	send_text(fd, "x");
	check_failed(fd, ETIMEDOUT, IBS_REASON_PEER_LOST);
}

IBS_TEST(a_disconnect_without_a_close_is_a_reset)
{
	int fd = accept_raw(listen_at(HOST, 0));

	raw_send(&peer, RAW_TYPE(RAW_DATA), "kept", 4);
	MUST(rdma_disconnect(peer.id));
	check_failed(fd, ECONNRESET, IBS_REASON_PEER_RESET);
	recv_text(fd, "kept");
}

IBS_TEST(violations_reset_one_connection)
{
	static const struct {
		uint32_t header;
		size_t len;
		enum ibs_reason reason;
	} violations[] = {
		{ RAW_TYPE(15), 4, IBS_REASON_BAD_MESSAGE },
		{ RAW_TYPE(RAW_DATA), 3, IBS_REASON_BAD_MESSAGE },
		{ RAW_TYPE(RAW_DATA), 4, IBS_REASON_BAD_MESSAGE },
		{ RAW_TYPE(RAW_CLOSE), 4, IBS_REASON_BAD_MESSAGE },
		{ RAW_TYPE(RAW_CREDIT) | RAW_CREDITS(255), 4, IBS_REASON_BAD_CREDIT },
	};
	int listener = listen_at(HOST, 0);
	struct pair bystander = pair_from(listener, new_socket(AF_INET), HOST);

	for (size_t i = 0; i < ARRAY_SIZE(violations); i++) {
		uint32_t header = htonl(violations[i].header);
		int fd = accept_raw(listener);

		raw_send_bytes(&peer, &header, violations[i].len);
		check_failed(fd, ECONNRESET, violations[i].reason);
		CHECK_EQ(get_ioctl(fd, FIONREAD), 0);
		raw_await_disconnect(&peer);
	}
	check_talks(bystander);
}

IBS_TEST(data_beyond_the_window_or_after_fin)
{
	static const char data[1000];
	int listener = listen_at(HOST, 0), fd;

	set_option(listener, SOL_SOCKET, SO_RCVBUF, 1536);
	MUST(listen(listener, 1));
	fd = accept_raw(listener);
	CHECK_EQ(ntohl(peer.theirs.window), 1536);
	raw_send(&peer, RAW_TYPE(RAW_DATA), data, sizeof(data));
	raw_send(&peer, RAW_TYPE(RAW_DATA), data, sizeof(data));
	check_failed(fd, ECONNRESET, IBS_REASON_BAD_CREDIT);
	CHECK_EQ(get_ioctl(fd, FIONREAD), sizeof(data));

	fd = accept_raw(listener);
	raw_send(&peer, RAW_TYPE(RAW_FIN), NULL, 0);
	raw_send(&peer, RAW_TYPE(RAW_DATA), data, 1);
	check_failed(fd, ECONNRESET, IBS_REASON_BAD_MESSAGE);
}

IBS_TEST(notifications_need_their_feature_and_their_credit)
{
	static const char notify[12], one[4] = { 0, 0, 0, 1 };
	struct raw_hello hello = raw_hello();
	int listener = listen_at(HOST, 0), fd = accept_raw(listener);

	raw_send(&peer, RAW_TYPE(RAW_NOTIFY), notify, sizeof(notify));
	check_failed(fd, ECONNRESET, IBS_REASON_BAD_MESSAGE);

	hello.features = htonl(2);
	CHECK_EQ(raw_connect(&peer, port_of(listener), hello), RAW_ACCEPTED);
	fd = accept_from(listener);
	raw_send(&peer, RAW_TYPE(RAW_NOTIFY_CREDIT), one, sizeof(one));
	check_failed(fd, ECONNRESET, IBS_REASON_BAD_CREDIT);

	set_option(listener, SOL_IBS, IBS_BUFFER_COUNT, 100);
	CHECK_EQ(raw_connect(&peer, port_of(listener), hello), RAW_ACCEPTED);
	fd = accept_from(listener);
	for (unsigned int i = 0; i <= IBS_NOTIFY_CREDITS; i++)
		raw_send(&peer, RAW_TYPE(RAW_NOTIFY), notify, sizeof(notify));
	check_failed(fd, ECONNRESET, IBS_REASON_BAD_CREDIT);
	CHECK_EQ(info_of(fd).control_messages_received, IBS_NOTIFY_CREDITS + 1);
}

IBS_TEST(rejects_say_why)
{
	int listener = listen_at(HOST, 0), port = port_of(listener);
	struct raw_hello hello = raw_hello();

	hello.version = 3;
	hello.oldest_version = 2;
	CHECK_EQ(raw_connect(&peer, port, hello), RAW_VERSION);
	CHECK_EQ(raw_connect(&peer, port, (struct raw_hello) {}), RAW_VERSION);

	hello.oldest_version = 1;
	hello.features = htonl(0xfffffff0);
	MUST(listen(listener, 0));
	CHECK_EQ(raw_connect(&peer, port, hello), RAW_ACCEPTED);
	CHECK_EQ(peer.theirs.version, 1);
	CHECK_EQ(raw_connect(&peer, port, hello), RAW_BUSY);
}

IBS_TEST(localhost_cannot_be_reached_without_its_token)
{
	int listener = listen_at("127.0.0.1", 0), port = port_of(listener);
	struct raw_hello hello = raw_hello();

	CHECK_EQ(raw_connect(&peer, port, hello), RAW_REFUSED);
	memset(hello.token, 0x55, sizeof(hello.token));
	CHECK_EQ(raw_connect(&peer, port, hello), RAW_POLICY);

	/* A true token, caught on its way to another port. */
	start_connect(new_socket(AF_INET), "127.0.0.1");
	CHECK(peer.theirs.token[0]);
	memcpy(hello.token, peer.theirs.token, sizeof(hello.token));
	CHECK_EQ(raw_connect(&peer, port, hello), RAW_POLICY);
	CHECK_EQ(events_within(listener, POLLIN, 0), 0);
}

IBS_TEST(a_server_that_is_not_ours)
{
	int fd = start_connect(new_socket(AF_INET), HOST);

	raw_accept(&peer, (struct raw_hello) { .magic = "HTTP" });
	check_failed(fd, EPROTO, IBS_REASON_BAD_HANDSHAKE);

	fd = start_connect(new_socket(AF_INET), HOST);
	MUST(rdma_reject(peer.id, "IBS!\2\2\3", 8));
	check_failed(fd, EPROTONOSUPPORT, IBS_REASON_VERSION);

	fd = new_socket(AF_INET);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 3000);
	start_connect(fd, HOST);
	check_failed(fd, ETIMEDOUT, IBS_REASON_CONNECT_TIMEOUT);
}

IBS_TEST(a_port_is_reserved_against_other_rdma_programs)
{
	int port = port_of(listen_at("127.0.0.1", 0));
	struct address at = address(HOST, port), at6 = address(HOST6, port);
	struct rdma_cm_id *id;

	CHECK_FAILS(try_bind(new_socket(AF_INET), HOST, raw_listen(&peer)), EADDRINUSE);
	MUST(rdma_create_id(peer.channel, &id, NULL, RDMA_PS_TCP));
	CHECK_EQ(rdma_bind_addr(id, &at.sa), -1);
	CHECK_EQ(rdma_bind_addr(id, &at6.sa), -1);
}

IBS_TEST(only_the_tcp_port_space_leads_to_a_listener)
{
	struct address at = address(HOST6, port_of(listen_at(HOST6, 0)));

	CHECK_EQ(raw_connect_in(&peer, RDMA_PS_IB, at, raw_hello()), RAW_REFUSED);
	CHECK_EQ(raw_connect_in(&peer, RDMA_PS_TCP, at, raw_hello()), RAW_ACCEPTED);
}

IBS_TEST(the_traffic_class_reaches_the_path)
{
	int fd = new_socket(AF_INET);

	set_option(fd, IPPROTO_IP, IP_TOS, 0x68);
	start_connect(fd, HOST);
	CHECK_EQ(peer.traffic_class, 0x68);

	fd = new_socket(AF_INET);
	set_option(fd, IPPROTO_IP, IP_TOS, 0x68);
	set_option(fd, SOL_IBS, IBS_TRAFFIC_CLASS, 0x6a);
	start_connect(fd, HOST);
	CHECK_EQ(peer.traffic_class, 0x6a);
}

TEST_HARNESS_MAIN
