// SPDX-License-Identifier: GPL-2.0
/*
 * A real-time task acts in the middle of a handshake. If it waits for a worker's
 * mutex, it runs the instant that is released: where other races almost never land.
 */
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "control.h"
#include "suite.h"

#define ROUNDS	(getenv("IBS_LONG") ? 3000 : 300)

static void become_urgent(void)
{
	MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { .sched_priority = 1 }));
}

static int start_connect(const char *ip, int port)
{
	int fd = new_socket(address(ip, port).sa.sa_family);

	set_nonblocking(fd);
	if (try_connect(fd, ip, port))
		CHECK(errno == EINPROGRESS);
	return fd;
}

static void pause_us(long us)
{
	MUST(nanosleep(&(struct timespec) { us / 1000000, us % 1000000 * 1000 }, NULL));
}

/* Returns whether the request had reached the listener. */
static bool close_listener_after(const char *ip, long us)
{
	int listener = listen_at(ip, 0), client = start_connect(ip, port_of(listener)), error;

	pause_us(us);
	MUST(close(listener));
	await_events(client, 0);
	error = get_option(client, SOL_SOCKET, SO_ERROR);
	CHECK(error == ECONNREFUSED || error == ECONNRESET);
	MUST(close(client));
	await_no_connections();
	return error == ECONNRESET;
}

/* The pause homes in on the moment that rdma_cm looks for the listener, and wavers there. */
IBS_TEST(a_listener_closes_as_a_request_finds_it)
{
	int arrived = 0;
	long us = 100;

	become_urgent();
	for (int round = 0; round < ROUNDS; round++) {
		bool late = close_listener_after(round % 2 ? HOST6 : HOST, us);

		us += late ? -us / 4 : us / 16 + 1;
		arrived += late;
	}
	fprintf(stderr, "# %d requests arrived, after about %ld us\n", arrived, us);
	CHECK_RANGE(arrived, 1, ROUNDS - 1);
}

TEST_HARNESS_MAIN
