// SPDX-License-Identifier: MIT
/*
 * The turn, and the endpoint's thread. A call that reads for itself is woken once for a
 * message, and not by way of another thread. So the thread stands back while calls keep
 * coming, and between two of them nobody serves the sockets.
 */
#include <sys/epoll.h>
#include <unistd.h>

#include "tagged.h"

/* With no call, the thread serves the sockets again within twice this. */
#define STAND_BACK_MS	5

/* Frees every link, peer and unclaimed message, and then lets ibs_endpoint_shutdown() return. */
static void stop(struct ibs_endpoint *endpoint)
{
	struct peer *peer;

	ibs_round_watch(endpoint, EPOLL_CTL_DEL, &endpoint->listener, 0);
	shutdown(endpoint->listener, SHUT_RDWR);
	close(endpoint->listener);
	endpoint->listener = -1;
	ibs_round_drop_ungreeted(endpoint, INT64_MAX);
	ibs_inbox_stop(endpoint);

	LIST_FOREACH(peer, &endpoint->peers, in_endpoint)
		ibs_peer_touch(endpoint, peer);
	ibs_round_review(endpoint);
	/* The remaining peers are busy. The last sender to relock touches each one again. */
	while (!LIST_EMPTY(&endpoint->peers)) {
		pthread_cond_wait(&endpoint->thread_woken, &endpoint->lock);
		ibs_round_review(endpoint);
	}
	endpoint->has_stopped = true;
	pthread_cond_broadcast(&endpoint->changed);
}

/* Whether something waits for a round that no call may come to run. */
static bool needs_thread(const struct ibs_endpoint *endpoint)
{
	return endpoint->is_shut || endpoint->is_polled || endpoint->nr_copies ||
	       has_chores(endpoint);
}

/*
 * Waits a little, for a call that has not got what it wants. It runs a round if the turn is
 * free, and else sleeps until @waiter is woken. @receiver is the call's, if it has one. False
 * once the @deadline has passed. After the last of these, ibs_turn_leave() must follow.
 */
bool ibs_turn_wait(struct ibs_endpoint *endpoint, struct waiter *waiter, struct receiver *receiver,
		   const struct deadline *deadline)
{
	bool has_time;
	int left_ms;

	endpoint->turns += !!deadline->timeout_ms;
	if (endpoint->has_turn || endpoint->is_shut) {
		/* After a shutdown, only the thread can end this call. */
		ibs_turn_leave(endpoint);
		TAILQ_INSERT_HEAD(&endpoint->waiters, waiter, in_endpoint);
		has_time = wait_until(&waiter->woken, &endpoint->lock, deadline);
		TAILQ_REMOVE(&endpoint->waiters, waiter, in_endpoint);
		return has_time;
	}

	left_ms = time_left_ms(deadline);
	endpoint->has_turn = true;
	/* A call that is about to return takes no new message into its own memory. */
	endpoint->reader = left_ms || (receiver && receiver->source) ? receiver : NULL;
	ibs_round_run(endpoint, left_ms);
	endpoint->reader = NULL;
	endpoint->has_turn = false;
	return left_ms;
}

/* If the turn is free, sees that somebody will take it. */
void ibs_turn_leave(struct ibs_endpoint *endpoint)
{
	if (endpoint->has_turn)
		return;

	if (!TAILQ_EMPTY(&endpoint->waiters) && !endpoint->is_shut)
		pthread_cond_signal(&TAILQ_FIRST(&endpoint->waiters)->woken);
	else if (endpoint->thread_awaits_turn || needs_thread(endpoint))
		pthread_cond_signal(&endpoint->thread_woken);
}

/* Returns when the turn is free, and either it is needed or no call has wanted it for a while. */
static void stand_back(struct ibs_endpoint *endpoint)
{
	uint64_t turns;

	do {
		struct deadline deadline = deadline_after(STAND_BACK_MS);

		turns = endpoint->turns;
		if (!endpoint->has_turn && TAILQ_EMPTY(&endpoint->waiters) &&
		    needs_thread(endpoint))
			return;
		wait_until(&endpoint->thread_woken, &endpoint->lock, &deadline);
		if (endpoint->has_turn && endpoint->turns == turns) {
			endpoint->thread_awaits_turn = true;
			pthread_cond_wait(&endpoint->thread_woken, &endpoint->lock);
			endpoint->thread_awaits_turn = false;
			turns--;
		}
	} while (endpoint->has_turn || (endpoint->turns != turns && !endpoint->is_shut));
}

static void *run(void *argument)
{
	struct ibs_endpoint *endpoint = argument;

	pthread_setname_np(pthread_self(), "ibs-endpoint");
	pthread_mutex_lock(&endpoint->lock);
	for (;;) {
		if (endpoint->has_turn || !TAILQ_EMPTY(&endpoint->waiters)) {
			ibs_turn_leave(endpoint);
			stand_back(endpoint);
		}
		if (endpoint->is_shut)
			break;
		endpoint->has_turn = true;
		ibs_round_run(endpoint, IBS_FOREVER);
		endpoint->has_turn = false;
	}
	stop(endpoint);
	pthread_mutex_unlock(&endpoint->lock);
	return NULL;
}

/*
 * Makes the child's copy of an endpoint look shut down. Its memory is not
 * freed, since that would only unshare pages.
 */
static void disown(void *argument)
{
	struct ibs_endpoint *endpoint = argument;
	int *fds[] = {
		&endpoint->listener, &endpoint->epoll, &endpoint->doorbell, &endpoint->ready,
	};
	struct link *link;

	LIST_FOREACH(link, &endpoint->links, in_endpoint)
		close(link->fd);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -ESHUTDOWN;
	}
	endpoint->is_shut = true;
	endpoint->has_stopped = true;
	endpoint->nr_copies = 0;
	/* The waiters exist only in the parent. */
	TAILQ_INIT(&endpoint->waiters);
	endpoint->is_in_epoll = false;
	endpoint->thread_woken = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	endpoint->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

/* The endpoint's descriptors must be open. The caller does not hold the lock. */
int ibs_thread_start(struct ibs_endpoint *endpoint)
{
	endpoint->background = (struct background) {
		.lock = &endpoint->lock, .run = run, .disown = disown, .object = endpoint,
	};
	return ibs_round_watch(endpoint, EPOLL_CTL_ADD, &endpoint->doorbell, EPOLLIN) ?:
	       ibs_round_watch(endpoint, EPOLL_CTL_ADD, &endpoint->listener, EPOLLIN) ?:
	       ibs_background_start(&endpoint->background);
}
