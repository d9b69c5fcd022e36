// SPDX-License-Identifier: MIT
/*
 * A message is given all its memory when its frame is read. If there is none to
 * give, its link stalls, and the stream holds the sender back. Memory is kept
 * in reserve for small messages and for those that a receiver wants, so that a
 * flood of others cannot keep them out. A sender that stops in the middle of a
 * message loses its link if another link needs that memory.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "tagged.h"

/*
 * Each peer may hold this much even when max_unclaimed is used up. All such
 * allowances together are limited to max_peers times this.
 */
#define PEER_ALLOWANCE		(64 * 1024)
/* A message is also charged for its mailbox, the peer that it keeps alive, and malloc()'s use. */
#define MESSAGE_OVERHEAD	(sizeof(struct message) + sizeof(struct mailbox) + \
				 sizeof(struct peer) + IBS_NAME_MAX + 128)
/*
 * An arriving message is idle if it gains fewer than LEAST_PROGRESS bytes in
 * IDLE_TICKS ticks, so a sender cannot keep its memory by sending a trickle.
 */
#define LEAST_PROGRESS		(64 * 1024)
#define IDLE_TICKS		5

/*
 * A mailbox holds the unclaimed messages of one tag, or the receivers that wait
 * for that tag, but never both. It is freed when it is empty and another has been opened.
 */
struct mailbox {
	uint64_t tag;			/* first, as the key of its table */

	TAILQ_HEAD(, message) messages;
	TAILQ_HEAD(, receiver) receivers;
};

static int compare_tags(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static struct mailbox *find_mailbox(const struct ibs_endpoint *endpoint, uint64_t tag)
{
	struct mailbox **found;

	if (endpoint->last_mailbox && endpoint->last_mailbox->tag == tag)
		return endpoint->last_mailbox;
	found = tfind(&tag, &endpoint->mailboxes, compare_tags);
	return found ? *found : NULL;
}

static void close_if_empty(struct ibs_endpoint *endpoint, struct mailbox *mailbox)
{
	if (mailbox != endpoint->last_mailbox && TAILQ_EMPTY(&mailbox->messages) &&
	    TAILQ_EMPTY(&mailbox->receivers)) {
		tdelete(mailbox, &endpoint->mailboxes, compare_tags);
		free(mailbox);
	}
}

static void set_last_mailbox(struct ibs_endpoint *endpoint, struct mailbox *mailbox)
{
	struct mailbox *old = endpoint->last_mailbox;

	endpoint->last_mailbox = mailbox;
	if (old)
		close_if_empty(endpoint, old);
}

static struct mailbox *open_mailbox(struct ibs_endpoint *endpoint, uint64_t tag)
{
	struct mailbox *mailbox = find_mailbox(endpoint, tag);

	if (mailbox)
		return mailbox;
	mailbox = malloc(sizeof(*mailbox));
	if (!mailbox)
		return NULL;

	mailbox->tag = tag;
	TAILQ_INIT(&mailbox->messages);
	TAILQ_INIT(&mailbox->receivers);
	if (!tsearch(mailbox, &endpoint->mailboxes, compare_tags)) {
		free(mailbox);
		return NULL;
	}
	set_last_mailbox(endpoint, mailbox);
	return mailbox;
}

static void retry_stalled(struct ibs_endpoint *endpoint)
{
	if (endpoint->may_resume || TAILQ_EMPTY(&endpoint->stalled))
		return;
	endpoint->may_resume = true;
	ibs_peer_ring(endpoint);
}

static size_t cost_of(const struct ibs_envelope *envelope)
{
	return envelope->length + MESSAGE_OVERHEAD;
}

static void uncharge(struct ibs_endpoint *endpoint, struct message *message)
{
	size_t cost = cost_of(&message->public.envelope);
	struct peer *peer = message->peer;

	endpoint->held[message->account] -= cost;
	peer->held -= cost;
	if (!peer->held && LIST_EMPTY(&peer->links))
		ibs_peer_touch(endpoint, peer);
	retry_stalled(endpoint);
}

static bool is_wanted(const struct ibs_endpoint *endpoint, const struct link *link)
{
	const struct mailbox *mailbox = find_mailbox(endpoint, link->next.tag);

	return link->asked_for || (mailbox && !TAILQ_EMPTY(&mailbox->receivers));
}

/* Returns the account that would pay for link->next if the accounts stood at @held. */
static enum account find_room(const struct ibs_endpoint *endpoint, const struct link *link,
			      const size_t held[NR_ACCOUNTS])
{
	const struct ibs_endpoint_options *options = &endpoint->options;
	uint64_t reserve = 2 * ((uint64_t)options->max_message + MESSAGE_OVERHEAD);
	uint64_t cost = cost_of(&link->next), total = held[ACCOUNT_SHARED] + cost;

	if (total <= options->max_unclaimed)
		return ACCOUNT_SHARED;
	if (link->peer->held + cost <= PEER_ALLOWANCE &&
	    (held[ACCOUNT_ALLOWANCES] + cost - 1) / PEER_ALLOWANCE < options->max_peers)
		return ACCOUNT_ALLOWANCES;
	/*
	 * With nothing unclaimed, a program that polls would not know what to ask for. So
	 * one message may enter the reserve unasked, which leaves room for a wanted one.
	 */
	if (TAILQ_EMPTY(&endpoint->unclaimed) && held[ACCOUNT_SHARED] <= options->max_unclaimed)
		return ACCOUNT_SHARED;
	return total - options->max_unclaimed <= reserve && is_wanted(endpoint, link) ?
	       ACCOUNT_SHARED : NO_ROOM;
}

static void set_stalled(struct ibs_endpoint *endpoint, struct link *link, bool stalled)
{
	if (stalled == link->stalled)
		return;
	link->stalled = stalled;
	link->asked_for = false;
	if (stalled)
		TAILQ_INSERT_TAIL(&endpoint->stalled, link, in_stalled);
	else
		TAILQ_REMOVE(&endpoint->stalled, link, in_stalled);
	ibs_link_watch(endpoint, link);
}

/* Allocates link->message for link->next. Returns false if the link stalls or fails instead. */
bool ibs_inbox_admit(struct ibs_endpoint *endpoint, struct link *link)
{
	enum account account = find_room(endpoint, link, endpoint->held);
	size_t cost = cost_of(&link->next);
	struct message *message;

	set_stalled(endpoint, link, account == NO_ROOM);
	if (link->stalled)
		return false;

	message = malloc(sizeof(*message) + link->next.length);
	if (!message) {
		ibs_link_fail(endpoint, link, -ENOMEM);
		return false;
	}
	message->public = (struct ibs_message) { link->next, message->data };
	message->peer = link->peer;
	message->account = account;
	link->message = message;
	link->body = (char *)message->data;
	link->arrived = 0;
	link->milestone = 0;
	link->idle_ticks = 0;
	link->peer->held += cost;
	endpoint->held[account] += cost;
	return true;
}

/*
 * Before a read for link->message. If the receiver that reads is the next for it, the rest goes
 * straight to that one's memory. Only a message that has just begun moves, so that it moves once.
 */
void ibs_inbox_aim(struct ibs_endpoint *endpoint, struct link *link)
{
	struct receiver *reader = endpoint->reader;

	if (!reader || reader->source || reader->message || link->arrived > STAGE_SIZE ||
	    link->next.length <= STAGE_SIZE || link->next.length > reader->size ||
	    link->next.tag != reader->mailbox->tag ||
	    reader != TAILQ_FIRST(&reader->mailbox->receivers))
		return;

	link->body = memcpy(reader->data, link->body, link->arrived);
	reader->source = link;
}

/* The message that was going to the memory of @receiver goes on in its own. */
static void take_back(struct receiver *receiver)
{
	struct link *link = receiver->source;

	link->body = memcpy(link->message->data, link->body, link->arrived);
	receiver->source = NULL;
}

static bool is_aimed(const struct ibs_endpoint *endpoint, const struct link *link)
{
	return endpoint->reader && endpoint->reader->source == link;
}

/* Frees the partial message of a failed link, and takes the link off the stalled list. */
void ibs_inbox_abandon(struct ibs_endpoint *endpoint, struct link *link)
{
	set_stalled(endpoint, link, false);
	if (is_aimed(endpoint, link))
		endpoint->reader->source = NULL;
	if (link->message)
		uncharge(endpoint, link->message);
	free(link->message);
	link->message = NULL;
}

static bool is_idle(const struct link *link)
{
	return link->message && link->idle_ticks > IDLE_TICKS;
}

static bool would_resume(const struct ibs_endpoint *endpoint, const size_t held[NR_ACCOUNTS])
{
	const struct link *link;

	TAILQ_FOREACH(link, &endpoint->stalled, in_stalled)
		if (find_room(endpoint, link, endpoint->held) == NO_ROOM &&
		    find_room(endpoint, link, held) != NO_ROOM)
			return true;
	return false;
}

/*
 * Fails the links of idle messages, if their memory would let a stalled link go on.
 * It counts ticks and not time, so that a pause of this process is blamed on no peer.
 */
void ibs_inbox_tick(struct ibs_endpoint *endpoint)
{
	size_t held[NR_ACCOUNTS];
	struct link *link;

	memcpy(held, endpoint->held, sizeof(held));
	LIST_FOREACH(link, &endpoint->links, in_endpoint) {
		if (!link->message)
			continue;
		if (link->arrived - link->milestone >= LEAST_PROGRESS) {
			link->milestone = link->arrived;
			link->idle_ticks = 0;
		}
		link->idle_ticks++;
		if (is_idle(link))
			held[link->message->account] -= cost_of(&link->next);
	}
	if (!would_resume(endpoint, held))
		return;
	LIST_FOREACH(link, &endpoint->links, in_endpoint)
		if (is_idle(link))
			ibs_link_fail(endpoint, link, -ETIMEDOUT);
}

static void keep(struct ibs_endpoint *endpoint, struct mailbox *mailbox, struct message *message)
{
	if (TAILQ_EMPTY(&endpoint->unclaimed)) {
		if (endpoint->nr_peekers)
			wake_waiters(endpoint);
		if (endpoint->is_polled)
			eventfd_write(endpoint->ready, 1);
	}
	TAILQ_INSERT_TAIL(&mailbox->messages, message, in_mailbox);
	TAILQ_INSERT_TAIL(&endpoint->unclaimed, message, in_unclaimed);
}

/* Gives the complete link->message to a waiting receiver, or else keeps it as unclaimed. */
void ibs_inbox_deliver(struct ibs_endpoint *endpoint, struct link *link)
{
	struct mailbox *mailbox = open_mailbox(endpoint, link->next.tag);
	struct message *message = link->message;
	struct receiver *receiver;

	if (!mailbox) {
		ibs_link_fail(endpoint, link, -ENOMEM);
		return;
	}
	receiver = TAILQ_FIRST(&mailbox->receivers);
	if (is_aimed(endpoint, link) && receiver == endpoint->reader) {
		receiver->has_body = true;
		receiver->source = NULL;
	} else if (is_aimed(endpoint, link)) {
		take_back(endpoint->reader);
	}
	link->message = NULL;
	if (!receiver) {
		keep(endpoint, mailbox, message);
		return;
	}

	TAILQ_REMOVE(&mailbox->receivers, receiver, in_mailbox);
	close_if_empty(endpoint, mailbox);
	uncharge(endpoint, message);
	receiver->message = message;
	if (receiver != endpoint->reader)
		pthread_cond_signal(&receiver->waiter.woken);
}

static struct message *claim_first(struct ibs_endpoint *endpoint, struct mailbox *mailbox)
{
	struct message *message = TAILQ_FIRST(&mailbox->messages);
	eventfd_t count;

	TAILQ_REMOVE(&mailbox->messages, message, in_mailbox);
	TAILQ_REMOVE(&endpoint->unclaimed, message, in_unclaimed);
	if (endpoint->is_polled && TAILQ_EMPTY(&endpoint->unclaimed))
		eventfd_read(endpoint->ready, &count);
	close_if_empty(endpoint, mailbox);
	uncharge(endpoint, message);
	return message;
}

/*
 * Lets one link that is stalled on @tag use the reserve. The mark stays after
 * the receiver returns, so that a program that polls without waiting finds the
 * message on a later call.
 */
static void ask_for(struct ibs_endpoint *endpoint, uint64_t tag)
{
	struct link *link;

	TAILQ_FOREACH(link, &endpoint->stalled, in_stalled) {
		if (link->next.tag == tag && !link->asked_for) {
			link->asked_for = true;
			retry_stalled(endpoint);
			return;
		}
	}
}

/* Gives @receiver an unclaimed message, or else makes it wait. ibs_inbox_leave() must follow. */
int ibs_inbox_join(struct ibs_endpoint *endpoint, struct receiver *receiver, uint64_t tag)
{
	struct mailbox *mailbox = open_mailbox(endpoint, tag);

	if (!mailbox)
		return -ENOMEM;
	if (!TAILQ_EMPTY(&mailbox->messages)) {
		receiver->message = claim_first(endpoint, mailbox);
		return 0;
	}
	receiver->mailbox = mailbox;
	TAILQ_INSERT_TAIL(&mailbox->receivers, receiver, in_mailbox);
	ask_for(endpoint, tag);
	return 0;
}

void ibs_inbox_leave(struct ibs_endpoint *endpoint, struct receiver *receiver)
{
	if (receiver->source)
		take_back(receiver);
	if (receiver->message)
		return;
	TAILQ_REMOVE(&receiver->mailbox->receivers, receiver, in_mailbox);
	close_if_empty(endpoint, receiver->mailbox);
}

/* The endpoint is shut. Frees the unclaimed messages, and wakes whoever waits for one. */
void ibs_inbox_stop(struct ibs_endpoint *endpoint)
{
	struct message *message;

	while ((message = TAILQ_FIRST(&endpoint->unclaimed)))
		free(claim_first(endpoint, find_mailbox(endpoint, message->public.envelope.tag)));
	set_last_mailbox(endpoint, NULL);
	wake_waiters(endpoint);
	eventfd_write(endpoint->ready, 1);
}
