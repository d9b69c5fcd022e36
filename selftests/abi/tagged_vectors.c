// SPDX-License-Identifier: GPL-2.0
/*
 * Prints what a tagged endpoint sends, and what it makes of fixed bytes. It needs no module:
 * the library's calls reach the first three functions, and so it runs on loopback TCP.
 */
#include <arpa/inet.h>
#include <err.h>
#include <libibs.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vectors.h"

#define PATIENCE_MS	30000
#define TAG		0x0102030405060708
#define PORT_OFFSET	6

/* From port 7000, which takes messages of 4 bytes at most. */
static const unsigned char greeting[24] = { 'I', 'B', 'T', 'G', 1, 1, 0x1b, 0x58, 0, 0, 0, 4 };
static const unsigned char frame[20] = {
	'T', 'M', 1, 0, 0, 0, 0, 4, 1, 2, 3, 4, 5, 6, 7, 8, 'p', 'i', 'n', 'g',
};

int socket(int family, int type, int protocol)
{
	return syscall(SYS_socket, AF_INET, type, 0);
}

int setsockopt(int fd, int level, int name, const void *value, socklen_t len)
{
	return 0;
}

int getentropy(void *to, size_t len)
{
	memset(to, 0xa5, len);
	*(unsigned char *)to = 1;
	return 0;
}

/* Takes @len bytes, and any that were sent with them. */
static size_t receive(int fd, void *to, size_t len, size_t room)
{
	ssize_t got = recv(fd, to, len, MSG_WAITALL), more;

	if (got <= 0)
		return 0;
	more = recv(fd, (char *)to + got, room - got, MSG_DONTWAIT);
	return more > 0 ? got + more : got;
}

static int greet(int port)
{
	struct sockaddr_in to = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	unsigned char answer[64] = {};
	size_t len;

	if (connect(fd, (struct sockaddr *)&to, sizeof(to)) ||
	    send(fd, greeting, sizeof(greeting), 0) < 0)
		err(1, "greeting");
	len = receive(fd, answer, sizeof(greeting), sizeof(answer));
	if (!memcmp(answer + PORT_OFFSET, &to.sin_port, sizeof(to.sin_port)))
		memset(answer + PORT_OFFSET, 0xff, sizeof(to.sin_port));
	printf("encode greeting, with ffff for the right port");
	print_bytes(answer, len);
	return fd;
}

static void converse(struct ibs_endpoint *endpoint, int fd)
{
	struct ibs_envelope envelope;
	unsigned char reply[64];

	if (send(fd, frame, sizeof(frame), 0) < 0 ||
	    ibs_tagged_peek(endpoint, &envelope, PATIENCE_MS))
		return;
	printf("decode greeting and frame = tag %#llx, length %zu, from %s\n",
	       (unsigned long long)envelope.tag, envelope.length, envelope.sender);

	printf("send more than the greeting allows = %d\n",
	       ibs_tagged_send(endpoint, envelope.sender, TAG, "large", 5, PATIENCE_MS));
	if (ibs_tagged_send(endpoint, envelope.sender, TAG, "pong", 4, PATIENCE_MS))
		return;
	printf("encode frame");
	print_bytes(reply, receive(fd, reply, sizeof(frame), sizeof(reply)));
}

int main(void)
{
	struct ibs_endpoint_options options = { .size = sizeof(options), .max_message = 0x010203 };
	struct ibs_endpoint *endpoint;

	alarm(2 * PATIENCE_MS / 1000);
	if (ibs_endpoint_open(&endpoint, "127.0.0.1:0", &options))
		errx(1, "cannot open an endpoint");
	converse(endpoint, greet(ibs_endpoint_name(endpoint, NULL)));
	ibs_endpoint_close(endpoint);
	return 0;
}
