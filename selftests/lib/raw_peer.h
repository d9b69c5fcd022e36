/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A peer on librdmacm that says exactly what a test tells it to. It shares no
 * code with the module, and uses in-band headers, which rxe otherwise would not.
 */
#ifndef RAW_PEER_H
#define RAW_PEER_H

#include <rdma/rdma_cma.h>

#include "net.h"

#define RAW_BUFFERS		16
#define RAW_BUFFER_SIZE		1024
#define RAW_WINDOW		65536

enum { RAW_DATA, RAW_CREDIT, RAW_RECLAIM, RAW_FIN, RAW_CLOSE, RAW_NOTIFY, RAW_NOTIFY_CREDIT };
enum { RAW_ACCEPTED, RAW_REFUSED, RAW_BUSY, RAW_VERSION, RAW_POLICY };

#define RAW_FLAG		(1U << 27)
#define RAW_TYPE(type)		((uint32_t)(type) << 28)
#define RAW_CREDITS(count)	(1U << 24 | (count) << 16)

struct raw_hello {
	char magic[4];
	uint8_t version, oldest_version, credits, size_class;
	uint32_t features, window;
	uint16_t source_port;
	uint8_t reserved[22], token[16];
};

struct raw_peer {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct raw_hello theirs;
	int traffic_class;		/* of a request that was taken */
	struct {
		char in[RAW_BUFFERS][RAW_BUFFER_SIZE];
		char out[4 * RAW_BUFFER_SIZE];
	} memory;
};

struct raw_message {
	uint32_t header;
	size_t len;
	char body[RAW_BUFFER_SIZE];
};

struct raw_hello raw_hello(void);
int raw_connect_in(struct raw_peer *peer, enum rdma_port_space space, struct address to,
		   struct raw_hello hello);
int raw_connect(struct raw_peer *peer, int port, struct raw_hello hello);
int raw_listen(struct raw_peer *peer);
void raw_take_request(struct raw_peer *peer);
void raw_accept(struct raw_peer *peer, struct raw_hello hello);

void raw_send_bytes(struct raw_peer *peer, const void *data, size_t len);
void raw_send(struct raw_peer *peer, uint32_t header, const void *body, size_t len);
struct raw_message raw_recv(struct raw_peer *peer);
void raw_await_disconnect(struct raw_peer *peer);

#endif
