// SPDX-License-Identifier: MIT
/*
 * chunk_server PORT
 *
 * One thread serves every client, with one domain, one pool and one completion
 * queue. A get is an RDMA write with the reply as its trailer. A put is an RDMA
 * read, and is answered once the data has been checked.
 *
 * Chunks are kept in ordinary memory and staged through the pool, as they would
 * be from a disk. No client can reach the pool: it has no rights for peers.
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

#include "chunk.h"

/* Fewer than there are clients. Each batch holds one, so the queue cannot fill. */
#define BUFFERS		32
#define DEADLINE_MS	30000
#define EVENTS		64

/* Is being read from, or waits for a buffer, or has a batch in flight. */
struct client {
	int fd;
	struct chunk_request request;
	size_t received;
	struct ibs_buffer buffer;

	STAILQ_ENTRY(client) link;
};

static char chunks[CHUNKS][CHUNK_SIZE];
static STAILQ_HEAD(, client) waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct ibs_batch *batch;
static struct ibs_pool *pool;
static int epoll, listener, queue;

static int must(int ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, ibs_strerror(ret));
	return ret;
}

static void watch(int fd, int how, uint32_t events, void *tag)
{
	if (epoll_ctl(epoll, how, fd, &(struct epoll_event) { events, { tag } }))
		err(1, "epoll_ctl");
}

/* One event at a time, so a client with a batch in flight is never touched or freed. */
static void await_request(struct client *client, int how)
{
	watch(client->fd, how, EPOLLIN | EPOLLONESHOT, client);
}

static void drop(struct client *client)
{
	ibs_buffer_release(&client->buffer);
	close(client->fd);
	free(client);
}

/* A client that leaves no room for a reply is not reading them. */
static bool send_reply(struct client *client, int error, __be64 checksum)
{
	struct chunk_reply reply = { .error = htobe32(error), .checksum = checksum };

	return send(client->fd, &reply, sizeof(reply), MSG_NOSIGNAL) == sizeof(reply);
}

static void finish_request(struct client *client, bool keep)
{
	if (!keep) {
		drop(client);
		return;
	}
	ibs_buffer_release(&client->buffer);
	client->received = 0;
	await_request(client, EPOLL_CTL_MOD);
}

static void start_transfer(struct client *client)
{
	bool is_get = be32toh(client->request.command) == CHUNK_GET;
	struct chunk_reply reply = {};

	ibs_batch_reset(batch, is_get ? IBS_OP_WRITE : IBS_OP_READ);
	ibs_batch_set_deadline(batch, DEADLINE_MS);
	if (is_get) {
		memcpy(client->buffer.data, chunks[be32toh(client->request.chunk)], CHUNK_SIZE);
		reply.checksum = htobe64(chunk_checksum(client->buffer.data));
		ibs_batch_set_trailer(batch, &reply, sizeof(reply));
	}
	if (ibs_batch_add(batch, &client->request.buffer, &client->buffer, 1) ||
	    ibs_batch_submit(batch, client->fd, 0))
		drop(client);
}

static bool store(struct client *client)
{
	__be64 checksum = htobe64(chunk_checksum(client->buffer.data));

	if (checksum != client->request.checksum)
		return send_reply(client, EILSEQ, checksum);
	memcpy(chunks[be32toh(client->request.chunk)], client->buffer.data, CHUNK_SIZE);
	return send_reply(client, 0, checksum);
}

/* Every batch comes back here exactly once, however its client fares. */
static void on_completions(void)
{
	struct ibs_record records[BUFFERS];
	int count = must(ibs_queue_reap(queue, records, BUFFERS, 0), "reap");

	for (int i = 0; i < count; i++) {
		struct client *client = (struct client *)(uintptr_t)records[i].cookie;

		/* A client may notify us unasked, and may be gone by now. */
		if (records[i].operation == IBS_OP_NOTIFY)
			continue;
		finish_request(client, records[i].status == IBS_STATUS_SUCCESS &&
				       (records[i].operation == IBS_OP_WRITE || store(client)));
	}
}

static bool is_valid(const struct chunk_request *request)
{
	uint32_t command = be32toh(request->command);

	return (command == CHUNK_GET || command == CHUNK_PUT) && be32toh(request->chunk) < CHUNKS &&
	       ibs_remote_length(&request->buffer) >= CHUNK_SIZE;
}

static void on_readable(struct client *client)
{
	ssize_t got = recv(client->fd, (char *)&client->request + client->received,
			   sizeof(client->request) - client->received, 0);

	if (!got || (got < 0 && errno != EAGAIN)) {
		drop(client);
		return;
	}

	client->received += got > 0 ? got : 0;
	if (client->received < sizeof(client->request))
		await_request(client, EPOLL_CTL_MOD);
	else if (is_valid(&client->request))
		STAILQ_INSERT_TAIL(&waiting, client, link);
	else
		finish_request(client, send_reply(client, EINVAL, 0));
}

static void on_connection(void)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	struct client *client;

	if (fd < 0)
		return;
	client = calloc(1, sizeof(*client));
	if (!client)
		err(1, "calloc");

	client->fd = fd;
	must(ibs_queue_use(fd, queue, (uintptr_t)client), "queue");
	await_request(client, EPOLL_CTL_ADD);
}

static void serve_waiting(void)
{
	struct client *client;

	while ((client = STAILQ_FIRST(&waiting)) && !ibs_pool_get(pool, &client->buffer, 0)) {
		STAILQ_REMOVE_HEAD(&waiting, link);
		start_transfer(client);
	}
}

static void set_up(int port)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	int domain = must(ibs_domain_open(NULL, 0), "domain");

	must(ibs_pool_create(&pool, domain, CHUNK_SIZE, BUFFERS,
			     IBS_ACCESS_SOURCE | IBS_ACCESS_DESTINATION, 0), "pool");
	must(ibs_batch_create(&batch, IBS_OP_WRITE), "batch");
	queue = must(ibs_queue_open(BUFFERS, 0), "queue");

	/* Every socket that this accepts is in the domain, so the pool is registered once. */
	listener = socket(AF_IBS, SOCK_STREAM | SOCK_NONBLOCK, 0);
	must(ibs_domain_use(listener, domain), "listener");
	if (bind(listener, (struct sockaddr *)&any, sizeof(any)) || listen(listener, 128))
		err(1, "port %d", port);

	epoll = epoll_create1(0);
	watch(listener, EPOLL_CTL_ADD, EPOLLIN, &listener);
	watch(queue, EPOLL_CTL_ADD, EPOLLIN, &queue);
}

int main(int argc, char **argv)
{
	struct epoll_event events[EVENTS];

	if (argc != 2)
		errx(2, "usage: chunk_server PORT");
	set_up(atoi(argv[1]));
	fprintf(stderr, "listening on port %s\n", argv[1]);

	for (;;) {
		int count = epoll_wait(epoll, events, EVENTS, -1);

		for (int i = 0; i < count; i++) {
			if (events[i].data.ptr == &listener)
				on_connection();
			else if (events[i].data.ptr == &queue)
				on_completions();
			else
				on_readable(events[i].data.ptr);
		}
		serve_waiting();
	}
}
