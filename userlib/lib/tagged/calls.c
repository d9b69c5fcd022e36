// SPDX-License-Identifier: MIT
/* The calls that send and receive. One that must wait serves the sockets itself, if it may. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "tagged.h"

static int send_locked(struct ibs_endpoint *endpoint, struct outgoing *outgoing,
		       struct waiter *sender, const struct deadline *deadline)
{
	ibs_outbox_begin(endpoint, outgoing);
	if (outgoing->done)
		return outgoing->result;

	while (!outgoing->done && ibs_turn_wait(endpoint, sender, NULL, deadline))
		;
	ibs_turn_leave(endpoint);
	return ibs_outbox_end(endpoint, outgoing, deadline->timeout_ms);
}

int ibs_tagged_sendv(struct ibs_endpoint *endpoint, const char *peer, uint64_t tag,
		     const struct iovec *pieces, size_t count, int timeout_ms)
{
	struct deadline deadline = deadline_after(timeout_ms);
	struct waiter sender = { .woken = PTHREAD_COND_INITIALIZER };
	struct outgoing outgoing = { .piece = pieces, .sender = &sender.woken };
	size_t length = 0;
	int cancel_state, err;

	if (!peer)
		return -EINVAL;
	for (size_t i = 0; i < count; length += pieces[i++].iov_len)
		if (pieces[i].iov_len > IBS_MAX_MESSAGE - length)
			return -EMSGSIZE;
	outgoing.length = sizeof(outgoing.frame) + length;
	outgoing.frame = (struct frame) {
		.magic = htobe16(FRAME_MAGIC),
		.version = FRAME_VERSION,
		.length = htobe32(length),
		.tag = htobe64(tag),
	};

	cancel_state = enter(endpoint);
	err = ibs_route_find(endpoint, peer, &outgoing.route) ?:
	      send_locked(endpoint, &outgoing, &sender, &deadline);
	leave(endpoint, cancel_state);
	pthread_cond_destroy(&sender.woken);
	return err;
}

int ibs_tagged_send(struct ibs_endpoint *endpoint, const char *peer, uint64_t tag,
		    const void *data, size_t length, int timeout_ms)
{
	struct iovec piece = { (void *)data, length };

	return ibs_tagged_sendv(endpoint, peer, tag, &piece, 1, timeout_ms);
}

int ibs_tagged_flush(struct ibs_endpoint *endpoint, char peer[IBS_NAME_MAX], int timeout_ms)
{
	struct deadline deadline = deadline_after(timeout_ms);
	int cancel_state = enter(endpoint), err;

	while (endpoint->nr_copies && !endpoint->lost_error &&
	       wait_until(&endpoint->changed, &endpoint->lock, &deadline))
		;
	if (peer)
		snprintf(peer, IBS_NAME_MAX, "%s", endpoint->lost_error ? endpoint->lost_peer : "");
	err = endpoint->is_shut ? -ESHUTDOWN :
				  endpoint->lost_error ?: endpoint->nr_copies ? -ETIMEDOUT : 0;
	endpoint->lost_error = 0;
	leave(endpoint, cancel_state);
	return err;
}

static int await_message(struct ibs_endpoint *endpoint, struct receiver *receiver, int timeout_ms)
{
	struct deadline deadline = deadline_after(timeout_ms);

	while (!receiver->message && !endpoint->is_shut &&
	       ibs_turn_wait(endpoint, &receiver->waiter, receiver, &deadline))
		;
	ibs_inbox_leave(endpoint, receiver);
	ibs_turn_leave(endpoint);
	return receiver->message ? 0 : endpoint->is_shut ? -ESHUTDOWN : -ETIMEDOUT;
}

static int receive(struct ibs_endpoint *endpoint, struct receiver *receiver, uint64_t tag,
		   int timeout_ms)
{
	int cancel_state = enter(endpoint);
	int err = endpoint->is_shut ? -ESHUTDOWN : ibs_inbox_join(endpoint, receiver, tag);

	if (!err && !receiver->message)
		err = await_message(endpoint, receiver, timeout_ms);
	leave(endpoint, cancel_state);
	pthread_cond_destroy(&receiver->waiter.woken);
	return err;
}

int ibs_tagged_take(struct ibs_endpoint *endpoint, uint64_t tag, struct ibs_message **taken,
		    int timeout_ms)
{
	struct receiver receiver = { .waiter.woken = PTHREAD_COND_INITIALIZER };
	int err = receive(endpoint, &receiver, tag, timeout_ms);

	*taken = err ? NULL : &receiver.message->public;
	return err;
}

void ibs_message_free(struct ibs_message *message)
{
	free(message);
}

int ibs_tagged_recv(struct ibs_endpoint *endpoint, uint64_t tag, void *data, size_t size,
		    struct ibs_envelope *envelope, int timeout_ms)
{
	struct receiver receiver = {
		.waiter.woken = PTHREAD_COND_INITIALIZER, .data = data, .size = size,
	};
	int err = receive(endpoint, &receiver, tag, timeout_ms);
	struct ibs_message *message;

	if (err)
		return err;

	message = &receiver.message->public;
	if (size && !receiver.has_body)
		memcpy(data, message->data, smaller(size, message->envelope.length));
	if (envelope)
		*envelope = message->envelope;
	err = message->envelope.length > size ? -EMSGSIZE : 0;
	ibs_message_free(message);
	return err;
}

int ibs_tagged_peek(struct ibs_endpoint *endpoint, struct ibs_envelope *envelope, int timeout_ms)
{
	struct waiter waiter = { .woken = PTHREAD_COND_INITIALIZER };
	struct deadline deadline = deadline_after(timeout_ms);
	int cancel_state = enter(endpoint), err = 0;

	endpoint->nr_peekers++;
	while (TAILQ_EMPTY(&endpoint->unclaimed) && !endpoint->is_shut &&
	       ibs_turn_wait(endpoint, &waiter, NULL, &deadline))
		;
	endpoint->nr_peekers--;
	ibs_turn_leave(endpoint);

	if (endpoint->is_shut)
		err = -ESHUTDOWN;
	else if (TAILQ_EMPTY(&endpoint->unclaimed))
		err = -ETIMEDOUT;
	else
		*envelope = TAILQ_FIRST(&endpoint->unclaimed)->public.envelope;
	leave(endpoint, cancel_state);
	pthread_cond_destroy(&waiter.woken);
	return err;
}

int ibs_endpoint_fd(struct ibs_endpoint *endpoint)
{
	int cancel_state = enter(endpoint), fd = endpoint->ready;

	if (!endpoint->is_polled && !TAILQ_EMPTY(&endpoint->unclaimed))
		eventfd_write(fd, 1);
	endpoint->is_polled = true;
	ibs_turn_leave(endpoint);
	leave(endpoint, cancel_state);
	return fd;
}
