// SPDX-License-Identifier: GPL-2.0
#include <rdma/rdma_verbs.h>

#include "raw_peer.h"

struct raw_hello raw_hello(void)
{
	return (struct raw_hello) {
		.magic = "IBS!", .version = 1, .oldest_version = 1,
		.credits = RAW_BUFFERS, .size_class = 1, .window = htonl(RAW_WINDOW),
	};
}

static struct rdma_cm_event *next_event(struct raw_peer *peer)
{
	struct rdma_cm_event *event;

	await_events(peer->channel->fd, POLLIN);
	MUST(rdma_get_cm_event(peer->channel, &event));
	return event;
}

static void expect_event(struct raw_peer *peer, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = next_event(peer);

	CHECK_EQ(event->event, type);
	rdma_ack_cm_event(event);
}

static void create_id(struct raw_peer *peer, enum rdma_port_space space)
{
	peer->channel = rdma_create_event_channel();
	CHECK(peer->channel);
	MUST(rdma_create_id(peer->channel, &peer->id, NULL, space));
}

static void post_receive(struct raw_peer *peer, void *buffer)
{
	MUST(rdma_post_recv(peer->id, buffer, buffer, RAW_BUFFER_SIZE, peer->mr));
}

static void create_queues(struct raw_peer *peer)
{
	struct ibv_qp_init_attr attr = {
		.cap = { 4, RAW_BUFFERS, 1, 1, 0 }, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
	};

	MUST(rdma_create_qp(peer->id, NULL, &attr));
	peer->mr = rdma_reg_msgs(peer->id, &peer->memory, sizeof(peer->memory));
	CHECK(peer->mr);
	for (int i = 0; i < RAW_BUFFERS; i++)
		post_receive(peer, peer->memory.in[i]);
}

static struct rdma_conn_param param_with(const struct raw_hello *hello)
{
	return (struct rdma_conn_param) {
		.private_data = hello, .private_data_len = sizeof(*hello), .retry_count = 6,
	};
}

/* Returns RAW_ACCEPTED, or the code of the reject. */
int raw_connect_in(struct raw_peer *peer, enum rdma_port_space space, struct address to,
		   struct raw_hello hello)
{
	struct rdma_conn_param param = param_with(&hello);
	struct rdma_cm_event *event;
	const uint8_t *answer;
	int code = RAW_ACCEPTED;

	create_id(peer, space);
	MUST(rdma_resolve_addr(peer->id, NULL, &to.sa, PATIENCE_MS));
	expect_event(peer, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(rdma_resolve_route(peer->id, PATIENCE_MS));
	expect_event(peer, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_queues(peer);
	MUST(rdma_connect(peer->id, &param));

	event = next_event(peer);
	answer = event->param.conn.private_data;
	CHECK(answer && !memcmp(answer, "IBS!", 4));
	if (event->event == RDMA_CM_EVENT_REJECTED) {
		code = answer[6];
	} else {
		CHECK_EQ(event->event, RDMA_CM_EVENT_ESTABLISHED);
		memcpy(&peer->theirs, answer, sizeof(peer->theirs));
	}
	rdma_ack_cm_event(event);
	return code;
}

int raw_connect(struct raw_peer *peer, int port, struct raw_hello hello)
{
	return raw_connect_in(peer, RDMA_PS_TCP, address(HOST, port), hello);
}

/* Returns the port. */
int raw_listen(struct raw_peer *peer)
{
	struct address at = address(HOST, 0);

	create_id(peer, RDMA_PS_TCP);
	MUST(rdma_bind_addr(peer->id, &at.sa));
	MUST(rdma_listen(peer->id, 4));
	return ntohs(rdma_get_src_port(peer->id));
}

void raw_take_request(struct raw_peer *peer)
{
	struct rdma_cm_event *event = next_event(peer);

	CHECK_EQ(event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
	peer->id = event->id;
	if (peer->id->route.num_paths)
		peer->traffic_class = peer->id->route.path_rec->traffic_class;
	memcpy(&peer->theirs, event->param.conn.private_data, sizeof(peer->theirs));
	rdma_ack_cm_event(event);
}

void raw_accept(struct raw_peer *peer, struct raw_hello hello)
{
	struct rdma_conn_param param = param_with(&hello);

	create_queues(peer);
	MUST(rdma_accept(peer->id, &param));
}

/* The outcome is not checked: a send that breaks the rules may well fail. */
void raw_send_bytes(struct raw_peer *peer, const void *data, size_t len)
{
	struct ibv_wc wc;

	memmove(peer->memory.out, data, len);
	MUST(rdma_post_send(peer->id, NULL, peer->memory.out, len, peer->mr, 0));
	CHECK_EQ(rdma_get_send_comp(peer->id, &wc), 1);
}

void raw_send(struct raw_peer *peer, uint32_t header, const void *body, size_t len)
{
	*(uint32_t *)peer->memory.out = htonl(header);
	if (len)
		memcpy(peer->memory.out + 4, body, len);
	raw_send_bytes(peer, peer->memory.out, 4 + len);
}

/* Posts the buffer again. Granting it is up to the test. */
struct raw_message raw_recv(struct raw_peer *peer)
{
	struct raw_message message;
	struct ibv_wc wc;
	char *buffer;

	CHECK_EQ(rdma_get_recv_comp(peer->id, &wc), 1);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK(!(wc.wc_flags & IBV_WC_WITH_IMM));
	buffer = (char *)(uintptr_t)wc.wr_id;
	message.header = ntohl(*(uint32_t *)buffer);
	message.len = CHECK_RANGE(wc.byte_len, 4, RAW_BUFFER_SIZE) - 4;
	memcpy(message.body, buffer + 4, message.len);
	post_receive(peer, buffer);
	return message;
}

void raw_await_disconnect(struct raw_peer *peer)
{
	expect_event(peer, RDMA_CM_EVENT_DISCONNECTED);
}
