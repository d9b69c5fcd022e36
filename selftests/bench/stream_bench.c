// SPDX-License-Identifier: GPL-2.0
/*
 * stream_bench ibs|smc|rsockets|tcp|upgraded ADDRESS WORK SIZE COUNT [nodelay] [buffer=BYTES]
 *
 * Runs one piece of work between two processes, and prints the cost of one
 * operation: nanoseconds, or for "idle" and "rest" bytes of memory. Then come
 * AF_IBS's work requests, doorbells and completion events for one operation,
 * and its copies of each byte, all for both ends together. Work on open
 * connections then runs again under the sampler, but for plain TCP.
 *
 * "upgraded" is TCP that waits for its lanes, which the caller's rule must ask for.
 */
#include <arpa/inet.h>
#include <linux/ibs.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <rdma/rsocket.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>
#include <linux/errqueue.h>

#include "meter.h"

#define READ_SIZE	(1 << 20)
#define HUGE_PAGE	(2 << 20)
#define SCATTER		16
#define CROWD		256
#define REST_SECONDS	10

struct transport {
	const char *name;
	int family;
	int (*socket)(int family, int type, int protocol);
	int (*bind)(int fd, const struct sockaddr *addr, socklen_t len);
	int (*listen)(int fd, int backlog);
	int (*accept)(int fd, struct sockaddr *addr, socklen_t *len);
	int (*connect)(int fd, const struct sockaddr *addr, socklen_t len);
	int (*setsockopt)(int fd, int level, int name, const void *value, socklen_t len);
	ssize_t (*send)(int fd, const void *data, size_t len, int flags);
	ssize_t (*recv)(int fd, void *data, size_t len, int flags);
	int (*close)(int fd);
};

/* The C library's address arguments are unions. */
static int os_bind(int fd, const struct sockaddr *addr, socklen_t len)
{
	return bind(fd, addr, len);
}

static int os_accept(int fd, struct sockaddr *addr, socklen_t *len)
{
	return accept(fd, addr, len);
}

static int os_connect(int fd, const struct sockaddr *addr, socklen_t len)
{
	return connect(fd, addr, len);
}

static const struct transport transports[] = {
	{ "ibs", AF_IBS, socket, os_bind, listen, os_accept, os_connect, setsockopt,
	  send, recv, close },
	{ "smc", AF_SMC, socket, os_bind, listen, os_accept, os_connect, setsockopt,
	  send, recv, close },
	{ "rsockets", AF_INET, rsocket, rbind, rlisten, raccept, rconnect, rsetsockopt,
	  rsend, rrecv, rclose },
	{ "tcp", AF_INET, socket, os_bind, listen, os_accept, os_connect, setsockopt,
	  send, recv, close },
	{ "upgraded", AF_INET, socket, os_bind, listen, os_accept, os_connect, setsockopt,
	  send, recv, close },
};

static const struct transport *io;
static struct sockaddr_in address = { .sin_family = AF_INET };
static size_t size;
static long count;
static int nodelay, buffer_size, listener;
static char *buffer;
static int sockets[CROWD], nr_sockets, poller;

/* Shared. The client's is first. */
static struct effort {
	double requests, doorbells, events, copied, sent, memory;
} *efforts;

static void set_option(int fd, int level, int name, int value)
{
	if (value && io->setsockopt(fd, level, name, &value, sizeof(value)))
		err(1, "setsockopt");
}

static int open_socket(void)
{
	int fd = io->socket(io->family, SOCK_STREAM, 0);

	if (fd < 0)
		err(1, "socket");
	set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_size);
	set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_size);
	return fd;
}

static int connect_one(void)
{
	int fd = open_socket();

	if (io->connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err(1, "connect");
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, nodelay);
	return fd;
}

static int accept_one(void)
{
	int fd = io->accept(listener, NULL, NULL);

	if (fd < 0)
		err(1, "accept");
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, nodelay);
	return fd;
}

static void put(int fd, size_t len)
{
	for (ssize_t done; len; len -= done) {
		done = io->send(fd, buffer, len, 0);
		if (done <= 0)
			err(1, "send");
	}
}

static void get(int fd, size_t len)
{
	for (ssize_t done; len; len -= done) {
		done = io->recv(fd, buffer, len < READ_SIZE ? len : READ_SIZE, 0);
		if (done <= 0)
			err(1, "recv");
	}
}

static void ask(int fd, long times)
{
	while (times--) {
		put(fd, size);
		get(fd, size);
	}
}

static void answer(int fd, long times)
{
	while (times--) {
		get(fd, size);
		put(fd, size);
	}
}

static int next_ready(void)
{
	static struct epoll_event events[CROWD];
	static int next, ready;

	if (next == ready) {
		ready = epoll_wait(poller, events, CROWD, -1);
		if (ready <= 0)
			err(1, "epoll_wait");
		next = 0;
	}
	return events[next++].data.fd;
}

/* Each connection has one question out. */
static void ask_by_epoll(int unused, long times)
{
	for (int i = 0; i < nr_sockets && i < times; i++)
		put(sockets[i], size);
	while (times--) {
		int fd = next_ready();

		get(fd, size);
		if (times >= nr_sockets)
			put(fd, size);
	}
}

static void answer_by_epoll(int unused, long times)
{
	while (times--)
		answer(next_ready(), 1);
}

static void write_stream(int fd, long times)
{
	while (times--)
		put(fd, size);
	get(fd, 1);
}

/* Takes the notices that have come, and returns how many sends they cover. */
static long take_notices(int fd)
{
	char control[CMSG_SPACE(sizeof(struct sock_extended_err) + sizeof(struct sockaddr_in))];
	struct msghdr msg = { .msg_control = control, .msg_controllen = sizeof(control) };
	const struct sock_extended_err *notice;

	if (recvmsg(fd, &msg, MSG_ERRQUEUE) < 0)
		return 0;
	notice = (void *)CMSG_DATA(CMSG_FIRSTHDR(&msg));
	return notice->ee_data - notice->ee_info + 1;
}

/* Pages that follow each other cost less to lend, so the allocator's luck must not choose. */
static char *place_pages(char *memory, int advice)
{
	size_t page = getpagesize(), pages = (size + page - 1) / page;

	if (!memory || madvise(memory, HUGE_PAGE, advice))
		err(1, "placing pages");
	for (size_t first = 0; first < SCATTER; first++)
		for (size_t i = first; i < pages; i += SCATTER)
			memset(memory + i * page, 'x', page);
	return memory;
}

static void lend(int fd, long times, int advice)
{
	static char *memory;
	long awaited = times;

	memory = memory ?: place_pages(aligned_alloc(HUGE_PAGE, size + HUGE_PAGE), advice);
	set_option(fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	while (times--) {
		if (send(fd, memory, size, MSG_ZEROCOPY) != (ssize_t)size)
			err(1, "send");
		awaited -= take_notices(fd);
	}
	get(fd, 1);
	while (awaited && poll(&(struct pollfd) { .fd = fd }, 1, -1))
		awaited -= take_notices(fd);
}

static void lend_huge_page(int fd, long times)
{
	lend(fd, times, MADV_HUGEPAGE);
}

static void lend_scattered_pages(int fd, long times)
{
	lend(fd, times, MADV_NOHUGEPAGE);
}

static void send_file(int fd, long times, int advice)
{
	static int file;

	if (!file) {
		file = memfd_create("bench", 0);
		if (ftruncate(file, size + HUGE_PAGE))
			err(1, "ftruncate");
		place_pages(mmap(NULL, size + HUGE_PAGE, PROT_WRITE, MAP_SHARED, file, 0), advice);
	}
	while (times--)
		for (off_t sent = 0; sent < (off_t)size;)
			if (sendfile(fd, file, &sent, size - sent) <= 0)
				err(1, "sendfile");
	get(fd, 1);
}

static void send_huge_file(int fd, long times)
{
	send_file(fd, times, MADV_HUGEPAGE);
}

static void send_scattered_file(int fd, long times)
{
	send_file(fd, times, MADV_NOHUGEPAGE);
}

static void read_stream(int fd, long times)
{
	get(fd, times * size);
	put(fd, 1);
}

static void write_and_rest(int fd, long times)
{
	write_stream(fd, times);
	sleep(REST_SECONDS);
	put(fd, 1);
}

static void read_and_rest(int fd, long times)
{
	read_stream(fd, times);
	get(fd, 1);
}

static void dial(int unused, long times)
{
	while (times--) {
		int fd = connect_one();

		ask(fd, 1);
		io->close(fd);
	}
}

static void pick_up(int unused, long times)
{
	while (times--) {
		int fd = accept_one();

		answer(fd, 1);
		io->close(fd);
	}
}

static void dial_and_hold(int unused, long times)
{
	while (times--)
		ask(connect_one(), 1);
}

static void pick_up_and_hold(int unused, long times)
{
	while (times--)
		answer(accept_one(), 1);
}

/* Free pages on per-CPU lists are missing from MemFree, and would hide megabytes. */
static double memory_in_use(void)
{
	FILE *file = fopen("/proc/zoneinfo", "r");
	long pages = 0, value;
	char line[256];

	if (!file)
		err(1, "/proc/zoneinfo");
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, " pages free %ld", &value) == 1 ||
		    sscanf(line, " count: %ld", &value) == 1)
			pages += value;
	fclose(file);
	return -(double)pages * getpagesize();
}

static const struct work {
	const char *name;
	void (*client)(int fd, long times);
	void (*server)(int fd, long times);
	double (*meter)(void);
	int connections;
	bool is_sampled;
} works[] = {
	{ "pingpong", ask, answer, now, 1, true },
	{ "epoll", ask_by_epoll, answer_by_epoll, now, 1, true },
	{ "crowd", ask_by_epoll, answer_by_epoll, now, CROWD, true },
	{ "stream", write_stream, read_stream, now, 1, true },
	{ "zerocopy", lend_huge_page, read_stream, now, 1, true },
	{ "scattered", lend_scattered_pages, read_stream, now, 1, true },
	{ "sendfile", send_huge_file, read_stream, now, 1, true },
	{ "scattered_file", send_scattered_file, read_stream, now, 1, true },
	{ "rest", write_and_rest, read_and_rest, now, 1, false },
	{ "connect", dial, pick_up, now, 1, false },
	{ "hold", dial_and_hold, pick_up_and_hold, now, 1, false },
	{ "idle", dial_and_hold, pick_up_and_hold, memory_in_use, 1, false },
};

static bool is_sampled(const struct work *work)
{
	return work->is_sampled && strcmp(io->name, "tcp");
}

static void await_lane(int fd)
{
	struct ibs_upgrade_info info = {};
	socklen_t len = sizeof(info);

	while (info.state != IBS_UPGRADE_RDMA) {
		if (getsockopt(fd, SOL_IBS, IBS_UPGRADE_INFO, &info, &len))
			err(1, "IBS_UPGRADE_INFO");
		usleep(1000);
	}
}

static void open_sockets(const struct work *work, int (*open_one)(void))
{
	for (; nr_sockets < work->connections; nr_sockets++) {
		sockets[nr_sockets] = open_one();
		if (!strcmp(io->name, "upgraded"))
			await_lane(sockets[nr_sockets]);
	}
	if (work->client != ask_by_epoll)
		return;

	poller = epoll_create1(0);
	for (int i = 0; i < nr_sockets; i++) {
		struct epoll_event event = { .events = EPOLLIN, .data.fd = sockets[i] };

		if (epoll_ctl(poller, EPOLL_CTL_ADD, sockets[i], &event))
			err(1, "epoll_ctl");
	}
}

static void add_effort(struct effort *effort, double sign)
{
	for (int i = 0; i < nr_sockets && io->family == AF_IBS; i++) {
		struct ibs_info info;
		socklen_t len = sizeof(info);

		if (getsockopt(sockets[i], SOL_IBS, IBS_INFO, &info, &len))
			err(1, "IBS_INFO");
		effort->requests += sign * info.work_requests;
		effort->doorbells += sign * info.posts;
		effort->events += sign * info.completion_events;
		effort->copied += sign * info.bytes_copied;
		effort->sent += sign * info.bytes_sent;
		effort->memory = info.buffer_memory;
	}
}

static void serve(const struct work *work, int ready)
{
	listener = open_socket();
	if (io->bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    io->listen(listener, 16))
		err(1, "listen");
	close(ready);

	open_sockets(work, accept_one);
	work->server(sockets[0], WARM_UP(count));
	add_effort(&efforts[1], -1);
	work->server(sockets[0], count);
	add_effort(&efforts[1], 1);
	if (is_sampled(work))
		work->server(sockets[0], SAMPLED_RUNS * count);
	get(sockets[0], 1);
	exit(0);
}

static double measure(const struct work *work)
{
	double cost;

	open_sockets(work, connect_one);
	work->client(sockets[0], WARM_UP(count));
	add_effort(&efforts[0], -1);
	cost = -work->meter();
	work->client(sockets[0], count);
	cost += work->meter();
	add_effort(&efforts[0], 1);
	if (is_sampled(work)) {
		set_sampling(true);
		work->client(sockets[0], SAMPLED_RUNS * count);
		set_sampling(false);
	}
	/* No close: rsockets would wait in it for a peer that is exiting. */
	put(sockets[0], 1);
	return cost / count;
}

static void report(const struct work *work, double cost)
{
	const struct effort *client = &efforts[0], *server = &efforts[1];

	if (work->client == write_and_rest)
		cost = client->memory > server->memory ? client->memory : server->memory;
	printf("%.1f %.4f,%.4f,%.4f,%.4f\n", cost, (client->requests + server->requests) / count,
	       (client->doorbells + server->doorbells) / count,
	       (client->events + server->events) / count,
	       (client->copied + server->copied) / (client->sent + server->sent ?: 1));
}

static const struct work *parse(int argc, char **argv)
{
	const struct work *work = NULL;

	if (argc < 6)
		errx(2, "usage: TRANSPORT ADDRESS WORK SIZE COUNT [nodelay] [buffer=BYTES]");
	for (size_t i = 0; i < sizeof(transports) / sizeof(*transports); i++)
		if (!strcmp(argv[1], transports[i].name))
			io = &transports[i];
	for (size_t i = 0; i < sizeof(works) / sizeof(*works); i++)
		if (!strcmp(argv[3], works[i].name))
			work = &works[i];
	size = atol(argv[4]);
	count = atol(argv[5]);
	if (!io || !work || !size || count <= 0 || !inet_aton(argv[2], &address.sin_addr))
		errx(2, "bad arguments");

	for (int i = 6; i < argc; i++) {
		if (!strcmp(argv[i], "nodelay"))
			nodelay = 1;
		else if (sscanf(argv[i], "buffer=%d", &buffer_size) != 1)
			errx(2, "unknown setting %s", argv[i]);
	}
	return work;
}

int main(int argc, char **argv)
{
	const struct work *work = parse(argc, argv);
	int ready[2], status;
	double cost;
	char byte;

	/* A port that no earlier run has left waiting. */
	address.sin_port = htons(10000 + getpid() % 20000);
	efforts = mmap(NULL, 2 * sizeof(*efforts), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (efforts == MAP_FAILED || pipe(ready))
		err(1, "setting up");

	/* Before either side touches RDMA, whose user-space state does not survive a fork. */
	status = fork();
	buffer = malloc(size + READ_SIZE);
	if (status < 0 || !buffer)
		err(1, "fork");
	memset(buffer, 'x', size + READ_SIZE);
	if (!status)
		serve(work, ready[1]);

	close(ready[1]);
	if (read(ready[0], &byte, 1))
		err(1, "read");
	cost = measure(work);
	if (wait(&status) < 0 || status)
		errx(1, "the server failed");
	report(work, cost);
	return 0;
}
