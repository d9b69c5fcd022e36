// SPDX-License-Identifier: GPL-2.0
/* siw shares TCP's ports, and the other transports do not notice TCP at all. */
#include <sys/wait.h>

#include "suite.h"

#define PORT_RANGE	"/proc/sys/net/ipv4/ip_local_port_range"
/* Above the usual range, so that no earlier connection lingers there. */
#define FIRST_PORT	62000

static int tcp_listener(const char *ip, int port)
{
	int fd = MUST(socket(address(ip, 0).sa.sa_family, SOCK_STREAM, 0));

	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	MUST(try_bind(fd, ip, port));
	MUST(listen(fd, 8));
	return fd;
}

/* To a client on siw, this server looks like a busy listener whose reject was lost. */
IBS_TEST(a_hang_up_without_a_reason_is_tried_again_and_then_is_a_refusal)
{
	int server = tcp_listener(HOST, 0), fd = new_socket(AF_INET), attempts = 0;
	struct pollfd ready[] = { { server, POLLIN, 0 }, { fd, POLLOUT, 0 } };
	char request[KIB];

	set_nonblocking(fd);
	CHECK_FAILS(try_connect(fd, HOST, port_of(server)), EINPROGRESS);
	while (CHECK_RANGE(poll(ready, 2, PATIENCE_MS), 1, 2) && ready[0].revents) {
		int caller = accept_from(server);

		CHECK_RANGE(read(caller, request, sizeof(request)), 1, sizeof(request));
		MUST(close(caller));
		attempts++;
	}
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	CHECK_EQ(attempts, on_iwarp() ? 5 : 0);
}

static void listen_beside_tcp(void)
{
	tcp_listener(HOST, FIRST_PORT);
	tcp_listener(HOST6, FIRST_PORT + 1);
	write_file(PORT_RANGE, text("%d %d", FIRST_PORT, FIRST_PORT + 3));

	for (int i = 0; i < 20; i++) {
		int fd = listen_at(HOST, 0);

		CHECK_RANGE(port_of(fd), FIRST_PORT + 2 * on_iwarp(), FIRST_PORT + 3);
		MUST(close(fd));
	}

	tcp_listener(HOST, FIRST_PORT + 2);
	tcp_listener(HOST, FIRST_PORT + 3);
	MUST(try_bind(new_socket(AF_INET), HOST, 0));
}

IBS_TEST(port_0_gives_a_port_that_can_listen)
{
	pid_t child;
	int status;

	shell("cat " PORT_RANGE " >/run/port_range");
	child = fork_child();
	if (!child) {
		listen_beside_tcp();
		_exit(0);
	}
	/* The later suites need the range back, whatever happened. */
	CHECK_EQ(waitpid(child, &status, 0), child);
	shell("cat /run/port_range >" PORT_RANGE);
	CHECK_EQ(status, 0);
}

TEST_HARNESS_MAIN
