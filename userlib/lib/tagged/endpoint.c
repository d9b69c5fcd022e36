// SPDX-License-Identifier: MIT
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "options.h"
#include "tagged.h"

#define MIB			(1024 * 1024)
#define EVENTS_PER_WAIT		64
#define BACKLOG			1024
/* After accept() has failed for lack of descriptors or memory. */
#define ACCEPT_PAUSE_MS		100
#define TICK_MS			1000

/* epoll knows these by the address of their descriptor, and a link by its own. */
static int watch(struct ibs_endpoint *endpoint, int op, int *fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = fd };

	return epoll_ctl(endpoint->epoll, op, *fd, &event) ? -errno : 0;
}

static void accept_one(struct ibs_endpoint *endpoint)
{
	int err = ibs_link_accept(endpoint);

	if (err && err != -EAGAIN) {
		watch(endpoint, EPOLL_CTL_MOD, &endpoint->listener, 0);
		endpoint->listen_again = now_ms() + ACCEPT_PAUSE_MS;
	}
}

static void serve_link(struct ibs_endpoint *endpoint, struct link *link, uint32_t events)
{
	if (link->state == LINK_CONNECTING) {
		ibs_link_connected(endpoint, link);
		return;
	}

	if ((link->events & EPOLLIN) && (events & ~EPOLLOUT))
		ibs_reader_read(endpoint, link);
	if ((link->events & EPOLLOUT) && (events & ~EPOLLIN)) {
		ibs_outbox_write(endpoint, link->peer);
		ibs_link_watch(endpoint, link);
	}
	if (link->error && !link->peer)
		ibs_link_free(endpoint, link);
}

static void drop_ungreeted(struct ibs_endpoint *endpoint, int64_t due)
{
	struct link *link;

	while ((link = TAILQ_FIRST(&endpoint->ungreeted)) && link->greeting_due <= due) {
		ibs_link_fail(endpoint, link, -ETIMEDOUT);
		if (!link->peer)
			ibs_link_free(endpoint, link);
	}
}

/* These three do what is due, and return when more will be. */

static int64_t time_greetings(struct ibs_endpoint *endpoint, int64_t now)
{
	drop_ungreeted(endpoint, now);
	return TAILQ_EMPTY(&endpoint->ungreeted) ?
	       INT64_MAX : TAILQ_FIRST(&endpoint->ungreeted)->greeting_due;
}

static int64_t time_listener(struct ibs_endpoint *endpoint, int64_t now)
{
	if (endpoint->listen_again && endpoint->listen_again <= now) {
		watch(endpoint, EPOLL_CTL_MOD, &endpoint->listener, EPOLLIN);
		endpoint->listen_again = 0;
	}
	return endpoint->listen_again ?: INT64_MAX;
}

static int64_t time_stalls(struct ibs_endpoint *endpoint, int64_t now)
{
	if (TAILQ_EMPTY(&endpoint->stalled))
		return INT64_MAX;
	if (endpoint->next_tick <= now) {
		endpoint->next_tick = now + TICK_MS;
		ibs_inbox_tick(endpoint);
		ibs_review_offers(endpoint);
	}
	return endpoint->next_tick;
}

static int64_t earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* Returns how long epoll may wait. */
static int run_timers(struct ibs_endpoint *endpoint)
{
	int64_t now, due;

	if (TAILQ_EMPTY(&endpoint->ungreeted) && !endpoint->listen_again &&
	    TAILQ_EMPTY(&endpoint->stalled))
		return -1;

	now = now_ms();
	due = time_greetings(endpoint, now);
	due = earlier(due, time_listener(endpoint, now));
	due = earlier(due, time_stalls(endpoint, now));
	return due == INT64_MAX ? -1 : due - now;
}

static bool has_chores(const struct ibs_endpoint *endpoint)
{
	return endpoint->may_resume || !TAILQ_EMPTY(&endpoint->touched);
}

static void wait_and_serve(struct ibs_endpoint *endpoint)
{
	struct epoll_event events[EVENTS_PER_WAIT];
	int timeout_ms = run_timers(endpoint), count;
	eventfd_t rings;

	if (has_chores(endpoint))
		timeout_ms = 0;
	pthread_mutex_unlock(&endpoint->lock);
	count = epoll_wait(endpoint->epoll, events, ARRAY_SIZE(events), timeout_ms);
	pthread_mutex_lock(&endpoint->lock);

	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr == &endpoint->doorbell)
			eventfd_read(endpoint->doorbell, &rings);
		else if (events[i].data.ptr == &endpoint->listener)
			accept_one(endpoint);
		else
			serve_link(endpoint, events[i].data.ptr, events[i].events);
	}
	if (endpoint->may_resume)
		ibs_reader_resume(endpoint);
}

static void review_touched(struct ibs_endpoint *endpoint)
{
	while (!TAILQ_EMPTY(&endpoint->touched))
		ibs_review(endpoint, TAILQ_FIRST(&endpoint->touched));
}

static void stop(struct ibs_endpoint *endpoint)
{
	struct peer *peer;

	watch(endpoint, EPOLL_CTL_DEL, &endpoint->listener, 0);
	shutdown(endpoint->listener, SHUT_RDWR);
	close(endpoint->listener);
	endpoint->listener = -1;
	drop_ungreeted(endpoint, INT64_MAX);
	ibs_inbox_stop(endpoint);

	LIST_FOREACH(peer, &endpoint->peers, in_endpoint)
		ibs_peer_touch(endpoint, peer);
	review_touched(endpoint);
	/* These are busy. Each is touched again when its last sender has the lock back. */
	while (!LIST_EMPTY(&endpoint->peers)) {
		pthread_cond_wait(&endpoint->changed, &endpoint->lock);
		review_touched(endpoint);
	}
	endpoint->has_stopped = true;
	pthread_cond_broadcast(&endpoint->changed);
}

static void *run(void *argument)
{
	struct ibs_endpoint *endpoint = argument;

	pthread_setname_np(pthread_self(), "ibs-endpoint");
	pthread_mutex_lock(&endpoint->lock);
	while (!endpoint->is_shut) {
		wait_and_serve(endpoint);
		review_touched(endpoint);
	}
	stop(endpoint);
	pthread_mutex_unlock(&endpoint->lock);
	return NULL;
}

/* The program's signals are not for this thread. */
static int start_thread(struct ibs_endpoint *endpoint)
{
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_mutex_lock(&endpoint->lock);
	err = pthread_create(&endpoint->thread, NULL, run, endpoint);
	pthread_mutex_unlock(&endpoint->lock);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -err;
}

static int take_options(struct ibs_endpoint *endpoint, const struct ibs_endpoint_options *given)
{
	struct ibs_endpoint_options *options = &endpoint->options;
	int err = given ? copy_options(options, given) : 0;

	if (err)
		return err;
	if (options->max_message > IBS_MAX_MESSAGE ||
	    !memccpy(endpoint->device, options->device ?: "", '\0', sizeof(endpoint->device)))
		return -EINVAL;

	options->max_message = options->max_message ?: 64 * MIB;
	options->max_unclaimed = options->max_unclaimed ?: 128 * MIB;
	options->max_queued = options->max_queued ?: 16 * MIB;
	options->max_peers = options->max_peers ?: 4096;
	return 0;
}

static int listen_at(struct ibs_endpoint *endpoint, const union address *address)
{
	int fd = ibs_link_socket(endpoint, address->sa.sa_family);
	int on = 1, off = 0, err;

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    (address->sa.sa_family == AF_INET6 &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off))) ||
	    bind(fd, &address->sa, sizeof(*address)) || listen(fd, BACKLOG)) {
		err = -errno;
		close(fd);
		return err;
	}
	endpoint->listener = fd;
	endpoint->address = ibs_name_of_socket(fd, false);
	return 0;
}

static int open_listener(struct ibs_endpoint *endpoint, const char *name)
{
	struct addresses addresses;
	int err = ibs_name_resolve(&addresses, name ?: ":0", NULL);

	if (err)
		return err;
	/* Some of a host's addresses may be on no RDMA port. */
	for (size_t i = 0; i < addresses.count; i++) {
		err = listen_at(endpoint, &addresses.at[i]);
		if (err != -EADDRNOTAVAIL)
			break;
	}
	return err;
}

static int open_descriptors(struct ibs_endpoint *endpoint)
{
	endpoint->epoll = epoll_create1(EPOLL_CLOEXEC);
	endpoint->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	endpoint->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (endpoint->epoll < 0 || endpoint->doorbell < 0 || endpoint->ready < 0 ||
	    getentropy(&endpoint->id, sizeof(endpoint->id)))
		return -errno;
	return watch(endpoint, EPOLL_CTL_ADD, &endpoint->doorbell, EPOLLIN) ?:
	       watch(endpoint, EPOLL_CTL_ADD, &endpoint->listener, EPOLLIN);
}

static void free_endpoint(struct ibs_endpoint *endpoint)
{
	int fds[] = { endpoint->listener, endpoint->epoll, endpoint->doorbell, endpoint->ready };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	pthread_cond_destroy(&endpoint->changed);
	pthread_mutex_destroy(&endpoint->lock);
	free(endpoint);
}

int ibs_endpoint_open(struct ibs_endpoint **opened, const char *name,
		      const struct ibs_endpoint_options *options)
{
	struct ibs_endpoint *endpoint = malloc(sizeof(*endpoint));
	int err;

	*opened = NULL;
	if (!endpoint)
		return -ENOMEM;
	*endpoint = (struct ibs_endpoint) {
		.listener = -1, .epoll = -1, .doorbell = -1, .ready = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.touched = TAILQ_HEAD_INITIALIZER(endpoint->touched),
		.ungreeted = TAILQ_HEAD_INITIALIZER(endpoint->ungreeted),
		.unclaimed = TAILQ_HEAD_INITIALIZER(endpoint->unclaimed),
		.stalled = TAILQ_HEAD_INITIALIZER(endpoint->stalled),
	};

	err = take_options(endpoint, options) ?: ibs_fork_prepare() ?:
	      open_listener(endpoint, name) ?: open_descriptors(endpoint) ?: start_thread(endpoint);
	if (err) {
		free_endpoint(endpoint);
		return err;
	}
	ibs_fork_track(endpoint);
	*opened = endpoint;
	return 0;
}

int ibs_endpoint_name(const struct ibs_endpoint *endpoint, char name[IBS_NAME_MAX])
{
	if (name)
		ibs_name_format(name, &endpoint->address);
	return ntohs(port_of(&endpoint->address));
}

void ibs_endpoint_shutdown(struct ibs_endpoint *endpoint)
{
	int cancel_state = enter(endpoint);

	endpoint->is_shut = true;
	ibs_peer_wake_thread(endpoint);
	while (!endpoint->has_stopped)
		pthread_cond_wait(&endpoint->changed, &endpoint->lock);
	leave(endpoint, cancel_state);
}

void ibs_endpoint_close(struct ibs_endpoint *endpoint)
{
	int cancel_state;

	if (!endpoint || endpoint->is_inherited)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	ibs_endpoint_shutdown(endpoint);

	pthread_mutex_lock(&endpoint->lock);
	while (endpoint->callers)
		pthread_cond_wait(&endpoint->changed, &endpoint->lock);
	pthread_mutex_unlock(&endpoint->lock);

	pthread_join(endpoint->thread, NULL);
	ibs_fork_forget(endpoint);
	free_endpoint(endpoint);
	pthread_setcancelstate(cancel_state, NULL);
}
