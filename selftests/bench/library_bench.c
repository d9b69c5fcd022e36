// SPDX-License-Identifier: GPL-2.0
/*
 * library_bench ADDRESS WORK SIZE COUNT
 *
 * Runs reads or tagged round trips through libibs between two processes, and prints the
 * nanoseconds of one. Then it runs more of them under the sampler.
 */
#include <arpa/inet.h>
#include <libibs.h>
#include <liburing.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "meter.h"

#define MAX_SOCKETS	8
#define MAX_DEPTH	32
#define TAG		1

static struct sockaddr_in address = { .sin_family = AF_INET };
static char name[IBS_NAME_MAX];
static size_t size;

static struct ibs_endpoint *endpoint;
static char *message;

static int queue, sockets[MAX_SOCKETS], nr_sockets, depth;
static struct ibs_buffer memory;
static struct ibs_remote remote;
static struct ibs_batch *batch;

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", ibs_strerror(result));
	return result;
}

static void check_call(int result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
}

static void open_endpoint(const char *own_name)
{
	message = malloc(size);
	if (!message)
		err(1, "malloc");
	memset(message, 'x', size);
	check(ibs_endpoint_open(&endpoint, own_name, NULL));
}

static void echo(int ready)
{
	struct ibs_envelope envelope;

	open_endpoint(name);
	close(ready);
	for (;;)
		check(ibs_tagged_recv(endpoint, TAG, message, size, &envelope, IBS_FOREVER) ?:
		      ibs_tagged_send(endpoint, envelope.sender, TAG, message, size, IBS_FOREVER));
}

static void ask(long times)
{
	if (!endpoint)
		open_endpoint(NULL);
	while (times--)
		check(ibs_tagged_send(endpoint, name, TAG, message, size, IBS_FOREVER) ?:
		      ibs_tagged_recv(endpoint, TAG, message, size, NULL, IBS_FOREVER));
}

static int open_socket(int domain)
{
	int fd = socket(AF_IBS, SOCK_STREAM, 0);

	check_call(fd, "socket");
	check(ibs_domain_use(fd, domain));
	return fd;
}

static void serve_memory(int ready)
{
	int domain = check(ibs_domain_open(NULL, 0)), listener = open_socket(domain);

	check(ibs_buffer_alloc(&memory, domain, size, IBS_ACCESS_PEER_READ));
	check_call(bind(listener, (struct sockaddr *)&address, sizeof(address)), "bind");
	check_call(listen(listener, MAX_SOCKETS), "listen");
	close(ready);
	for (;;) {
		int fd = accept(listener, NULL, NULL);

		check(ibs_buffer_export(&remote, &memory, fd));
		check_call(send(fd, &remote, sizeof(remote), 0), "send");
	}
}

static void connect_readers(void)
{
	int domain = check(ibs_domain_open(NULL, 0));

	queue = check(ibs_queue_open(0, 0));
	check(ibs_buffer_alloc(&memory, domain, size, IBS_ACCESS_DESTINATION));
	for (int i = 0; i < nr_sockets; i++) {
		sockets[i] = open_socket(domain);
		check_call(connect(sockets[i], (struct sockaddr *)&address, sizeof(address)),
			   "connect");
		check_call(recv(sockets[i], &remote, sizeof(remote), MSG_WAITALL), "recv");
		check(ibs_queue_use(sockets[i], queue, 0));
	}
	check(ibs_batch_create(&batch, IBS_OP_READ) ?: ibs_batch_add(batch, &remote, &memory, 1));
}

static void read_blocking(long times)
{
	while (times--)
		check(ibs_batch_run(batch, sockets[0], NULL));
}

/* A batch's id is its socket, which gets the next. */
static void read_queued(long times)
{
	struct ibs_job jobs[MAX_DEPTH];
	struct ibs_record records[MAX_DEPTH];
	int count = depth;

	for (int i = 0; i < depth; i++)
		records[i].id = sockets[i * nr_sockets / depth];
	for (long unsent = times; times; times -= count) {
		struct ibs_jobs list = { .list = jobs, .count = count < unsent ? count : unsent };

		for (size_t i = 0; i < list.count; i++)
			jobs[i] = (struct ibs_job) { batch, records[i].id, records[i].id };
		unsent -= list.count;
		count = check(ibs_queue_run(queue, &list, records, MAX_DEPTH, IBS_FOREVER));
		check(list.refusal);
		for (int i = 0; i < count; i++)
			check(-ibs_status_errno(records[i].status));
	}
}

static void read_by_ring(long times)
{
	static struct io_uring ring;
	struct io_uring_cqe *cqes[MAX_DEPTH];
	struct ibs_submit submit;
	int next[MAX_DEPTH], count = depth;

	if (!ring.ring_fd)
		check(io_uring_queue_init(MAX_DEPTH, &ring, 0));
	ibs_batch_describe(batch, &submit, sizeof(submit));
	for (int i = 0; i < depth; i++)
		next[i] = sockets[i * nr_sockets / depth];

	for (long unsent = times; times; times -= count) {
		for (int i = 0; i < count && unsent; i++, unsent--) {
			struct ibs_uring_submit command = {
				(uintptr_t)&submit, sizeof(submit), next[i]
			};
			struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

			io_uring_prep_rw(IORING_OP_URING_CMD, sqe, queue, NULL, 0, 0);
			sqe->cmd_op = IBS_URING_SUBMIT;
			sqe->user_data = next[i];
			memcpy(&sqe->addr3, &command, sizeof(command));
		}
		check(io_uring_submit_and_wait(&ring, 1));
		count = io_uring_peek_batch_cqe(&ring, cqes, MAX_DEPTH);
		for (int i = 0; i < count; i++) {
			check(cqes[i]->res);
			next[i] = cqes[i]->user_data;
		}
		io_uring_cq_advance(&ring, count);
	}
}

static const struct work {
	const char *name;
	void (*client)(long times);
	void (*server)(int ready);
	int sockets, depth;
} works[] = {
	{ "tagged", ask, echo, 0, 0 },
	{ "blocking", read_blocking, serve_memory, 1, 1 },
	{ "queued", read_queued, serve_memory, 1, 1 },
	{ "flight", read_queued, serve_memory, MAX_SOCKETS, MAX_DEPTH },
	{ "ring", read_by_ring, serve_memory, MAX_SOCKETS, MAX_DEPTH },
};

static double measure(const struct work *work, long count)
{
	double cost;

	nr_sockets = work->sockets;
	depth = work->depth;
	if (nr_sockets)
		connect_readers();
	work->client(WARM_UP(count));
	cost = -now();
	work->client(count);
	cost += now();

	set_sampling(true);
	work->client(SAMPLED_RUNS * count);
	set_sampling(false);
	return cost / count;
}

int main(int argc, char **argv)
{
	const struct work *work = NULL;
	int ready[2], server;
	char byte;

	for (size_t i = 0; argc == 5 && i < sizeof(works) / sizeof(*works); i++)
		if (!strcmp(argv[2], works[i].name))
			work = &works[i];
	if (!work || !inet_aton(argv[1], &address.sin_addr))
		errx(2, "usage: library_bench ADDRESS WORK SIZE COUNT");
	size = atol(argv[3]);
	address.sin_port = htons(10000 + getpid() % 20000);
	snprintf(name, sizeof(name), "%s:%d", argv[1], ntohs(address.sin_port));

	check_call(pipe(ready), "pipe");
	server = fork();
	check_call(server, "fork");
	if (!server)
		work->server(ready[1]);
	close(ready[1]);
	check_call(read(ready[0], &byte, 1), "read");

	printf("%.1f -\n", measure(work, atol(argv[4])));
	kill(server, SIGKILL);
	wait(NULL);
	return 0;
}
