// SPDX-License-Identifier: MIT
/*
 * send_file ADDRESS PORT < FILE
 *
 * An ordinary TCP client but for the first argument of socket().
 */
#include <err.h>
#include <linux/ibs.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	static char buffer[1 << 16];
	struct addrinfo *server;
	ssize_t len;
	int fd, ret;

	if (argc != 3)
		errx(2, "usage: send_file ADDRESS PORT < FILE");
	ret = getaddrinfo(argv[1], argv[2], &hints, &server);
	if (ret)
		errx(1, "%s: %s", argv[1], gai_strerror(ret));

	fd = socket(AF_IBS, SOCK_STREAM, 0);
	if (fd < 0)
		err(1, "socket");
	if (connect(fd, server->ai_addr, server->ai_addrlen))
		err(1, "connect");
	freeaddrinfo(server);

	while ((len = read(STDIN_FILENO, buffer, sizeof(buffer))) > 0) {
		for (ssize_t done = 0, sent; done < len; done += sent) {
			sent = write(fd, buffer + done, len - done);
			if (sent < 0)
				err(1, "write");
		}
	}
	if (len < 0)
		err(1, "read");

	/* The server closes when it has everything. */
	if (shutdown(fd, SHUT_WR) || read(fd, buffer, 1))
		err(1, "the server did not take the file");
	return 0;
}
