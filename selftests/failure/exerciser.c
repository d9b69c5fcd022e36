// SPDX-License-Identifier: GPL-2.0
/*
 * Threads make random calls on a shared table of descriptors. Arguments are
 * mostly sound, so that calls get deep, and then have random bytes changed.
 * Each thread also has a connection outside the table, whose bytes it checks.
 */
#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#define TEST_SECONDS	(6 * 3600)

#include "control.h"
#include "suite.h"

#define THREADS		4
/* Descriptors are replaced with dup2(), so a number never comes to mean anything else. */
#define FIRST_SLOT	100
#define SLOTS		12
#define ARENA		(64 * KIB)
/* Calls go on until each action has succeeded. No seed comes near needing this many more. */
#define SPARE_CALLS	20000

#define PICK(...)	({ static const long choices[] = { __VA_ARGS__ }; \
			   choices[below(ARRAY_SIZE(choices))]; })

static __thread uint64_t random_state;
static __thread struct pair bystander;
static __thread uint64_t bytes_sent, bytes_received;
static char *arena;			/* the only memory that a call is told of */
static _Atomic uint64_t regions[SLOTS];
static struct ibs_remote remotes[SLOTS];
static struct pair bystanders[THREADS];
static int listener, netlink_family;

static uint32_t below(uint32_t bound)
{
	return next_random(&random_state) % bound;
}

static int any_slot(void)
{
	return FIRST_SLOT + below(SLOTS);
}

static long place(int fd, int slot)
{
	if (fd < 0)
		return fd;
	while (dup2(fd, slot) < 0)
		CHECK(errno == EINTR || errno == EBUSY);
	return close(fd);
}

/* It may run into the page after the arena, which faults. */
static void *any_memory(void)
{
	return below(20) ? arena + below(ARENA) : NULL;
}

static long any_number(void)
{
	return below(2) ? PICK(0, 1, 2, -1, 8, 512, 4096, 65536, INT32_MAX, INT32_MIN) : below(64);
}

static void mutate(void *data, size_t len)
{
	while (len && !below(4))
		((uint8_t *)data)[below(len)] = below(2) ? below(256) : PICK(0, 1, 0x80, 0xff);
}

static struct address any_address(void)
{
	static const char *const ips[] = { HOST, HOST6, "127.0.0.1", "::1", "0.0.0.0", "::" };
	struct address to = address(ips[below(ARRAY_SIZE(ips))],
				    below(2) ? port_of(listener) : 7000 + (int)below(3));

	if (!below(8))
		to.sa.sa_family = PICK(AF_UNSPEC, AF_INET, AF_INET6, AF_IBS);
	if (!below(8))
		to.len = below(sizeof(to.in6));
	return to;
}

static long make_socket(void)
{
	return place(socket(AF_IBS, SOCK_STREAM | PICK(0, SOCK_NONBLOCK),
			    PICK(0, AF_INET, AF_INET6, 99)),
		     any_slot());
}

/* Neighbouring slots, so that a remote buffer finds its way to the other end. */
static long make_pair(void)
{
	int own = new_socket(AF_INET), client = new_socket(AF_INET), slot = any_slot() & ~1;
	int server, error;

	ibs_domain_use(own, any_slot());
	MUST(try_bind(own, HOST, 0));
	MUST(listen(own, 1));
	set_nonblocking(client);
	try_connect(client, HOST, port_of(own));
	/* This ends by itself, and may take longer than the signals allow. */
	while (poll(&(struct pollfd) { client, POLLOUT, 0 }, 1, -1) < 0)
		continue;
	do
		server = info_of(client).reason ? -1 : accept(own, NULL, NULL);
	while (server < 0 && errno == EINTR && !info_of(client).reason);
	error = get_option(client, SOL_SOCKET, SO_ERROR);
	close(own);
	place(client, slot);
	errno = error;
	return place(server, slot + 1);
}

static long bind_or_connect(void)
{
	struct address to = any_address();

	return below(3) ? connect(any_slot(), &to.sa, to.len) : bind(any_slot(), &to.sa, to.len);
}

static long listen_or_accept(void)
{
	if (below(3))
		return place(accept(below(2) ? listener : any_slot(), NULL, NULL), any_slot());
	return listen(any_slot(), any_number());
}

static long send_some(void)
{
	int flags = MSG_NOSIGNAL |
		    PICK(0, 0, MSG_DONTWAIT, MSG_MORE, MSG_OOB, MSG_EOR, MSG_ZEROCOPY);
	long len = below(1 << below(16)), sent = send(any_slot(), any_memory(), len, flags);

	return sent < 0 ? sent : CHECK_RANGE(sent, !!len, len);
}

static long receive_some(void)
{
	int flags = PICK(0, MSG_WAITALL, MSG_PEEK, MSG_TRUNC) | PICK(0, MSG_DONTWAIT, MSG_DONTWAIT);
	long len = below(1 << below(16));

	return CHECK_RANGE(recv(any_slot(), any_memory(), len, flags), -1, len);
}

static long receive_checked(size_t most, int flags)
{
	char data[4 * KIB];
	long got = recv(bystander.server, data, MIN(most, sizeof(data)), flags);

	if (got >= 0) {
		check_pattern(data, CHECK_RANGE(got, 1, bytes_sent - bytes_received),
			      bytes_received);
		bytes_received += got;
	}
	return got;
}

static long move_checked_bytes(void)
{
	char data[4 * KIB];
	long len = 1 + below(sizeof(data) >> below(12)), sent;

	if (below(2))
		return receive_checked(2 * len, MSG_DONTWAIT);

	fill_pattern(data, len, bytes_sent);
	sent = send(bystander.client, data, len, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent >= 0)
		bytes_sent += CHECK_RANGE(sent, 1, len);
	return sent;
}

static long shut_or_poll(void)
{
	struct pollfd entry = { .fd = any_slot(), .events = below(0x3000) };
	long ready;

	if (!below(8))
		return shutdown(entry.fd, below(4));
	ready = poll(&entry, 1, 0);
	CHECK(!(entry.revents & ~(entry.events | POLLERR | POLLHUP)));
	return ready;
}

static long use_an_option(void)
{
	int level = PICK(SOL_IBS, SOL_IBS, SOL_TCP, SOL_IP, SOL_IPV6, SOL_SOCKET);
	int name = level != SOL_SOCKET ? below(48) :
		   PICK(SO_SNDBUF, SO_RCVBUF, SO_RCVLOWAT, SO_KEEPALIVE, SO_REUSEADDR, SO_REUSEPORT,
			SO_LINGER, SO_ERROR, SO_BUSY_POLL, SO_BINDTOIFINDEX);
	int value[64] = { any_number(), below(2) };
	socklen_t len = below(4) ? 2 * sizeof(int) : below(sizeof(value));

	if (below(3))
		return setsockopt(any_slot(), level, name, below(16) ? value : any_memory(), len);
	return getsockopt(any_slot(), level, name, any_memory(), &len);
}

/* As a program that is older, newer or wrong about the size would. */
static long call_mutated(int fd, unsigned long request, void *argument)
{
	char padded[256] = {};
	size_t size = _IOC_SIZE(request);
	long result;

	memcpy(padded, argument, size);
	if (!below(16))
		request = (request & ~IOCSIZE_MASK) | below(sizeof(padded)) << IOCSIZE_SHIFT;
	result = ioctl(fd, request, below(32) ? padded : NULL);
	memcpy(argument, padded, size);
	return result;
}

static long register_memory(void)
{
	struct ibs_region_register request = {
		(uintptr_t)any_memory(), below(2) ? 4096 : any_number(), below(2) ? 15 : below(32),
		below(8) ? 0 : below(16), .fd = below(16) ? 0 : any_number(),
	};
	struct ibs_region_export export = {};
	int fd = any_slot();

	if (call_mutated(fd, IBS_IOC_REGISTER, &request))
		return -1;
	export.region = regions[fd - FIRST_SLOT] = request.region;
	mutate(&export, sizeof(export));
	if (!call_mutated(fd, IBS_IOC_EXPORT, &export))
		remotes[(fd ^ 1) - FIRST_SLOT] = export.remote;
	return 0;
}

static long submit_a_batch(void)
{
	int fd = any_slot(), count = below(4);
	struct ibs_piece pieces[4];
	struct ibs_request requests[4];
	struct ibs_submit submit = {
		.operation = PICK(IBS_OP_WRITE, IBS_OP_READ), .flags = below(8),
		.nr_requests = count, .nr_pieces = count, .trailer_length = below(2) * below(100),
		.result_size = below(2) * sizeof(struct ibs_record),
	};

	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		pieces[i] = (struct ibs_piece) { regions[fd - FIRST_SLOT], below(64), below(2048) };
		requests[i] = (struct ibs_request) { remotes[fd - FIRST_SLOT], 1, 0 };
	}
	mutate(pieces, sizeof(pieces));
	mutate(requests, sizeof(requests));
	mutate(&submit, sizeof(submit));

	/* Only its deadline ends a blocking batch that waits for the peer to reap. */
	submit.timeout_ms = 1 + below(300);
	submit.requests = (uintptr_t)(below(16) ? requests : any_memory());
	submit.pieces = (uintptr_t)(below(16) ? pieces : any_memory());
	submit.trailer = (uintptr_t)any_memory();
	submit.result = (uintptr_t)any_memory();
	return call_mutated(fd, IBS_IOC_SUBMIT, &submit);
}

static long make_or_attach(void)
{
	struct ibs_domain_create domain = { (uintptr_t)any_memory(), below(4) ? 0 : below(40), 0 };
	struct ibs_queue_create queue = { any_number(), below(3) };
	struct ibs_queue_attach queue_attach = { 0, any_slot(), !below(16) };
	struct ibs_domain_attach domain_attach = { any_slot(), !below(16) };

	switch (below(16)) {
	case 0:
		return place(call_mutated(any_slot(), IBS_IOC_DOMAIN_CREATE, &domain), any_slot());
	case 1:
		return place(call_mutated(any_slot(), IBS_IOC_QUEUE_CREATE, &queue), any_slot());
	case 2 ... 5:
		return call_mutated(any_slot(), IBS_IOC_DOMAIN_ATTACH, &domain_attach);
	default:
		return call_mutated(any_slot(), IBS_IOC_QUEUE_ATTACH, &queue_attach);
	}
}

static long other_ioctl(void)
{
	struct ibs_reap_args reap = {
		(uintptr_t)any_memory(), any_number(), sizeof(struct ibs_record),
		below(20), below(3),
	};
	struct ibs_submission empty = { .fd = any_slot(), .submit.operation = IBS_OP_WRITE };
	struct ibs_run_args run = { (uintptr_t)&empty, 1, sizeof(empty), 0, 0, reap };
	struct ibs_flush_args wait = { below(20), below(3) };
	struct ibs_cancel_args cancel = { below(2), !below(16), !below(16) };
	int fd = any_slot();
	uint64_t region = regions[fd - FIRST_SLOT];

	switch (below(13)) {
	case 0:
		return ioctl(fd, below(3) ? IBS_IOC_CANCEL : IBS_IOC_ABORT);
	case 1:
		return call_mutated(fd, IBS_IOC_DEREGISTER, &region);
	case 2:
		CHECK_FAILS(ioctl(fd, _IOC(below(4), IBS_IOC_TYPE, 0x0b + below(0x15), below(99)),
				  arena), ENOTTY);
		return -1;
	case 3 ... 4:
		return ioctl(fd, PICK(SIOCINQ, SIOCOUTQ, SIOCOUTQNSD, SIOCATMARK), any_memory());
	case 5 ... 8:
		return call_mutated(fd, below(2) ? IBS_IOC_FLUSH : IBS_IOC_CHECK, &wait);
	case 9:
		return call_mutated(fd, IBS_IOC_CANCEL_ONE, &cancel);
	case 10:
		return call_mutated(fd, IBS_IOC_RUN, &run);
	default:
		return call_mutated(fd, IBS_IOC_REAP, &reap);
	}
}

static void put_any_attribute(struct nlmsghdr *request, int depth)
{
	static const char bytes[80] = "\12";
	struct nlattr *nest;

	if (depth || below(3)) {
		mnl_attr_put(request, below(4), PICK(0, 2, 4, 4, 16, 33, 80), bytes + below(2));
		return;
	}
	nest = mnl_attr_nest_start(request, below(4));
	for (int i = below(4); i; i--)
		put_any_attribute(request, depth + 1);
	mnl_attr_nest_end(request, nest);
}

/* It reads one datagram, so that a longer dump is abandoned. */
static long talk_netlink(void)
{
	char buffer[2048] = {};
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
	int fd = MUST(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_GENERIC));
	long result;
	char *rest;

	/* The host's filter and limits would starve the other threads, so those stay bad. */
	header->cmd = below(IBS_CMD_MAX + 2);
	if (header->cmd == IBS_CMD_FILTER_SET || header->cmd == IBS_CMD_LIMITS_SET)
		mnl_attr_put_u32(request, 99, 0);
	rest = mnl_nlmsg_get_payload_tail(request);
	for (int i = below(2) * below(5); i; i--)
		put_any_attribute(request, 0);
	mutate(rest, (char *)mnl_nlmsg_get_payload_tail(request) - rest);
	request->nlmsg_type = netlink_family;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | PICK(0, NLM_F_DUMP);

	MUST(send(fd, request, request->nlmsg_len, 0));
	result = recv(fd, buffer, sizeof(buffer), 0);
	MUST(close(fd));
	return result;
}

/* What a connection between two sound ends can fail with, given any settings. */
#define CONNECTION_ERRORS \
	ECONNRESET, EPIPE, ETIMEDOUT, ECONNREFUSED, ENETUNREACH, EHOSTUNREACH, EADDRNOTAVAIL, \
	EINVAL, ENOMEM, ENOBUFS
/* A slot may hold a domain or a queue. */
#define SOCKET_ERRORS	ENOTSOCK, EINVAL
#define WAIT_ERRORS	EAGAIN, EINTR
#define IOCTL_ERRORS	ENOTTY, EINVAL, EFAULT, E2BIG, ENOTCONN
#define REGION_ERRORS	ENOENT, EXDEV

#define ACTION(function, how_often, ...) \
	{ .name = #function, .run = (function), .weight = (how_often), .errors = { __VA_ARGS__ } }

static struct action {
	const char *name;
	long (*run)(void);
	int weight;
	int errors[32];			/* all that it may fail with, and then zeros */
	atomic_int successes;
} actions[] = {
	ACTION(make_socket, 1, EPROTONOSUPPORT),
	ACTION(make_pair, 2, ETIMEDOUT),
	ACTION(bind_or_connect, 2, SOCKET_ERRORS, CONNECTION_ERRORS, EAFNOSUPPORT, EADDRINUSE,
	       EISCONN, EALREADY, EINPROGRESS, EINTR, ECONNABORTED, ENODEV),
	ACTION(listen_or_accept, 2, SOCKET_ERRORS, WAIT_ERRORS, EADDRINUSE),
	ACTION(send_some, 8, SOCKET_ERRORS, WAIT_ERRORS, CONNECTION_ERRORS, EFAULT, EOPNOTSUPP),
	ACTION(receive_some, 8, SOCKET_ERRORS, WAIT_ERRORS, CONNECTION_ERRORS, EFAULT, ENOTCONN),
	ACTION(move_checked_bytes, 3, EAGAIN),
	ACTION(shut_or_poll, 4, SOCKET_ERRORS, ENOTCONN, EINTR),
	ACTION(use_an_option, 8, SOCKET_ERRORS, EFAULT, ENOPROTOOPT, EOPNOTSUPP, EISCONN, ENOENT),
	ACTION(register_memory, 6, IOCTL_ERRORS, EPIPE, EOVERFLOW, EFBIG, EOPNOTSUPP, ENODEV,
	       EBADF, EBADFD),
	ACTION(submit_a_batch, 10, IOCTL_ERRORS, REGION_ERRORS, WAIT_ERRORS, EPIPE, EACCES,
	       EDESTADDRREQ, EMSGSIZE, ENOBUFS, ENOMEM, EOPNOTSUPP, EOVERFLOW, ERANGE, ESHUTDOWN,
	       ETIME, ECANCELED, ECONNRESET, ETIMEDOUT, EKEYREJECTED, EREMOTEIO),
	ACTION(make_or_attach, 5, IOCTL_ERRORS, EISCONN, EBADFD, ENODEV),
	ACTION(other_ioctl, 6, IOCTL_ERRORS, REGION_ERRORS, CONNECTION_ERRORS, EBUSY, ETIME, EINTR,
	       EALREADY),
	ACTION(talk_netlink, 2, 0),
};

static atomic_int calls_left;

static void check_error(const struct action *action, int error)
{
	for (const int *allowed = action->errors; *allowed; allowed++)
		if (*allowed == error)
			return;
	fprintf(stderr, "# %s may not fail with errno %d (%s)\n", action->name, error,
		strerrorname_np(error) ?: "unknown");
	_exit(1);
}

static bool all_have_succeeded(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (!actions[i].successes)
			return false;
	return true;
}

static bool has_calls_left(void)
{
	int left = atomic_fetch_sub(&calls_left, 1);

	return left > 0 || (left > -SPARE_CALLS && !all_have_succeeded());
}

static void *exercise(void *number)
{
	random_state = random_start((long)number);
	bystander = bystanders[(long)number];
	while (has_calls_left()) {
		struct action *action;

		do
			action = &actions[below(ARRAY_SIZE(actions))];
		while ((int)below(10) >= action->weight);

		if (action->run() >= 0)
			action->successes++;
		else
			check_error(action, errno);
	}

	while (bytes_received < bytes_sent)
		CHECK(receive_checked(SIZE_MAX, 0) > 0 || errno == EINTR);
	return NULL;
}

/* No call may make the module break the protocol, which its other end would count. */
static uint64_t violations(void)
{
	return counter_for(IBS_A_COUNTERS_FAILED, IBS_REASON_BAD_HANDSHAKE) +
	       counter_for(IBS_A_COUNTERS_FAILED, IBS_REASON_BAD_MESSAGE) +
	       counter_for(IBS_A_COUNTERS_FAILED, IBS_REASON_BAD_CREDIT);
}

static void interrupt(int signal)
{
}

/* Nobody may ever answer a blocking call, so each is soon interrupted. */
static void run_threads(void)
{
	pthread_t threads[THREADS];

	MUST(sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = interrupt }, NULL));
	for (long i = 0; i < THREADS; i++)
		threads[i] = start_thread(exercise, (void *)i);

	for (int running = THREADS, left = 0, since = 0; running; since++) {
		since = calls_left == left ? since : 0;
		left = calls_left;
		CHECK_RANGE(since * QUIET_MS, 0, PATIENCE_MS);
		poll(NULL, 0, QUIET_MS);
		for (int i = running - 1; i >= 0; i--)
			if (pthread_tryjoin_np(threads[i], NULL))
				pthread_kill(threads[i], SIGUSR1);
			else
				threads[i] = threads[--running];
	}
}

IBS_TEST(random_calls)
{
	uint64_t earlier_violations = violations();

	calls_left = getenv("IBS_LONG") ? 200000 : 1750 + volume(10000);
	arena = unmapped_after(ARENA);
	netlink_family = ibs_netlink_family();
	listener = listen_at("::", 0);
	set_nonblocking(listener);
	for (int slot = FIRST_SLOT; slot < FIRST_SLOT + SLOTS; slot++)
		place(new_socket(AF_INET), slot);
	for (int i = 0; i < THREADS; i++)
		bystanders[i] = new_pair();

	run_threads();
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		check_range(actions[i].successes, 1, INT32_MAX, actions[i].name, __FILE__,
			    __LINE__);
	CHECK_EQ(violations(), earlier_violations);

	/* Unloading proves that no reference is left, and forgets the zones. */
	closefrom(STDERR_FILENO + 1);
	shell("rmmod ibs && insmod \"$IBS_MODULE\"");
	CHECK_EQ(pinned_kib(), 0);
	check_talks(new_pair());
}

TEST_HARNESS_MAIN
