// SPDX-License-Identifier: GPL-2.0
/* AF_IBS against an end that knows only docs/protocol.md, keeping its rules and breaking them. */
#include <endian.h>
#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/param.h>

#include "suite.h"
#include "verbs_peer.h"

#define LARGEST_PIECE		(128 * KIB)
#define BACKLOG			4
/* TCP admits one more than its backlog. */
#define MOST_ADMITTED		(BACKLOG + 1)
#define FLOOD_WAVE		8
#define HANDSHAKE_MS		2000
/* No victim sees bulk data, so its buffers have no reason to grow. */
#define VICTIM_MEMORY_MAX	(256 * KIB)

struct link {
	struct verbs_peer *peer;
	int fd;
};

/* One direction of a transfer, between two positions in the stream. */
struct flow {
	int fd;
	uint64_t start, end;
};

struct scene {
	int listener;
	struct pair bystander;
};

static struct link connect_peer(struct verbs_peer *peer, int listener)
{
	CHECK_EQ(verbs_peer_connect(peer, port_of(listener)), PEER_ACCEPTED);
	await_events(listener, POLLIN);
	return (struct link) { peer, accept_from(listener) };
}

static struct link peer_as_client(struct verbs_peer *peer)
{
	int listener = listen_at(HOST, 0);
	struct link link = connect_peer(peer, listener);

	MUST(close(listener));
	return link;
}

static void start_connect(struct link link)
{
	int port = verbs_peer_listen(link.peer), flags = MUST(fcntl(link.fd, F_GETFL));

	set_nonblocking(link.fd);
	CHECK_FAILS(try_connect(link.fd, HOST, port), EINPROGRESS);
	MUST(fcntl(link.fd, F_SETFL, flags));
	verbs_peer_await_request(link.peer);
}

static int connect_error(int fd)
{
	await_events(fd, POLLOUT);
	return get_option(fd, SOL_SOCKET, SO_ERROR);
}

static struct link peer_as_server(struct verbs_peer *peer)
{
	struct link link = { peer, new_socket(AF_INET) };

	start_connect(link);
	CHECK(verbs_peer_accept(peer));
	CHECK_EQ(connect_error(link.fd), 0);
	return link;
}

static void free_link(struct link link)
{
	MUST(close(link.fd));
	verbs_peer_free(link.peer);
}

/* Every order of magnitude is as likely as the next. */
static size_t mixed_size(uint64_t *random, size_t left)
{
	size_t limit = LARGEST_PIECE >> next_random(random) % 16;
	size_t size = 1 + next_random(random) % limit;

	return MIN(size, left);
}

static void *send_flow(void *argument)
{
	struct flow *flow = argument;
	uint64_t random = flow->start + 1;

	for (uint64_t at = flow->start, len; at < flow->end; at += len) {
		len = mixed_size(&random, flow->end - at);
		send_pattern(flow->fd, len, at);
	}
	return NULL;
}

static void *recv_flow(void *argument)
{
	struct flow *flow = argument;

	recv_pattern(flow->fd, flow->end - flow->start, flow->start);
	return NULL;
}

static size_t read_pattern(struct verbs_peer *peer, size_t len)
{
	static char data[LARGEST_PIECE];
	uint64_t position = peer->bytes_read;

	len = verbs_peer_read(peer, data, len);
	check_pattern(data, len, position);
	return len;
}

static void run_peer(struct verbs_peer *peer, struct flow out, struct flow in)
{
	char *data = malloc(out.end - out.start + 1);
	uint64_t random = out.start + 1000;

	CHECK(data);
	fill_pattern(data, out.end - out.start, out.start);
	while (peer->bytes_written < out.end || peer->bytes_read < in.end) {
		size_t to_write = mixed_size(&random, out.end - peer->bytes_written);
		size_t moved = read_pattern(peer, mixed_size(&random, in.end - peer->bytes_read));
		const char *next = data + (peer->bytes_written - out.start);

		if (to_write)
			moved += verbs_peer_write(peer, next, to_write);
		if (!moved)
			verbs_peer_wait(peer);
	}
	free(data);
}

static void exchange(struct link link, size_t to_socket, size_t to_peer)
{
	struct verbs_peer *peer = link.peer;
	struct flow out = { link.fd, peer->bytes_written, peer->bytes_written + to_socket };
	struct flow in = { link.fd, peer->bytes_read, peer->bytes_read + to_peer };
	pthread_t receiver = start_thread(recv_flow, &out), sender = start_thread(send_flow, &in);

	run_peer(peer, out, in);
	join_thread(sender);
	join_thread(receiver);
}

static void check_clean_end(const struct verbs_peer *peer)
{
	CHECK(peer->end_of_stream);
	CHECK(!peer->reset);
	CHECK(!peer->broken_pipe);
	CHECK_EQ(peer->unread_len, 0);
}

static void end_with_socket_close(struct link link)
{
	verbs_peer_shutdown(link.peer);
	recv_eof(link.fd);
	exchange(link, 0, 5 * KIB);

	MUST(close(link.fd));
	verbs_peer_await_disconnect(link.peer);
	CHECK(link.peer->close_received);
	check_clean_end(link.peer);
	verbs_peer_free(link.peer);
}

static void end_with_peer_close(struct link link)
{
	MUST(shutdown(link.fd, SHUT_WR));
	while (!link.peer->end_of_stream)
		verbs_peer_wait(link.peer);
	exchange(link, 5 * KIB, 0);

	verbs_peer_close(link.peer);
	check_clean_end(link.peer);
	recv_eof(link.fd);
	CHECK_EQ(get_option(link.fd, SOL_SOCKET, SO_ERROR), 0);
	CHECK_EQ(info_of(link.fd).reason, IBS_REASON_NONE);
	free_link(link);
}

static struct link transfer(struct link (*open_link)(struct verbs_peer *peer),
			    enum peer_headers headers)
{
	struct link link = open_link(verbs_peer_new(headers));

	CHECK_EQ(link.peer->headers, headers);
	CHECK_EQ(verbs_peer_module_port(link.peer), port_of(link.fd));
	CHECK_EQ(peer_name(link.fd).in.sin_port, rdma_get_src_port(link.peer->id));
	exchange(link, volume(2000) * KIB, volume(2000) * KIB);
	return link;
}

IBS_TEST(client_with_in_band_headers)
{
	end_with_socket_close(transfer(peer_as_client, PEER_IN_BAND));
}

IBS_TEST(client_with_immediate_headers)
{
	end_with_peer_close(transfer(peer_as_client, PEER_IMMEDIATE));
}

IBS_TEST(server_with_in_band_headers)
{
	end_with_peer_close(transfer(peer_as_server, PEER_IN_BAND));
}

IBS_TEST(server_with_immediate_headers)
{
	end_with_socket_close(transfer(peer_as_server, PEER_IMMEDIATE));
}

IBS_TEST(newer_client_gets_version_1)
{
	struct verbs_peer *peer = verbs_peer_new(PEER_IN_BAND);
	struct link link;

	peer->hello.version = 9;
	peer->hello.features |= htobe32(1U << 31);
	memset(peer->hello.reserved, 0xff, sizeof(peer->hello.reserved));
	link = peer_as_client(peer);
	CHECK_EQ(info_of(link.fd).wire_version, 1);
	end_with_peer_close(link);
}

IBS_TEST(keepalives_are_answered)
{
	struct link link = peer_as_client(verbs_peer_new(PEER_IMMEDIATE));

	verbs_peer_probe(link.peer);
	/* With a count of 1, a second probe comes only if the first was answered. */
	set_option(link.fd, IPPROTO_TCP, TCP_KEEPCNT, 1);
	set_option(link.fd, IPPROTO_TCP, TCP_KEEPINTVL, 2);
	set_option(link.fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	while (link.peer->keepalives < 2)
		verbs_peer_wait(link.peer);
	end_with_socket_close(link);
}

static void grow_receives(struct link link)
{
	struct peer_allowance *held = &link.peer->held;
	size_t first_size = peer_credit_size(held, 0);

	while (!held->credits || peer_credit_size(held, 0) <= first_size) {
		CHECK_RANGE(link.peer->bytes_written, 0, 4 * MIB);
		exchange(link, LARGEST_PIECE, 0);
	}
}

IBS_TEST(reclaim_follows_bulk_data)
{
	struct link link = peer_as_client(verbs_peer_new(PEER_IMMEDIATE));
	struct verbs_peer *peer = link.peer;
	uint64_t busy_memory;

	grow_receives(link);
	exchange(link, volume(2000) * KIB, 0);
	busy_memory = info_of(link.fd).buffer_memory;

	for (int before = peer->reclaims; peer->reclaims == before || peer->credits_to_use_up;)
		verbs_peer_wait(peer);
	AWAIT(info_of(link.fd).buffer_memory < busy_memory);

	exchange(link, 50 * KIB, 50 * KIB);
	end_with_peer_close(link);
}

static struct scene new_scene(void)
{
	int listener = new_socket(AF_INET);

	MUST(try_bind(listener, HOST, 0));
	MUST(listen(listener, BACKLOG));
	return (struct scene) { listener, pair_from(listener, new_socket(AF_INET), HOST) };
}

static void check_victim(int fd, enum ibs_reason reason)
{
	AWAIT(info_of(fd).reason != IBS_REASON_NONE);
	CHECK_EQ(info_of(fd).reason, reason);
	CHECK_RANGE(info_of(fd).buffer_memory, 0, VICTIM_MEMORY_MAX);
}

static void check_unharmed(struct scene scene)
{
	struct pair newcomer;

	check_talks(scene.bystander);
	CHECK_EQ(events_within(scene.listener, POLLIN, 0), 0);
	newcomer = pair_from(scene.listener, new_socket(AF_INET), HOST);
	check_talks(newcomer);

	close_pair(newcomer);
	close_pair(scene.bystander);
	MUST(close(scene.listener));
}

static void check_request_fails(struct verbs_peer *peer, enum ibs_reason reason)
{
	struct scene scene = new_scene();

	CHECK_EQ(verbs_peer_connect(peer, port_of(scene.listener)), PEER_BAD_VERSION);
	check_victim(scene.listener, reason);
	verbs_peer_free(peer);
	check_unharmed(scene);
}

static void check_accept_fails(struct verbs_peer *peer, int error, enum ibs_reason reason)
{
	struct scene scene = new_scene();
	struct link link = { peer, new_socket(AF_INET) };

	start_connect(link);
	/* rdma_cm may complete the handshake before the module sees the hello. */
	if (verbs_peer_accept(peer))
		verbs_peer_await_disconnect(peer);
	CHECK_EQ(connect_error(link.fd), error);
	check_victim(link.fd, reason);
	free_link(link);
	check_unharmed(scene);
}

static struct verbs_peer *peer_of_version(int version)
{
	struct verbs_peer *peer = verbs_peer_new(PEER_IN_BAND);

	peer->hello.version = version;
	peer->hello.oldest_version = version;
	return peer;
}

IBS_TEST(request_with_wrong_version)
{
	check_request_fails(peer_of_version(200), IBS_REASON_VERSION);
}

IBS_TEST(accept_with_wrong_version)
{
	check_accept_fails(peer_of_version(200), EPROTONOSUPPORT, IBS_REASON_VERSION);
}

/* rxe pads a hello with zeros, so only a cut within the first five bytes shows. */
static struct verbs_peer *peer_with_hello_of(size_t len)
{
	struct verbs_peer *peer = verbs_peer_new(PEER_IN_BAND);

	peer->hello_len = len;
	return peer;
}

IBS_TEST(request_cut_after_magic)
{
	check_request_fails(peer_with_hello_of(4), IBS_REASON_VERSION);
}

IBS_TEST(accept_cut_within_magic)
{
	check_accept_fails(peer_with_hello_of(3), EPROTO, IBS_REASON_BAD_HANDSHAKE);
}

/* @len counts the header, and may cut it short. */
static void post_header(struct verbs_peer *peer, struct peer_header header, size_t len)
{
	__be32 *message = calloc(1, len + PEER_HEADER_SIZE);

	CHECK(message);
	*message = peer_encode(header);
	verbs_peer_post_raw(peer, message, len);
	free(message);
}

static void check_offence(struct verbs_peer *peer, void (*offend)(struct verbs_peer *peer),
			  enum ibs_reason reason)
{
	struct scene scene = new_scene();
	struct link link = connect_peer(peer, scene.listener);

	offend(peer);
	verbs_peer_await_disconnect(peer);
	CHECK(peer->reset);
	CHECK(await_events(link.fd, POLLERR) & POLLERR);
	CHECK_EQ(get_option(link.fd, SOL_SOCKET, SO_ERROR), ECONNRESET);
	check_victim(link.fd, reason);
	free_link(link);
	check_unharmed(scene);
}

static void cut_header(struct verbs_peer *peer)
{
	post_header(peer, (struct peer_header) { .type = PEER_CREDIT }, PEER_HEADER_SIZE - 1);
}

IBS_TEST(truncated_header)
{
	check_offence(verbs_peer_new(PEER_IN_BAND), cut_header, IBS_REASON_BAD_MESSAGE);
}

static void cut_close(struct verbs_peer *peer)
{
	post_header(peer, (struct peer_header) { .type = PEER_CLOSE }, PEER_HEADER_SIZE + 3);
}

IBS_TEST(truncated_body)
{
	check_offence(verbs_peer_new(PEER_IN_BAND), cut_close, IBS_REASON_BAD_MESSAGE);
}

static void overfill_credit(struct verbs_peer *peer)
{
	size_t len = peer_credit_size(&peer->held, 0) + 1;

	post_header(peer, (struct peer_header) { .type = PEER_DATA }, len);
}

IBS_TEST(message_larger_than_its_credit)
{
	check_offence(verbs_peer_new(PEER_IN_BAND), overfill_credit, IBS_REASON_BAD_MESSAGE);
}

/*
 * A grant on its way hides the offence, so the peer grants nothing and the
 * module runs out of ways to send one. The last credit is spared: rule 2 would
 * catch that even if rule 1 were not enforced.
 */
static void use_reserved_credits(struct verbs_peer *peer)
{
	struct peer_header data = { .type = PEER_DATA };

	peer->mute = true;
	while (!peer->disconnected) {
		if (peer->held.credits > 1 && verbs_peer_can_post(peer))
			post_header(peer, data, PEER_HEADER_SIZE + 1);
		else
			verbs_peer_wait(peer);
	}
}

IBS_TEST(data_on_reserved_credits)
{
	check_offence(verbs_peer_new(PEER_IN_BAND), use_reserved_credits, IBS_REASON_BAD_CREDIT);
}

static void grant_too_many_credits(struct verbs_peer *peer)
{
	struct peer_header header = {
		.type = PEER_CREDIT,
		.credits = PEER_MAX_CREDITS + 1 - peer->granted.credits,
	};

	post_header(peer, header, PEER_HEADER_SIZE);
}

IBS_TEST(credits_beyond_the_limit)
{
	check_offence(verbs_peer_new(PEER_IN_BAND), grant_too_many_credits, IBS_REASON_BAD_CREDIT);
}

static void grant_more_window(struct verbs_peer *peer)
{
	struct peer_header header = { .type = PEER_CREDIT, .window_units = 1 };

	post_header(peer, header, PEER_HEADER_SIZE);
}

IBS_TEST(window_beyond_the_limit)
{
	struct verbs_peer *peer = verbs_peer_new(PEER_IN_BAND);

	peer->hello.window = htobe32(PEER_MAX_WINDOW);
	check_offence(peer, grant_more_window, IBS_REASON_BAD_CREDIT);
}

/* In a resource summary, each name comes before its count. */
static long sum_queue_pairs(struct rtattr *attribute, int len)
{
	const char *name = "";
	uint64_t count;
	long sum = 0;

	for (; RTA_OK(attribute, len); attribute = RTA_NEXT(attribute, len)) {
		switch (attribute->rta_type & NLA_TYPE_MASK) {
		case RDMA_NLDEV_ATTR_RES_SUMMARY:
		case RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY:
			sum += sum_queue_pairs(RTA_DATA(attribute), RTA_PAYLOAD(attribute));
			break;
		case RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME:
			name = RTA_DATA(attribute);
			break;
		case RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR:
			memcpy(&count, RTA_DATA(attribute), sizeof(count));
			sum += strcmp(name, "qp") ? 0 : count;
			break;
		}
	}
	return sum;
}

static long read_queue_pair_dump(int netlink)
{
	struct nlmsghdr replies[512];
	long sum = 0;

	for (;;) {
		size_t len = MUST(recv(netlink, replies, sizeof(replies), 0));
		struct nlmsghdr *reply = replies;

		for (; NLMSG_OK(reply, len); reply = NLMSG_NEXT(reply, len)) {
			CHECK(reply->nlmsg_type != NLMSG_ERROR);
			if (reply->nlmsg_type == NLMSG_DONE)
				return sum;
			sum += sum_queue_pairs(NLMSG_DATA(reply), NLMSG_PAYLOAD(reply, 0));
		}
	}
}

/* On all devices. The rdma program takes too long to start under emulation. */
static long queue_pairs(void)
{
	struct nlmsghdr request = {
		.nlmsg_len = sizeof(request),
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	};
	int netlink = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA));
	long count;

	MUST(send(netlink, &request, sizeof(request), 0));
	count = read_queue_pair_dump(netlink);
	MUST(close(netlink));
	/* The bystander alone has two. */
	return CHECK_RANGE(count, 2, LONG_MAX);
}

IBS_TEST(server_never_answers)
{
	struct scene scene = new_scene();
	struct link link = { verbs_peer_new(PEER_IN_BAND), new_socket(AF_INET) };

	set_option(link.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, HANDSHAKE_MS);
	start_connect(link);
	check_talks(scene.bystander);
	CHECK_EQ(connect_error(link.fd), ETIMEDOUT);
	check_victim(link.fd, IBS_REASON_CONNECT_TIMEOUT);
	free_link(link);
	check_unharmed(scene);
}

static struct verbs_peer *half_open_request(int listener)
{
	struct verbs_peer *peer = verbs_peer_new(PEER_IN_BAND);

	peer->without_qp = true;
	verbs_peer_request(peer, port_of(listener));
	return peer;
}

IBS_TEST(client_never_completes_the_handshake)
{
	struct scene scene = new_scene();
	long before = queue_pairs();
	struct verbs_peer *peer;

	set_option(scene.listener, IPPROTO_TCP, TCP_USER_TIMEOUT, HANDSHAKE_MS);
	peer = half_open_request(scene.listener);
	CHECK_EQ(verbs_peer_await_answer(peer), PEER_ACCEPTED);
	check_talks(scene.bystander);
	check_victim(scene.listener, IBS_REASON_CONNECT_TIMEOUT);
	AWAIT(queue_pairs() <= before);

	verbs_peer_free(peer);
	set_option(scene.listener, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
	check_unharmed(scene);
}

/* Those admitted stay half open, and so keep their places. */
struct flood {
	struct verbs_peer *admitted[MOST_ADMITTED];
	int nr_admitted;
};

static void flood_once(struct flood *flood, int listener)
{
	struct verbs_peer *wave[FLOOD_WAVE];

	for (int i = 0; i < FLOOD_WAVE; i++)
		wave[i] = half_open_request(listener);

	for (int i = 0; i < FLOOD_WAVE; i++) {
		enum peer_answer answer = verbs_peer_await_answer(wave[i]);

		if (answer == PEER_ACCEPTED) {
			CHECK_RANGE(flood->nr_admitted, 0, MOST_ADMITTED - 1);
			flood->admitted[flood->nr_admitted++] = wave[i];
		} else {
			CHECK_EQ(answer, PEER_BUSY);
			verbs_peer_free(wave[i]);
		}
	}
}

IBS_TEST(flood_of_connects)
{
	struct scene scene = new_scene();
	long before = queue_pairs();
	struct flood flood = {};

	/* No place may fall free by timing out, however slow the guest is. */
	set_option(scene.listener, IPPROTO_TCP, TCP_USER_TIMEOUT, TEST_SECONDS * 1000);
	for (int requests = 0; requests < volume(400); requests += FLOOD_WAVE) {
		flood_once(&flood, scene.listener);
		CHECK_RANGE(queue_pairs(), 0, before + MOST_ADMITTED);
	}
	CHECK_RANGE(flood.nr_admitted, BACKLOG, MOST_ADMITTED);
	check_talks(scene.bystander);
	check_victim(scene.listener, IBS_REASON_BUSY);

	while (flood.nr_admitted)
		verbs_peer_free(flood.admitted[--flood.nr_admitted]);
	AWAIT(queue_pairs() <= before);
	check_unharmed(scene);
}

TEST_HARNESS_MAIN
