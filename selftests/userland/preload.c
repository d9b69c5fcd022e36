// SPDX-License-Identifier: GPL-2.0
/* A TCP program that starts itself again under "ibs run", with rules. */
#include <linux/bpf.h>
#include <linux/filter.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "suite.h"

#define RULES		"--port", "7100-7109,7120", "--net", "192.0.2.0/25,2001:db8::/32", \
			"--net", "0.0.0.0"
#define MATCHING	7100
#define OTHER		7110

__attribute__((constructor)) static void run_under_rules(int argc, char **argv)
{
	char *command[64] = { (char *)text("%s/build/bin/ibs", getenv("IBS_TOP")), "run", RULES };
	size_t count = 0;

	if (getenv("IBS_RUN_PORTS"))
		return;
	while (command[count])
		count++;
	memcpy(command + count, argv, CHECK_RANGE(argc, 1, 50) * sizeof(*argv));
	MUST(execv(command[0], command));
}

TRANSPORT_FIXTURE(rules)
FIXTURE_VARIANT_ADD(rules, converted) { TCP };
#define RULES_TEST(name)	TEST_F_TIMEOUT(rules, name, TEST_SECONDS)

/* Asks the kernel, and not the library. */
static bool is_ibs(int fd)
{
	socklen_t len = sizeof(int);
	int family;

	MUST(syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &family, &len));
	return family == AF_IBS;
}

static void check_goes_by(const char *bind_to, const char *connect_to, int port, bool by_ibs)
{
	int listener = listen_at(bind_to, port);
	struct pair pair = pair_from(listener, new_socket(address(connect_to, 0).sa.sa_family),
				     connect_to);

	CHECK_EQ(is_ibs(pair.client), by_ibs);
	CHECK_EQ(is_ibs(pair.server), by_ibs);
	check_talks(pair);
	close_pair(pair);
	close(listener);
}

RULES_TEST(an_address_must_meet_both_kinds_of_rule)
{
	check_goes_by(HOST, HOST, MATCHING, true);
	check_goes_by(HOST, HOST, 7109, true);
	check_goes_by(HOST6, HOST6, 7120, true);
	check_goes_by("0.0.0.0", "::ffff:" HOST, 7101, true);
	check_goes_by(HOST, HOST, OTHER, false);
	check_goes_by(HOST, HOST, 0, false);
	check_goes_by("127.0.0.1", "127.0.0.1", 7102, false);
	check_goes_by("::", "::1", 7103, false);
}

RULES_TEST(other_sockets_are_left_alone)
{
	int udp = MUST(socket(AF_INET, SOCK_DGRAM, 0)), tcp = listen_at(HOST, 0);
	struct pair pair = pair_from(tcp, new_socket(AF_INET), HOST);

	MUST(try_bind(udp, HOST, MATCHING));
	CHECK_FAILS(try_bind(tcp, HOST, MATCHING), EINVAL);
	CHECK_FAILS(try_connect(pair.client, HOST, MATCHING), EISCONN);
	CHECK_FAILS(try_connect(STDIN_FILENO, HOST, MATCHING), ENOTSOCK);
	CHECK_FAILS(connect(new_socket(AF_INET), NULL, 16), EFAULT);
	CHECK(!is_ibs(udp) && !is_ibs(tcp) && !is_ibs(pair.client));
	check_talks(pair);
}

RULES_TEST(numbers_and_flags_are_kept)
{
	int listener = listen_at(HOST, MATCHING), plain = new_socket(AF_INET), next;
	int flagged = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	MUST(fcntl(flagged, F_SETOWN, getpid()));
	MUST(fcntl(flagged, F_SETSIG, SIGRTMIN));
	MUST(try_connect(plain, HOST, MATCHING));
	CHECK_FAILS(try_connect(flagged, HOST, MATCHING), EINPROGRESS);
	CHECK(is_ibs(listener) && is_ibs(plain) && is_ibs(flagged));
	CHECK(!fcntl(plain, F_GETFD) && !(fcntl(plain, F_GETFL) & O_NONBLOCK));
	CHECK(fcntl(flagged, F_GETFD) == FD_CLOEXEC && (fcntl(flagged, F_GETFL) & O_NONBLOCK));
	CHECK(fcntl(flagged, F_GETOWN) == getpid() && fcntl(flagged, F_GETSIG) == SIGRTMIN);
	CHECK_EQ(get_option(plain, SOL_SOCKET, SO_DOMAIN), AF_INET);
	CHECK_EQ(get_option(plain, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);

	next = MUST(dup(0));
	CHECK_EQ(next, flagged + 1);
}

RULES_TEST(options_are_kept)
{
	static const struct { int level, name, value; } options[] = {
		{ SOL_SOCKET, SO_REUSEADDR, 1 }, { SOL_SOCKET, SO_REUSEPORT, 1 },
		{ SOL_SOCKET, SO_KEEPALIVE, 0 }, { SOL_SOCKET, SO_SNDBUF, 50000 },
		{ SOL_SOCKET, SO_RCVBUF, 60000 }, { SOL_SOCKET, SO_RCVLOWAT, 3 },
		{ SOL_SOCKET, SO_MARK, 5 }, { SOL_SOCKET, SO_PRIORITY, 2 },
		{ SOL_TCP, TCP_NODELAY, 1 }, { SOL_TCP, TCP_KEEPIDLE, 7200 },
		{ SOL_TCP, TCP_KEEPCNT, 4 }, { SOL_TCP, TCP_USER_TIMEOUT, 9000 },
		{ SOL_TCP, TCP_DEFER_ACCEPT, 1 }, { SOL_TCP, TCP_FASTOPEN, 8 },
		{ SOL_IPV6, IPV6_V6ONLY, 1 }, { SOL_IPV6, IPV6_TCLASS, 0x20 },
	};
	int fd = new_socket(AF_INET6), before[ARRAY_SIZE(options)];
	int untouched = listen_at(HOST, MATCHING);
	socklen_t len = sizeof(struct timeval);
	struct timeval timeout;

	set_timeout(fd, SO_RCVTIMEO, 2000);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		set_option(fd, options[i].level, options[i].name, options[i].value);
		before[i] = get_option(fd, options[i].level, options[i].name);
	}
	MUST(try_bind(fd, HOST6, MATCHING));
	CHECK(is_ibs(fd));
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		CHECK_EQ(get_option(fd, options[i].level, options[i].name), before[i]);
	MUST(getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &len));
	CHECK_EQ(timeout.tv_sec, 2);

	/* What was not set has AF_IBS's default, and not TCP's. */
	CHECK_EQ(get_option(untouched, SOL_SOCKET, SO_KEEPALIVE), 1);
	CHECK_EQ(get_option(untouched, SOL_SOCKET, SO_SNDBUF), 2 * MIB);
}

/* The library does not see it made, as if it came from another program. */
static int inherited_socket(void)
{
	return MUST(syscall(SYS_socket, AF_INET, SOCK_STREAM, 0));
}

RULES_TEST(an_inherited_socket_keeps_only_what_was_set)
{
	int plain = listen_at(HOST, MATCHING), earlier = new_socket(AF_INET), size = 60000, fd;

	set_option(earlier, SOL_SOCKET, SO_KEEPALIVE, 0);
	close(earlier);
	fd = CHECK_EQ(inherited_socket(), earlier);
	MUST(syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)));
	MUST(try_connect(fd, HOST, MATCHING));
	CHECK(is_ibs(fd));
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_RCVBUF), 2 * size);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_SNDBUF), 2 * MIB);
	CHECK_EQ(get_option(fd, SOL_TCP, TCP_KEEPIDLE), get_option(plain, SOL_TCP, TCP_KEEPIDLE));

	/* What this program sets is kept, even if it is TCP's default. */
	fd = inherited_socket();
	MUST(syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)));
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 0);
	MUST(try_connect(fd, HOST, MATCHING));
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 0);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_RCVBUF), 2 * size);
}

RULES_TEST(reuseport_works_on_every_kernel)
{
	for (int i = 0; i < 2; i++) {
		int fd = new_socket(AF_INET);

		set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
		MUST(try_bind(fd, HOST, MATCHING));
		set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
		MUST(listen(fd, 1));
	}
}

static int epoll_with(int fd, uint32_t events, uint64_t data)
{
	int epoll = MUST(epoll_create1(0));

	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
		       &(struct epoll_event) { events, { .u64 = data } }));
	return epoll;
}

static void check_reports(int epoll, uint32_t events, uint64_t data)
{
	struct epoll_event got[2];

	CHECK_EQ(epoll_wait(epoll, got, ARRAY_SIZE(got), events ? PATIENCE_MS : 0), !!events);
	CHECK(!events || (got->events == events && got->data.u64 == data));
}

RULES_TEST(epoll_registrations_are_kept)
{
	int listener = new_socket(AF_INET), accepting = epoll_with(listener, EPOLLIN, 1);
	int fd = new_socket(AF_INET), reading = epoll_with(fd, EPOLLIN | EPOLLET, 2);
	int changed = epoll_with(fd, EPOLLIN, 3), deleted = epoll_with(fd, EPOLLOUT, 4);

	MUST(epoll_ctl(changed, EPOLL_CTL_MOD, fd,
		       &(struct epoll_event) { EPOLLOUT, { .u64 = 5 } }));
	MUST(epoll_ctl(deleted, EPOLL_CTL_DEL, fd, NULL));
	close(epoll_with(fd, EPOLLOUT, 6));
	MUST(try_bind(listener, HOST, MATCHING));
	MUST(listen(listener, 1));
	MUST(try_connect(fd, HOST, MATCHING));

	check_reports(accepting, EPOLLIN, 1);
	check_reports(changed, EPOLLOUT, 5);
	check_reports(deleted, 0, 0);
	check_reports(reading, 0, 0);
	send_text(accept_from(listener), "x");
	check_reports(reading, EPOLLIN, 2);
	MUST(epoll_ctl(reading, EPOLL_CTL_DEL, fd, NULL));
}

RULES_TEST(duplicates_follow)
{
	int listener = listen_at(HOST, MATCHING), fd = new_socket(AF_INET);
	int copy = MUST(dup(fd)), high = MUST(fcntl(copy, F_DUPFD_CLOEXEC, 500));
	int epoll = epoll_with(high, EPOLLIN, 1), gone = MUST(dup(fd)), server;

	close(gone);
	CHECK_EQ(open("/dev/null", O_RDONLY), gone);
	set_option(high, IPPROTO_TCP, TCP_NODELAY, 1);
	MUST(try_connect(copy, HOST, MATCHING));
	server = accept_from(listener);

	check_talks((struct pair) { fd, server });
	CHECK_EQ(get_option(fd, IPPROTO_TCP, TCP_NODELAY), 1);
	CHECK_EQ(fcntl(high, F_GETFD), FD_CLOEXEC);
	CHECK_FAILS(listen(gone, 1), ENOTSOCK);
	send_text(server, "x");
	check_reports(epoll, EPOLLIN, 1);
}

RULES_TEST(a_source_address_is_kept)
{
	int listener = listen_at(HOST, MATCHING), fd = new_socket(AF_INET);
	struct pair pair;

	MUST(try_bind(fd, HOST, 7111));
	CHECK(!is_ibs(fd));
	CHECK_FAILS(try_bind(fd, HOST, 7105), EINVAL);
	pair = pair_from(listener, fd, HOST);
	CHECK(is_ibs(fd) && same_address(peer_name(pair.server), address(HOST, 7111)));
}

RULES_TEST(a_failed_bind_leaves_the_tcp_socket)
{
	int fd = new_socket(AF_INET);

	listen_at(HOST, MATCHING);
	CHECK_FAILS(try_bind(fd, HOST, MATCHING), EADDRINUSE);
	MUST(try_bind(fd, HOST, 7112));
	CHECK(!is_ibs(fd));
}

/* These go around the library, as another program would. An empty key deletes one. */
static void set_key(int fd, int name, const char *ip, const char *key)
{
	struct tcp_md5sig signature = { .tcpm_keylen = strlen(key) };
	struct address peer = address(ip, 0);

	memcpy(&signature.tcpm_addr, &peer.sa, peer.len);
	memcpy(signature.tcpm_key, key, strlen(key));
	MUST(syscall(SYS_setsockopt, fd, SOL_TCP, name, &signature, sizeof(signature)));
}

static void attach_filter(int fd)
{
	struct sock_filter pass = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
	struct sock_fprog filter = { 1, &pass };

	MUST(syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
}

static void check_is_not_converted(int fd, const char *ip)
{
	CHECK_FAILS(try_bind(fd, ip, MATCHING + 1), EOPNOTSUPP);
	CHECK_FAILS(try_connect(fd, ip, MATCHING), EOPNOTSUPP);
	CHECK(!is_ibs(fd));
}

static void check_key_prevents_conversion(int name, const char *ip)
{
	int listener = listen_at(ip, MATCHING), family = address(ip, 0).sa.sa_family;
	int fd = new_socket(family), server = new_socket(family), client = new_socket(family);

	set_key(fd, name, ip, "secret");
	check_is_not_converted(fd, ip);
	set_key(fd, name, ip, "");
	check_talks(pair_from(listener, fd, ip));
	CHECK(is_ibs(fd));

	/* A refused socket still has its key, and serves where no rule matches. */
	set_key(server, name, ip, "secret");
	set_key(client, name, ip, "secret");
	check_is_not_converted(server, ip);
	MUST(try_bind(server, ip, 0));
	MUST(listen(server, 1));
	check_talks(pair_from(server, client, ip));
}

/* Debian's kernels have MD5 keys and bpf(). Those that the harness builds have neither. */
static bool kernel_has_md5(void)
{
	CHECK_EQ(try_option(new_socket(AF_INET), SOL_TCP, TCP_MD5SIG, 0), -1);
	return errno != ENOPROTOOPT;
}

static bool kernel_has_bpf(void)
{
	return !access("/proc/sys/kernel/unprivileged_bpf_disabled", F_OK);
}

RULES_TEST(an_md5_key_prevents_conversion)
{
	if (kernel_has_md5())
		check_key_prevents_conversion(TCP_MD5SIG, HOST);
}

RULES_TEST(an_extended_md5_key_prevents_conversion)
{
	if (kernel_has_md5())
		check_key_prevents_conversion(TCP_MD5SIG_EXT, HOST6);
}

RULES_TEST(a_filter_prevents_conversion)
{
	int listener = listen_at(HOST, MATCHING), fd = inherited_socket();

	attach_filter(fd);
	check_is_not_converted(fd, HOST);
	check_is_not_converted(MUST(dup(fd)), HOST);
	set_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0);
	check_talks(pair_from(listener, fd, HOST));
	CHECK(is_ibs(fd));
}

RULES_TEST(a_bpf_program_prevents_conversion)
{
	static const struct bpf_insn pass[] = {
		{ .code = BPF_ALU | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = -1 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr program;
	int fd = new_socket(AF_INET);

	if (!kernel_has_bpf())
		return;
	program.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	program.insns = (uintptr_t)pass;
	program.insn_cnt = ARRAY_SIZE(pass);
	program.license = (uintptr_t)"GPL";
	set_option(fd, SOL_SOCKET, SO_ATTACH_BPF,
		   MUST(syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof(program))));
	check_is_not_converted(fd, HOST);
}

RULES_TEST(sigio_names_the_descriptor)
{
	int listener = listen_at(HOST, MATCHING), fd = new_socket(AF_INET);
	struct timespec patience = { PATIENCE_MS / 1000, 0 };
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	MUST(fcntl(fd, F_SETOWN, getpid()) | fcntl(fd, F_SETSIG, SIGRTMIN) |
	     fcntl(fd, F_SETFL, O_ASYNC));
	send_text(pair_from(listener, fd, HOST).server, "x");
	do {
		MUST(sigtimedwait(&set, &info, &patience));
		CHECK_EQ(info.si_fd, fd);
	} while (info.si_code != POLL_IN);
}

TEST_HARNESS_MAIN
