// SPDX-License-Identifier: MIT
/*
 * chunk_client HOST PORT CLIENTS ROUNDS [TIMEOUT_MS]
 *
 * Each client puts a chunk, gets it back and checks it, round after round.
 *
 * When a reply is late, the server may still be about to write the buffer.
 * ibs_abort() is what makes it safe to use again: once that returns, nothing
 * reaches the buffer through the old connection.
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "chunk.h"

#define LONGEST_TIMEOUT_MS	60000

struct client {
	pthread_t thread;
	uint32_t number;
	int fd;
	struct ibs_buffer buffer;
	struct ibs_remote remote;
	char data[CHUNK_SIZE];
};

static struct addrinfo *server;
static int rounds, first_timeout_ms = 10000;
static atomic_int timeouts;

static void must(int ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, ibs_strerror(ret));
}

/* The socket's private domain makes the key useless on any other connection. */
static void dial(struct client *client)
{
	client->fd = socket(AF_IBS, SOCK_STREAM, 0);
	if (client->fd < 0 || connect(client->fd, server->ai_addr, server->ai_addrlen))
		err(1, "connect");
	must(ibs_buffer_register(&client->buffer, client->fd, client->data, CHUNK_SIZE,
				 IBS_ACCESS_PEER_READ | IBS_ACCESS_PEER_WRITE, 0), "register");
	must(ibs_buffer_export(&client->remote, &client->buffer, client->fd), "export");
}

static void hang_up(struct client *client)
{
	must(ibs_buffer_release(&client->buffer), "release");
	close(client->fd);
}

static bool try_request(struct client *client, struct chunk_request *request,
			struct chunk_reply *reply, int timeout_ms)
{
	struct pollfd readable = { .fd = client->fd, .events = POLLIN };

	request->buffer = client->remote;
	if (send(client->fd, request, sizeof(*request), MSG_NOSIGNAL) != sizeof(*request))
		err(1, "send");
	if (!poll(&readable, 1, timeout_ms))
		return false;
	if (recv(client->fd, reply, sizeof(*reply), MSG_WAITALL) != sizeof(*reply))
		errx(1, "the server has gone");
	return true;
}

/* Returns the checksum that the server has for the chunk. */
static uint64_t request(struct client *client, enum chunk_command command, uint32_t chunk,
			uint64_t checksum)
{
	struct chunk_request request = {
		.command = htobe32(command), .chunk = htobe32(chunk), .checksum = htobe64(checksum),
	};
	struct chunk_reply reply;

	for (int ms = first_timeout_ms; !try_request(client, &request, &reply, ms); ms *= 2) {
		if (ms > LONGEST_TIMEOUT_MS)
			errx(1, "the server does not answer");
		must(ibs_abort(client->fd), "abort");
		timeouts++;
		hang_up(client);
		dial(client);
	}
	if (reply.error)
		errx(1, "the server says: %s", strerror(be32toh(reply.error)));
	return be64toh(reply.checksum);
}

static void fill(char *data, uint32_t seed)
{
	for (size_t i = 0; i < CHUNK_SIZE; i++) {
		seed = seed * 1664525 + 1013904223;
		data[i] = seed >> 24;
	}
}

static void *run_client(void *argument)
{
	struct client *client = argument;

	dial(client);
	for (int round = 0; round < rounds; round++) {
		uint64_t checksum;

		fill(client->data, round * CHUNKS + client->number);
		checksum = chunk_checksum(client->data);
		request(client, CHUNK_PUT, client->number, checksum);

		memset(client->data, 0, CHUNK_SIZE);
		if (request(client, CHUNK_GET, client->number, 0) != checksum ||
		    chunk_checksum(client->data) != checksum)
			errx(1, "chunk %u came back wrong", client->number);
	}
	hang_up(client);
	return NULL;
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	int count = argc > 4 ? atoi(argv[3]) : 0, ret;
	struct client *clients;

	rounds = argc > 4 ? atoi(argv[4]) : 0;
	if (argc > 5)
		first_timeout_ms = atoi(argv[5]);
	if (count < 1 || count > CHUNKS || rounds < 1 || first_timeout_ms < 1)
		errx(2, "usage: chunk_client HOST PORT CLIENTS ROUNDS [TIMEOUT_MS]");
	ret = getaddrinfo(argv[1], argv[2], &hints, &server);
	if (ret)
		errx(1, "%s: %s", argv[1], gai_strerror(ret));

	clients = calloc(count, sizeof(*clients));
	if (!clients)
		err(1, "calloc");
	for (int i = 0; i < count; i++) {
		clients[i].number = i;
		must(-pthread_create(&clients[i].thread, NULL, run_client, &clients[i]), "thread");
	}
	for (int i = 0; i < count; i++)
		pthread_join(clients[i].thread, NULL);

	printf("%d clients put, got and checked %d chunks of %d KiB, with %d timeouts\n",
	       count, count * rounds, CHUNK_SIZE / 1024, timeouts);
	return 0;
}
