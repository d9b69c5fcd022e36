/* SPDX-License-Identifier: MIT */
/*
 * The tagged endpoint sends and receives tagged messages over stream sockets.
 * A peer is another endpoint, a link is one socket to a peer, and a route is a
 * name that the program uses for a peer.
 *
 * Each file calls only those that are listed after it:
 *
 *	endpoint.c	opens and closes an endpoint
 *	calls.c		has the calls that send and receive
 *	thread.c	runs the endpoint's thread, which takes the turn while no call does
 *	round.c		serves the sockets and the timers
 *	review.c	chooses the link that we send on, and frees links and peers
 *	reader.c	parses a link's bytes into greetings and messages
 *	outbox.c	queues and writes messages
 *	inbox.c		stores received messages
 *	link.c		manages one stream socket
 *	peer.c		keeps the tables of peers and routes
 *
 * One thread at a time has the turn: a call that waits, or else the endpoint's own.
 * Only that one reads sockets, makes or frees links, and frees peers and routes. Code
 * that needs it to act on a peer calls ibs_peer_touch(), and it later runs ibs_review()
 * on that peer. That is how a lower file reports an event without calling upward.
 *
 * endpoint->lock guards the endpoint and all that it owns. A function that is
 * declared here and takes an open endpoint needs the lock held, except for
 * enter() and ibs_thread_start(). The lock is released to wait, to resolve a name,
 * and to read, write or copy a message.
 */
#ifndef LIBIBS_TAGGED_H
#define LIBIBS_TAGGED_H

#include "../background.h"
#include "../deadline.h"
#include "../name.h"
#include "frame.h"

#define STAGE_SIZE	8192

/*
 * A name that the program has sent to. The route is freed when the connection
 * to its peer fails, so that the next send resolves the name again.
 */
struct route {
	const char *name;		/* first, as the key of its table */
	struct addresses addresses;
	size_t tried;			/* how many of @addresses have failed */
	struct peer *peer;

	LIST_ENTRY(route) in_peer;
};

enum link_state {
	LINK_CONNECTING,
	LINK_DIALLED,			/* our greeting awaits an answer */
	LINK_ANONYMOUS,			/* we have accepted it, and await a greeting */
	LINK_OFFERED,			/* the peer's greeting awaits our answer */
	LINK_OPEN,
};

/* One stream socket. It is freed once it has failed, or at shutdown. */
struct link {
	LIST_ENTRY(link) in_endpoint;
	int fd;
	bool was_accepted;
	enum link_state state;
	uint32_t events;		/* what epoll watches; 0 if it is not there */
	int error;			/* if set, the link has failed and will be freed */
	int write_error;		/* if set, we write no more but still read */
	union address local;
	uint64_t peer_id;
	size_t peer_max_message;

	LIST_ENTRY(link) in_peer;
	TAILQ_ENTRY(link) in_ungreeted;
	struct peer *peer;		/* NULL in LINK_ANONYMOUS */
	int64_t greeting_due;		/* 0 unless it is in endpoint->ungreeted */

	TAILQ_ENTRY(link) in_stalled;
	bool stalled;			/* reading waits until there is memory for @next */
	bool asked_for;			/* a receiver asked for the tag during this stall */
	struct ibs_envelope next;	/* describes the stalled or arriving message */

	struct message *message;	/* the message that is arriving, or NULL */
	char *body;			/* where it goes: its own memory, or a receiver's */
	size_t arrived;			/* bytes of its body that have been read */
	size_t milestone;		/* @arrived, when it last counted as progress */
	unsigned int idle_ticks;	/* ticks since @milestone was set */
	size_t start, end;		/* bounds of the unparsed bytes in @stage */
	char stage[STAGE_SIZE];
};

/*
 * Another endpoint, known by the address at which it listens. A review frees
 * the peer once it has no link and no received message is charged to it.
 */
struct peer {
	const char *name;		/* first, as the key of its table */
	union address address;

	LIST_ENTRY(peer) in_endpoint;
	LIST_HEAD(, route) routes;
	LIST_HEAD(, link) links;
	struct link *primary;		/* the link that we send on, or are dialling */

	TAILQ_HEAD(outgoing_queue, outgoing) queue;
	size_t queued;			/* memory used by the copies in @queue */
	unsigned int busy;		/* threads that use the peer without the lock */
	bool review_put_off;		/* a review is due when @busy falls to 0 */

	TAILQ_ENTRY(peer) in_touched;
	bool touched;			/* the peer awaits a review in endpoint->touched */

	size_t held;			/* memory in its unclaimed and arriving messages */
};

/*
 * A message in a peer's queue. It is on the stack of its sender while that
 * waits. If the sender leaves first, a copy on the heap may take its place.
 */
struct outgoing {
	TAILQ_ENTRY(outgoing) in_queue;
	struct route *route;
	struct frame frame;
	size_t sent, length;		/* in bytes; both include @frame */
	const struct iovec *piece;	/* the next byte is at @offset of this one */
	size_t offset;
	bool busy;			/* a thread is writing or copying it, unlocked */

	pthread_cond_t *sender;		/* NULL for a copy, which the queue owns */
	size_t cost;			/* a copy's memory */
	bool done;
	int result;			/* before @done, nonzero if the sender timed out */
};

/* What a message's memory counts against. */
enum account {
	ACCOUNT_SHARED,			/* max_unclaimed, and the reserve above it */
	ACCOUNT_ALLOWANCES,		/* the small amount that each peer may add to that */
	NR_ACCOUNTS,
	NO_ROOM = NR_ACCOUNTS,
};

/* A received message. The receiver that claims it owns it, and @peer may then be freed. */
struct message {
	struct ibs_message public;
	struct peer *peer;
	enum account account;

	TAILQ_ENTRY(message) in_mailbox, in_unclaimed;
	max_align_t data[];
};

/* A call that waits. It is on that call's stack. */
struct waiter {
	TAILQ_ENTRY(waiter) in_endpoint;
	pthread_cond_t woken;
};

/* A call that waits for a message. It is on that call's stack too. */
struct receiver {
	TAILQ_ENTRY(receiver) in_mailbox;
	struct mailbox *mailbox;	/* until it has a message */
	struct message *message;
	struct waiter waiter;

	/* While it has the turn, a large message may be read straight into its memory. */
	char *data;
	size_t size;
	struct link *source;		/* the link that does so, or NULL */
	bool has_body;			/* @message came so */
};

struct ibs_endpoint {
	/* Constant once it is open. */
	struct ibs_endpoint_options options;
	char device[IBS_DEVICE_NAME_MAX];
	union address address;
	uint64_t id;
	int epoll;
	int doorbell;			/* an eventfd that ends a wait in @epoll */
	int ready;			/* the eventfd that ibs_endpoint_fd() returns */
	struct background background;

	pthread_mutex_t lock;
	pthread_cond_t changed;		/* wakes flush, shutdown and close */
	unsigned int callers;		/* threads between enter() and leave() */
	bool is_shut;			/* shutdown has begun */
	bool has_stopped;		/* the thread has freed every peer and link */
	bool is_polled;			/* @ready is kept up to date */

	TAILQ_HEAD(, waiter) waiters;	/* those without the turn */
	bool has_turn;			/* some thread has */
	bool is_in_epoll;		/* that thread waits, and has not been rung */
	struct receiver *reader;	/* that thread, if it is receiving */
	uint64_t turns;			/* counts the calls that have wanted it */
	pthread_cond_t thread_woken;
	bool thread_awaits_turn;	/* it has no timer, so the turn's holder must wake it */

	int listener;
	int64_t listen_again;		/* when to retry a failed accept(), or 0 */
	void *peer_table, *route_table;

	TAILQ_HEAD(, peer) touched;
	TAILQ_HEAD(, link) ungreeted;
	LIST_HEAD(, peer) peers;
	LIST_HEAD(, link) links;
	size_t nr_accepted;

	TAILQ_HEAD(, message) unclaimed;
	TAILQ_HEAD(, link) stalled;
	void *mailboxes;
	struct mailbox *last_mailbox;	/* the last that was opened, which stays though empty */
	size_t nr_peekers;
	bool may_resume;		/* the stalled links should be retried */
	int64_t next_tick;		/* ticks run only while a link is stalled */
	size_t held[NR_ACCOUNTS];

	size_t nr_copies;		/* in all the peers' queues */
	int lost_error;			/* why a copy was first lost since the last flush */
	char lost_peer[IBS_NAME_MAX];
};

/*
 * Begins a public call by taking the lock. The call links variables on its
 * stack into the endpoint's lists, so cancellation is disabled until leave().
 */
static inline int enter(struct ibs_endpoint *endpoint)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&endpoint->lock);
	endpoint->callers++;
	return cancel_state;
}

/* Ends a public call. Once the lock is released, another thread may free the endpoint. */
static inline void leave(struct ibs_endpoint *endpoint, int cancel_state)
{
	if (!--endpoint->callers && endpoint->is_shut)
		pthread_cond_broadcast(&endpoint->changed);
	pthread_mutex_unlock(&endpoint->lock);
	pthread_setcancelstate(cancel_state, NULL);
}

static inline void wake_waiters(struct ibs_endpoint *endpoint)
{
	struct waiter *waiter;

	TAILQ_FOREACH(waiter, &endpoint->waiters, in_endpoint)
		pthread_cond_signal(&waiter->woken);
}

static inline bool has_chores(const struct ibs_endpoint *endpoint)
{
	return endpoint->may_resume || !TAILQ_EMPTY(&endpoint->touched);
}

/* peer.c */
void ibs_peer_ring(struct ibs_endpoint *endpoint);
void ibs_peer_touch(struct ibs_endpoint *endpoint, struct peer *peer);
struct peer *ibs_peer_at(struct ibs_endpoint *endpoint, const union address *address);
void ibs_peer_free(struct ibs_endpoint *endpoint, struct peer *peer);
int ibs_route_find(struct ibs_endpoint *endpoint, const char *name, struct route **route);
void ibs_routes_advance(struct ibs_endpoint *endpoint, struct peer *peer);
void ibs_routes_forget(struct ibs_endpoint *endpoint, struct peer *peer);

/* link.c */
int ibs_link_dial(struct ibs_endpoint *endpoint, struct peer *peer);
int ibs_link_accept(struct ibs_endpoint *endpoint);
void ibs_link_connected(struct ibs_endpoint *endpoint, struct link *link);
void ibs_link_greet(struct ibs_endpoint *endpoint, struct link *link);
void ibs_link_move(struct ibs_endpoint *endpoint, struct link *link, enum link_state state);
void ibs_link_watch(struct ibs_endpoint *endpoint, struct link *link);
void ibs_link_watch_anew(struct ibs_endpoint *endpoint, struct link *link);
int ibs_link_probe(const struct link *link);
void ibs_link_fail(struct ibs_endpoint *endpoint, struct link *link, int error);
void ibs_link_free(struct ibs_endpoint *endpoint, struct link *link);

/* inbox.c */
bool ibs_inbox_admit(struct ibs_endpoint *endpoint, struct link *link);
void ibs_inbox_aim(struct ibs_endpoint *endpoint, struct link *link);
void ibs_inbox_deliver(struct ibs_endpoint *endpoint, struct link *link);
void ibs_inbox_abandon(struct ibs_endpoint *endpoint, struct link *link);
void ibs_inbox_tick(struct ibs_endpoint *endpoint);
int ibs_inbox_join(struct ibs_endpoint *endpoint, struct receiver *receiver, uint64_t tag);
void ibs_inbox_leave(struct ibs_endpoint *endpoint, struct receiver *receiver);
void ibs_inbox_stop(struct ibs_endpoint *endpoint);

/* outbox.c */
void ibs_outbox_begin(struct ibs_endpoint *endpoint, struct outgoing *outgoing);
int ibs_outbox_end(struct ibs_endpoint *endpoint, struct outgoing *outgoing, int timeout_ms);
void ibs_outbox_write(struct ibs_endpoint *endpoint, struct peer *peer);
void ibs_outbox_fail(struct ibs_endpoint *endpoint, struct peer *peer, int error);

/* reader.c */
bool ibs_reader_read(struct ibs_endpoint *endpoint, struct link *link);
void ibs_reader_resume(struct ibs_endpoint *endpoint);

/* review.c */
void ibs_review(struct ibs_endpoint *endpoint, struct peer *peer);
void ibs_review_offers(struct ibs_endpoint *endpoint);

/* round.c */
int ibs_round_watch(struct ibs_endpoint *endpoint, int op, int *fd, uint32_t events);
void ibs_round_drop_ungreeted(struct ibs_endpoint *endpoint, int64_t due);
void ibs_round_review(struct ibs_endpoint *endpoint);
void ibs_round_run(struct ibs_endpoint *endpoint, int timeout_ms);

/* thread.c */
bool ibs_turn_wait(struct ibs_endpoint *endpoint, struct waiter *waiter, struct receiver *receiver,
		   const struct deadline *deadline);
void ibs_turn_leave(struct ibs_endpoint *endpoint);
int ibs_thread_start(struct ibs_endpoint *endpoint);

#endif
