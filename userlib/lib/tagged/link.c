// SPDX-License-Identifier: MIT
/* A link is one stream socket. This file dials, accepts, greets, watches and closes it. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tagged.h"

#define GREETING_PATIENCE_MS	30000

static uint32_t wanted_events(const struct link *link)
{
	const struct peer *peer = link->peer;
	bool writes;

	if (link->error)
		return 0;
	if (link->state == LINK_CONNECTING)
		return EPOLLOUT;

	writes = link->state == LINK_OPEN && link == peer->primary && !link->write_error &&
		 !TAILQ_EMPTY(&peer->queue) && !TAILQ_FIRST(&peer->queue)->busy;
	return (link->stalled ? 0 : EPOLLIN | EPOLLRDHUP) | (writes ? EPOLLOUT : 0);
}

/*
 * Makes epoll look at the link anew. It reports only edges, which spares a poll of
 * the socket after each message. A link that waits for nothing is removed, because
 * epoll would still report its errors.
 */
void ibs_link_watch_anew(struct ibs_endpoint *endpoint, struct link *link)
{
	uint32_t events = wanted_events(link);
	struct epoll_event event = { .events = events | EPOLLET, .data.ptr = link };
	int op = !events ? EPOLL_CTL_DEL : link->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (!events && !link->events)
		return;
	/* Only adding can fail. */
	if (epoll_ctl(endpoint->epoll, op, link->fd, &event) && op == EPOLL_CTL_ADD)
		ibs_link_fail(endpoint, link, -errno);
	else
		link->events = events;
}

/* Brings epoll up to date with what the link waits for. */
void ibs_link_watch(struct ibs_endpoint *endpoint, struct link *link)
{
	if (wanted_events(link) != link->events)
		ibs_link_watch_anew(endpoint, link);
}

static void stop_timing(struct ibs_endpoint *endpoint, struct link *link)
{
	if (link->greeting_due)
		TAILQ_REMOVE(&endpoint->ungreeted, link, in_ungreeted);
	link->greeting_due = 0;
}

/* Changes the state. Each state that awaits a greeting or an answer has a time limit. */
void ibs_link_move(struct ibs_endpoint *endpoint, struct link *link, enum link_state state)
{
	link->state = state;
	stop_timing(endpoint, link);
	if (state != LINK_CONNECTING && state != LINK_OPEN) {
		link->greeting_due = now_ms() + GREETING_PATIENCE_MS;
		TAILQ_INSERT_TAIL(&endpoint->ungreeted, link, in_ungreeted);
	}
	ibs_link_watch(endpoint, link);
}

/*
 * Returns an error if the other end is known to be gone. It does not wait: if
 * that end has vanished unnoticed, the check makes the socket fail soon.
 */
int ibs_link_probe(const struct link *link)
{
	struct ibs_check_args request = { .flags = IBS_CHECK_DONTWAIT };

	return ioctl(link->fd, IBS_IOC_CHECK, &request) ? -errno : 0;
}

/*
 * Marks the link as failed, and leaves it for the review of its peer to free. A
 * link with no peer gets no review, so the round frees it as soon as it has
 * finished serving it.
 */
void ibs_link_fail(struct ibs_endpoint *endpoint, struct link *link, int error)
{
	link->error = link->error ?: error;
	if (link->events)
		epoll_ctl(endpoint->epoll, EPOLL_CTL_DEL, link->fd, NULL);
	link->events = 0;
	if (link->peer) {
		stop_timing(endpoint, link);
		ibs_peer_touch(endpoint, link->peer);
	}
}

void ibs_link_free(struct ibs_endpoint *endpoint, struct link *link)
{
	/* A child of fork() may have the socket open, so closing it is not enough. */
	if (link->events)
		epoll_ctl(endpoint->epoll, EPOLL_CTL_DEL, link->fd, NULL);
	shutdown(link->fd, SHUT_WR);
	/* Unread data would make the close a reset, which drops what is still unsent. */
	recv(link->fd, link->stage, INT32_MAX, MSG_TRUNC);
	close(link->fd);

	stop_timing(endpoint, link);
	if (link->peer)
		LIST_REMOVE(link, in_peer);
	LIST_REMOVE(link, in_endpoint);
	endpoint->nr_accepted -= link->was_accepted;
	free(link);
}

/* The new link owns @fd. On failure, @fd is closed. */
static struct link *new_link(struct ibs_endpoint *endpoint, int fd)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link) {
		close(fd);
		return NULL;
	}
	link->fd = fd;
	LIST_INSERT_HEAD(&endpoint->links, link, in_endpoint);
	return link;
}

static int start_connect(const struct ibs_endpoint *endpoint, int fd, const struct peer *peer)
{
	union address source = endpoint->address;

	port_of(&source) = 0;
	if (!ibs_name_is_wildcard(&source) && bind(fd, &source.sa, sizeof(source)))
		return -errno;
	if (connect(fd, &peer->address.sa, sizeof(peer->address)) && errno != EINPROGRESS)
		return -errno;
	return 0;
}

/* Starts a connection to @peer, and makes it the primary link. */
int ibs_link_dial(struct ibs_endpoint *endpoint, struct peer *peer)
{
	int fd = ibs_open_socket(peer->address.sa.sa_family, endpoint->device, -1);
	struct link *link;
	int err;

	if (fd < 0)
		return fd;
	link = new_link(endpoint, fd);
	if (!link)
		return -ENOMEM;
	err = start_connect(endpoint, fd, peer);
	if (err) {
		ibs_link_free(endpoint, link);
		return err;
	}

	link->peer = peer;
	LIST_INSERT_HEAD(&peer->links, link, in_peer);
	peer->primary = link;
	ibs_link_move(endpoint, link, LINK_CONNECTING);
	return 0;
}

/* Takes one connection from the listener. */
int ibs_link_accept(struct ibs_endpoint *endpoint)
{
	int fd = accept4(endpoint->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct link *link;

	if (fd < 0)
		return -errno;
	if (endpoint->nr_accepted >= endpoint->options.max_peers) {
		close(fd);
		return 0;
	}
	link = new_link(endpoint, fd);
	if (!link)
		return -ENOMEM;

	link->was_accepted = true;
	endpoint->nr_accepted++;
	link->local = ibs_name_of_socket(fd, false);
	ibs_link_move(endpoint, link, LINK_ANONYMOUS);
	if (link->error)
		ibs_link_free(endpoint, link);
	return 0;
}

/* Sends our greeting. Nothing precedes it on the stream, so the socket has room for all of it. */
void ibs_link_greet(struct ibs_endpoint *endpoint, struct link *link)
{
	struct greeting greeting = {
		.magic = htobe32(GREETING_MAGIC),
		.version = FRAME_VERSION,
		.oldest_version = FRAME_VERSION,
		.port = port_of(&endpoint->address),
		.max_message = htobe32(endpoint->options.max_message),
		.id = htobe64(endpoint->id),
	};
	ssize_t sent = send(link->fd, &greeting, sizeof(greeting), MSG_NOSIGNAL);

	if (sent != sizeof(greeting))
		ibs_link_fail(endpoint, link, sent < 0 ? -errno : -ENOBUFS);
}

/* Called when connect() has ended. If it failed, sending the greeting reports its error. */
void ibs_link_connected(struct ibs_endpoint *endpoint, struct link *link)
{
	link->local = ibs_name_of_socket(link->fd, false);
	ibs_link_greet(endpoint, link);
	if (!link->error)
		ibs_link_move(endpoint, link, LINK_DIALLED);
}
