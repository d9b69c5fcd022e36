/* SPDX-License-Identifier: GPL-2.0 */
/* Sockets, data and processes for the tests. Every helper checks its own calls. */
#ifndef NET_H
#define NET_H

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ibs.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

/* The guest's dummy link, as selftests/harness/in-guest.sh sets it up. */
#define HOST		"192.0.2.1"
#define HOST6		"2001:db8::1"
#define LINK		"net0"
#define ON_LINK_NOBODY	"192.0.2.99"
#define UNROUTED	"203.0.113.1"

#define KIB		1024L
#define MIB		(1024 * KIB)
#define NOBODY		65534

/* For what must happen. A test never sleeps for this long unless it is failing. */
#define PATIENCE_MS	30000
/* For what must not. */
#define QUIET_MS	100

enum transport { TCP, IBS, IBS_TIGHT };

extern enum transport transport;

struct address {
	union {
		struct sockaddr sa;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
	socklen_t len;
};

struct pair {
	int client, server;
};

struct address address(const char *ip, int port);
struct address local_name(int fd);
struct address peer_name(int fd);
int port_of(int fd);
bool same_address(struct address a, struct address b);

int new_socket(int ip_family);
int try_bind(int fd, const char *ip, int port);
int try_connect(int fd, const char *ip, int port);
int listen_at(const char *ip, int port);
int connect_at(const char *ip, int port);
int accept_from(int listener);
struct pair pair_from(int listener, int client, const char *ip);
struct pair new_pair(void);
void close_pair(struct pair pair);

int try_option(int fd, int level, int name, int value);
void set_option(int fd, int level, int name, int value);
int get_option(int fd, int level, int name);
void set_timeout(int fd, int name, int ms);
void set_linger(int fd, int seconds);
void set_nonblocking(int fd);
int get_ioctl(int fd, unsigned long request);
struct tcp_info tcp_info_of(int fd);
struct ibs_info info_of(int fd);
const char *reason_of(int fd);

int events_within(int fd, int events, int ms);
int await_events(int fd, int events);
long now_ms(void);
void keep_waiting(long since_ms, const char *what, const char *file, int line);

/* Polls for a condition that no descriptor reports. */
#define AWAIT(condition) \
	for (long await_since = now_ms(); !(condition);) \
		keep_waiting(await_since, #condition, __FILE__, __LINE__)

/* Test data: each byte is a function of its position in the stream. */
void fill_pattern(void *data, size_t len, uint64_t position);
void check_pattern(const void *data, size_t len, uint64_t position);
void send_pattern(int fd, size_t len, uint64_t position);
void recv_pattern(int fd, size_t len, uint64_t position);
size_t send_until_full(int fd);
void send_text(int fd, const char *text);
void recv_text(int fd, const char *text);
void recv_eof(int fd);
void check_talks(struct pair pair);
uint32_t next_random(uint64_t *state);

__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);
/* The name of the suite's device with that number: 0 is on LINK. */
const char *device(int number);
bool on_iwarp(void);
int volume(int full);
void become_user(uid_t user, long memlock);
pid_t fork_child(void);
void reap(pid_t child);
void await_sleep(pid_t task);
pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);
void write_file(const char *path, const char *text);
long read_number(const char *path, const char *label);
void shell(const char *command);
void *unmapped_after(size_t len);

#endif
