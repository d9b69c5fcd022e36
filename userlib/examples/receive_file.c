// SPDX-License-Identifier: MIT
/*
 * receive_file PORT > FILE
 *
 * An ordinary TCP server but for the first argument of socket().
 */
#include <err.h>
#include <linux/ibs.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
	static char buffer[1 << 16];
	struct addrinfo *local;
	int listener, fd, ret;
	ssize_t len;

	if (argc != 2)
		errx(2, "usage: receive_file PORT > FILE");
	ret = getaddrinfo(NULL, argv[1], &hints, &local);
	if (ret)
		errx(1, "%s: %s", argv[1], gai_strerror(ret));

	listener = socket(AF_IBS, SOCK_STREAM, 0);
	if (listener < 0)
		err(1, "socket");
	if (bind(listener, local->ai_addr, local->ai_addrlen) || listen(listener, 1))
		err(1, "port %s", argv[1]);
	freeaddrinfo(local);
	fprintf(stderr, "listening on port %s\n", argv[1]);

	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		err(1, "accept");
	while ((len = read(fd, buffer, sizeof(buffer))) > 0)
		if (fwrite(buffer, len, 1, stdout) != 1)
			err(1, "write");
	if (len < 0 || fflush(stdout))
		err(1, "receive");
	return 0;
}
