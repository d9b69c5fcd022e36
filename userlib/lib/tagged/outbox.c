// SPDX-License-Identifier: MIT
/*
 * A sender with nothing ahead of it writes to the socket itself. What does not
 * fit waits in its peer's queue, and a round writes it from the sender's
 * memory. It is copied only if the sender stops waiting.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tagged.h"

#define PIECES_PER_WRITE	64
#define MESSAGES_PER_TURN	64
/* Up to this, joining the pieces costs less than passing a vector to the kernel. */
#define JOINED_SIZE		1024

struct copy {
	struct outgoing outgoing;
	struct iovec piece;
	char data[];
};

static void enqueue(struct peer *peer, struct outgoing *outgoing)
{
	TAILQ_INSERT_TAIL(&peer->queue, outgoing, in_queue);
	peer->queued += outgoing->cost;
}

static void dequeue(struct peer *peer, struct outgoing *outgoing)
{
	TAILQ_REMOVE(&peer->queue, outgoing, in_queue);
	peer->queued -= outgoing->cost;
}

/* Takes a message off the queue. Its sender is told @result; for a copy, the next flush is. */
static void finish(struct ibs_endpoint *endpoint, struct peer *peer, struct outgoing *outgoing,
		   int result)
{
	dequeue(peer, outgoing);
	if (outgoing->sender) {
		outgoing->done = true;
		outgoing->result = result;
		pthread_cond_signal(outgoing->sender);
		return;
	}

	if (result && !endpoint->lost_error) {
		endpoint->lost_error = result;
		snprintf(endpoint->lost_peer, sizeof(endpoint->lost_peer), "%s", peer->name);
	}
	if (!--endpoint->nr_copies || result)
		pthread_cond_broadcast(&endpoint->changed);
	free(outgoing);
}

/* Until relock(), the message stays in its queue and the peer keeps its links. */
static void unlock_for(struct ibs_endpoint *endpoint, struct peer *peer, struct outgoing *outgoing)
{
	outgoing->busy = true;
	peer->busy++;
	pthread_mutex_unlock(&endpoint->lock);
}

static void relock(struct ibs_endpoint *endpoint, struct peer *peer, struct outgoing *outgoing)
{
	pthread_mutex_lock(&endpoint->lock);
	outgoing->busy = false;
	if (!--peer->busy && peer->review_put_off)
		ibs_peer_touch(endpoint, peer);
}

static size_t unsent_frame(const struct outgoing *outgoing)
{
	return sizeof(outgoing->frame) - smaller(outgoing->sent, sizeof(outgoing->frame));
}

static size_t unsent_body(const struct outgoing *outgoing)
{
	return outgoing->length - outgoing->sent - unsent_frame(outgoing);
}

/* Returns how many pieces it has put in @vector. */
static size_t gather(struct iovec *vector, struct outgoing *outgoing)
{
	const struct iovec *piece = outgoing->piece;
	size_t count = 0, offset = outgoing->offset;

	if (unsent_frame(outgoing))
		vector[count++] = (struct iovec) {
			(char *)&outgoing->frame + outgoing->sent, unsent_frame(outgoing)
		};
	for (size_t left = unsent_body(outgoing); left && count < PIECES_PER_WRITE; piece++) {
		size_t len = piece->iov_len - offset;

		if (len)
			vector[count++] = (struct iovec) { (char *)piece->iov_base + offset, len };
		left -= len;
		offset = 0;
	}
	return count;
}

static ssize_t write_vector(int fd, struct iovec *vector, size_t count, size_t most)
{
	char joined[JOINED_SIZE], *end = joined;

	if (most > sizeof(joined))
		return sendmsg(fd, &(struct msghdr) { .msg_iov = vector, .msg_iovlen = count },
			       MSG_NOSIGNAL);

	for (size_t i = 0; i < count; i++)
		end = mempcpy(end, vector[i].iov_base, vector[i].iov_len);
	return send(fd, joined, end - joined, MSG_NOSIGNAL);
}

static void advance(struct outgoing *outgoing, size_t bytes)
{
	outgoing->offset += bytes - smaller(bytes, unsent_frame(outgoing));
	outgoing->sent += bytes;
	while (outgoing->offset && outgoing->offset >= outgoing->piece->iov_len)
		outgoing->offset -= outgoing->piece++->iov_len;
}

static void fail_writing(struct ibs_endpoint *endpoint, struct peer *peer, int error)
{
	peer->primary->write_error = error;
	ibs_peer_touch(endpoint, peer);
}

/* Returns the message that may be written now, or NULL. */
static struct outgoing *next_to_write(const struct peer *peer)
{
	struct outgoing *outgoing = TAILQ_FIRST(&peer->queue);
	const struct link *link = peer->primary;

	if (!link || link->state != LINK_OPEN || link->error || link->write_error)
		return NULL;
	return outgoing && !outgoing->busy ? outgoing : NULL;
}

/*
 * Makes one write of the queue's first message, with the lock released. Returns
 * true if the message has left the queue.
 */
static bool write_first(struct ibs_endpoint *endpoint, struct peer *peer)
{
	struct outgoing *outgoing = TAILQ_FIRST(&peer->queue);
	struct iovec vector[PIECES_PER_WRITE];
	const struct link *link = peer->primary;
	size_t count;
	ssize_t sent;

	if (outgoing->length - sizeof(outgoing->frame) > link->peer_max_message) {
		finish(endpoint, peer, outgoing, -EMSGSIZE);
		return true;
	}

	count = gather(vector, outgoing);
	unlock_for(endpoint, peer, outgoing);
	sent = write_vector(link->fd, vector, count, outgoing->length - outgoing->sent);
	sent = sent < 0 ? -errno : sent;
	relock(endpoint, peer, outgoing);

	if (sent > 0)
		advance(outgoing, sent);
	else if (sent != -EAGAIN)
		fail_writing(endpoint, peer, sent);
	if (outgoing->sent == outgoing->length) {
		finish(endpoint, peer, outgoing, 0);
		return true;
	}
	/* A sender that timed out during the write is waiting for outgoing->busy to clear. */
	if (outgoing->sender && outgoing->result)
		pthread_cond_signal(outgoing->sender);
	return false;
}

/* A round calls this when a socket has room. The limit keeps it fair to other links. */
void ibs_outbox_write(struct ibs_endpoint *endpoint, struct peer *peer)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++)
		if (!next_to_write(peer) || !write_first(endpoint, peer))
			break;
}

/*
 * Empties the queue of a peer that is not busy. A message whose route now leads
 * to another peer moves to that peer's queue, and the others fail with @error.
 */
void ibs_outbox_fail(struct ibs_endpoint *endpoint, struct peer *peer, int error)
{
	struct outgoing *outgoing;

	while ((outgoing = TAILQ_FIRST(&peer->queue))) {
		struct peer *other = outgoing->route->peer;

		if (other == peer) {
			finish(endpoint, peer, outgoing, error);
			continue;
		}
		dequeue(peer, outgoing);
		enqueue(other, outgoing);
		ibs_peer_touch(endpoint, other);
	}
}

/* Tells the next round that the queue has changed, so that it dials, writes or stops writing. */
static void hand_over(struct ibs_endpoint *endpoint, struct peer *peer)
{
	if (peer->primary)
		ibs_link_watch(endpoint, peer->primary);
	else
		ibs_peer_touch(endpoint, peer);
}

static struct copy *make_copy(const struct outgoing *outgoing)
{
	size_t length = unsent_body(outgoing), offset = outgoing->offset;
	struct copy *copy = malloc(sizeof(*copy) + length);
	const struct iovec *piece = outgoing->piece;

	if (!copy)
		return NULL;
	copy->piece = (struct iovec) { copy->data, length };
	for (char *to = copy->data; to < copy->data + length; piece++, offset = 0)
		if (piece->iov_len)
			to = mempcpy(to, (char *)piece->iov_base + offset, piece->iov_len - offset);
	return copy;
}

/* Puts a copy in the place of a message whose sender is leaving. */
static int leave_a_copy(struct ibs_endpoint *endpoint, struct peer *peer, struct outgoing *outgoing)
{
	struct copy *copy;

	unlock_for(endpoint, peer, outgoing);
	copy = make_copy(outgoing);
	relock(endpoint, peer, outgoing);
	if (!copy) {
		/* The peer would take the next message for the rest of this one. */
		if (outgoing->sent)
			fail_writing(endpoint, peer, -ENOMEM);
		return -ENOMEM;
	}

	copy->outgoing = *outgoing;
	copy->outgoing.piece = &copy->piece;
	copy->outgoing.offset = 0;
	copy->outgoing.sender = NULL;
	copy->outgoing.cost = sizeof(*copy) + copy->piece.iov_len;
	TAILQ_INSERT_BEFORE(outgoing, &copy->outgoing, in_queue);
	peer->queued += copy->outgoing.cost;
	endpoint->nr_copies++;
	if (!endpoint->has_turn)
		ibs_peer_ring(endpoint);
	return 0;
}

/* Returns what to tell a sender that will not wait any longer. */
static int stop_waiting(struct ibs_endpoint *endpoint, struct outgoing *outgoing, int timeout_ms)
{
	struct peer *peer = outgoing->route->peer;
	int err;

	if (peer->primary && peer->primary->write_error)
		err = peer->primary->write_error;
	else if (outgoing->sent || (!timeout_ms && peer->queued < endpoint->options.max_queued))
		err = leave_a_copy(endpoint, peer, outgoing);
	else
		err = timeout_ms ? -ETIMEDOUT : -EAGAIN;
	dequeue(peer, outgoing);
	hand_over(endpoint, peer);
	return err;
}

/* Queues a message that has its route, and writes it if nothing is ahead. */
void ibs_outbox_begin(struct ibs_endpoint *endpoint, struct outgoing *outgoing)
{
	struct peer *peer = outgoing->route->peer;

	enqueue(peer, outgoing);
	if (next_to_write(peer) == outgoing)
		write_first(endpoint, peer);
	hand_over(endpoint, peer);
}

/* Its sender has waited for as long as it will. Returns what to tell it. */
int ibs_outbox_end(struct ibs_endpoint *endpoint, struct outgoing *outgoing, int timeout_ms)
{
	if (!outgoing->done)
		outgoing->result = -ETIMEDOUT;
	while (outgoing->busy)
		pthread_cond_wait(outgoing->sender, &endpoint->lock);
	return outgoing->done ? outgoing->result : stop_waiting(endpoint, outgoing, timeout_ms);
}
