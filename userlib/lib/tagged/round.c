// SPDX-License-Identifier: MIT
/*
 * A round runs the timers, serves the sockets that are ready, and reviews the peers
 * that were touched. Reviews come last because they free links, to which the round's
 * epoll events may still point. All of this needs the turn.
 */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "tagged.h"

#define EVENTS_PER_WAIT		64
/* How long accepting pauses after it has failed for lack of descriptors or memory. */
#define ACCEPT_PAUSE_MS		100
#define TICK_MS			1000

/*
 * Watches the listener or the doorbell. Their events carry the address of the
 * descriptor's field, which tells them from the events of a link.
 */
int ibs_round_watch(struct ibs_endpoint *endpoint, int op, int *fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = fd };

	return epoll_ctl(endpoint->epoll, op, *fd, &event) ? -errno : 0;
}

static void accept_one(struct ibs_endpoint *endpoint)
{
	int err = ibs_link_accept(endpoint);

	if (err && err != -EAGAIN) {
		ibs_round_watch(endpoint, EPOLL_CTL_MOD, &endpoint->listener, 0);
		endpoint->listen_again = now_ms() + ACCEPT_PAUSE_MS;
	}
}

static void serve_link(struct ibs_endpoint *endpoint, struct link *link, uint32_t events)
{
	bool has_more = events != EPOLLIN;

	if (link->state == LINK_CONNECTING) {
		ibs_link_connected(endpoint, link);
		return;
	}

	if ((link->events & EPOLLIN) && (events & ~EPOLLOUT))
		has_more |= ibs_reader_read(endpoint, link);
	if ((link->events & EPOLLOUT) && (events & ~EPOLLIN))
		ibs_outbox_write(endpoint, link->peer);
	if (has_more)
		ibs_link_watch_anew(endpoint, link);
	if (link->error && !link->peer)
		ibs_link_free(endpoint, link);
}

void ibs_round_drop_ungreeted(struct ibs_endpoint *endpoint, int64_t due)
{
	struct link *link;

	while ((link = TAILQ_FIRST(&endpoint->ungreeted)) && link->greeting_due <= due) {
		ibs_link_fail(endpoint, link, -ETIMEDOUT);
		if (!link->peer)
			ibs_link_free(endpoint, link);
	}
}

/* Each time_*() function does the work that is due, and returns when it must run next. */

static int64_t time_greetings(struct ibs_endpoint *endpoint, int64_t now)
{
	ibs_round_drop_ungreeted(endpoint, now);
	return TAILQ_EMPTY(&endpoint->ungreeted) ?
	       INT64_MAX : TAILQ_FIRST(&endpoint->ungreeted)->greeting_due;
}

static int64_t time_listener(struct ibs_endpoint *endpoint, int64_t now)
{
	if (endpoint->listen_again && endpoint->listen_again <= now) {
		ibs_round_watch(endpoint, EPOLL_CTL_MOD, &endpoint->listener, EPOLLIN);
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

void ibs_round_review(struct ibs_endpoint *endpoint)
{
	while (!TAILQ_EMPTY(&endpoint->touched))
		ibs_review(endpoint, TAILQ_FIRST(&endpoint->touched));
}

/* Releases the lock while it waits, which is for @timeout_ms at most unless that is negative. */
void ibs_round_run(struct ibs_endpoint *endpoint, int timeout_ms)
{
	struct epoll_event events[EVENTS_PER_WAIT];
	int wait_ms = run_timers(endpoint), count;
	eventfd_t rings;

	if (wait_ms < 0 || (timeout_ms >= 0 && timeout_ms < wait_ms))
		wait_ms = timeout_ms;
	if (has_chores(endpoint))
		wait_ms = 0;
	endpoint->is_in_epoll = wait_ms;
	pthread_mutex_unlock(&endpoint->lock);
	count = epoll_wait(endpoint->epoll, events, ARRAY_SIZE(events), wait_ms);
	pthread_mutex_lock(&endpoint->lock);
	endpoint->is_in_epoll = false;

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
	ibs_round_review(endpoint);
}
