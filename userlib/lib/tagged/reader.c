// SPDX-License-Identifier: MIT
/*
 * Frames and small messages are read many at a time into the link's stage. The
 * rest of a large message is read straight into its own memory, or a receiver's.
 */
#include <stdio.h>
#include <string.h>

#include "tagged.h"

/* Moves the next @size bytes out of the stage, if it has them. */
static bool unstage(struct link *link, void *to, size_t size)
{
	if (link->end - link->start < size)
		return false;
	memcpy(to, link->stage + link->start, size);
	link->start += size;
	return true;
}

/*
 * Attaches an accepted link to its peer. The greeting gives the port at which
 * the peer listens, and the host is the one that the connection came from.
 */
static int identify(struct ibs_endpoint *endpoint, struct link *link, __be16 port)
{
	union address address = ibs_name_of_socket(link->fd, true);

	if (!address.sa.sa_family)
		return -ECONNRESET;
	port_of(&address) = port;
	link->peer = ibs_peer_at(endpoint, &address);
	if (!link->peer)
		return -ENOMEM;
	LIST_INSERT_HEAD(&link->peer->links, link, in_peer);
	return 0;
}

static int take_greeting(struct ibs_endpoint *endpoint, struct link *link,
			 const struct greeting *greeting)
{
	bool is_answer = link->state == LINK_DIALLED;
	int err;

	if (be32toh(greeting->magic) != GREETING_MAGIC || !greeting->port)
		return -EPROTO;
	if (greeting->version < FRAME_VERSION || greeting->oldest_version > FRAME_VERSION) {
		/* Answer anyway, so that the peer sees our versions and gives this error too. */
		if (!is_answer)
			ibs_link_greet(endpoint, link);
		return -EPROTONOSUPPORT;
	}
	err = is_answer ? 0 : identify(endpoint, link, greeting->port);
	if (err)
		return err;

	link->peer_id = be64toh(greeting->id);
	link->peer_max_message = be32toh(greeting->max_message);
	snprintf(link->next.sender, sizeof(link->next.sender), "%s", link->peer->name);
	ibs_link_move(endpoint, link, is_answer ? LINK_OPEN : LINK_OFFERED);
	ibs_peer_touch(endpoint, link->peer);
	return 0;
}

/* Each parse_*() function returns whether there may be more to parse. */

static bool parse_greeting(struct ibs_endpoint *endpoint, struct link *link)
{
	struct greeting greeting;
	int err = 0;

	if (link->state == LINK_OFFERED)
		err = link->start == link->end ? 0 : -EPROTO;
	else if (unstage(link, &greeting, sizeof(greeting)))
		err = take_greeting(endpoint, link, &greeting) ?: 1;
	if (err < 0)
		ibs_link_fail(endpoint, link, err);
	return err > 0;
}

static bool parse_frame(struct ibs_endpoint *endpoint, struct link *link)
{
	struct frame frame;

	if (link->stalled)
		return ibs_inbox_admit(endpoint, link);
	if (!unstage(link, &frame, sizeof(frame)))
		return false;

	link->next.tag = be64toh(frame.tag);
	link->next.length = be32toh(frame.length);
	if (be16toh(frame.magic) == FRAME_MAGIC && frame.version == FRAME_VERSION && !frame.flags &&
	    link->next.length <= endpoint->options.max_message)
		return ibs_inbox_admit(endpoint, link);
	ibs_link_fail(endpoint, link, -EPROTO);
	return false;
}

static bool parse_body(struct ibs_endpoint *endpoint, struct link *link)
{
	size_t size = smaller(link->end - link->start, link->next.length - link->arrived);

	unstage(link, link->body + link->arrived, size);
	link->arrived += size;
	if (link->arrived < link->next.length)
		return false;
	ibs_inbox_deliver(endpoint, link);
	return true;
}

static void parse(struct ibs_endpoint *endpoint, struct link *link)
{
	for (bool more = true; more && !link->error;) {
		if (link->state != LINK_OPEN)
			more = parse_greeting(endpoint, link);
		else if (link->message)
			more = parse_body(endpoint, link);
		else
			more = parse_frame(endpoint, link);
	}
}

/*
 * Reads once, to be fair to the other links, and parses the result. The lock is
 * released for the read, which is safe because only the holder of the turn frees
 * links or uses their buffers. True if more may be there already.
 */
bool ibs_reader_read(struct ibs_endpoint *endpoint, struct link *link)
{
	size_t missing = link->message ? link->next.length - link->arrived : 0;
	struct iovec vector[2] = {};
	struct msghdr header = { .msg_iov = vector, .msg_iovlen = ARRAY_SIZE(vector) };
	ssize_t got;

	/* While a message is arriving the stage is empty, and receives the bytes after it. */
	link->end -= link->start;
	memmove(link->stage, link->stage + link->start, link->end);
	link->start = 0;
	if (missing) {
		ibs_inbox_aim(endpoint, link);
		vector[0] = (struct iovec) { link->body + link->arrived, missing };
	}
	vector[1] = (struct iovec) { link->stage + link->end, STAGE_SIZE - link->end };

	pthread_mutex_unlock(&endpoint->lock);
	got = missing ? recvmsg(link->fd, &header, 0) :
			recv(link->fd, vector[1].iov_base, vector[1].iov_len, 0);
	got = got < 0 ? -errno : got ?: -ECONNRESET;
	pthread_mutex_lock(&endpoint->lock);

	if (got > 0) {
		link->arrived += smaller(got, missing);
		link->end += got - smaller(got, missing);
		parse(endpoint, link);
	} else if (got != -EAGAIN) {
		ibs_link_fail(endpoint, link, got);
	}
	return got == (ssize_t)(missing + vector[1].iov_len);
}

/* Gives each stalled link one more try. A link that stalls on a later message goes to the back. */
void ibs_reader_resume(struct ibs_endpoint *endpoint)
{
	struct link *link, *next;
	size_t count = 0;

	endpoint->may_resume = false;
	TAILQ_FOREACH(link, &endpoint->stalled, in_stalled)
		count++;
	for (link = TAILQ_FIRST(&endpoint->stalled); count--; link = next) {
		next = TAILQ_NEXT(link, in_stalled);
		parse(endpoint, link);
	}
}
