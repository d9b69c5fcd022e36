/* SPDX-License-Identifier: MIT */
/*
 * The client's side of rails. A rail is one connection between one port here and one at the
 * server. A transfer is cut into shares, each of which is one batch on one rail. A target is a
 * region of the server's, with its key on each rail. Each file calls only those after it:
 *
 *	calls.c		has the program's calls
 *	thread.c	runs the event loop and the timers
 *	rail.c		dials, greets and drops a rail, and takes its messages
 *	plan.c		chooses the pairs of ports
 *	share.c		posts shares, and takes their records
 *	balance.c	chooses a share's rail and size
 *	transfer.c	makes and completes transfers
 *	target.c	asks for keys, and keeps them
 *
 * loop.lock guards all of it, and every function here needs it held, but for
 * ibs_transfer_create(). Any thread may post. Only the rails' own opens and closes sockets;
 * another that finds a rail broken leaves it an error.
 */
#ifndef LIBIBS_RAILS_H
#define LIBIBS_RAILS_H

#include "loop.h"

#define MAX_SHARES_ON_A_RAIL	64
#define MAX_SPANS_IN_A_SHARE	1024
#define SHARES_A_CALL		32

TAILQ_HEAD(shares, share);
TAILQ_HEAD(transfers, transfer);

struct cursor {
	const struct span *span;
	uint64_t offset;
};

/* It is on its rail's list, on that of the fenced, or on its transfer's reruns. */
struct share {
	struct transfer *transfer;
	struct cursor start;
	uint64_t bytes;
	struct rail *rail;		/* its last */
	uint64_t fence;			/* the token of that rail's connection */
	int64_t posted_ns;
	unsigned int runs;

	TAILQ_ENTRY(share) in_list;
};

struct transfer {
	struct ibs_record record;	/* first, since its id is the key of its table */
	struct ibs_memory *memory;
	struct ticket ticket;
	struct target *target;
	unsigned int node;
	uint64_t bytes, remote_end;
	int64_t deadline;

	struct cursor next;		/* the first byte that is in no share */
	uint64_t left;
	struct shares reruns;
	size_t nr_shares;
	uint64_t sharing, refusing;	/* a bit for each rail that has had a share, or cannot */
	int refusal;
	bool is_waiting;		/* for a rail to take more of it */
	bool is_overdue;		/* so it waits for no rail and no fence */
	bool is_done;
	pthread_cond_t *waiter;		/* of a call that waits for this one */

	TAILQ_ENTRY(transfer) in_running, in_line;
	struct span spans[];		/* with offsets in the two regions */
};

struct key {
	uint64_t connection;		/* the rail's, when it was asked for; else it is void */
	bool is_answered;
	uint8_t status, access;
	struct ibs_remote remote;
};

struct target {
	uint64_t server, region, token;	/* first, as the key of its table */
	size_t users;
	bool is_spoiled;		/* a key has been refused, so it is not kept unused */

	TAILQ_ENTRY(target) in_unused;
	struct key keys[IBS_MAX_RAILS];
};

enum rail_state { RAIL_DOWN, RAIL_CONNECTING, RAIL_GREETING, RAIL_UP };

/* How fast a rail has been. Both sums lose an eighth with each share. */
struct pace {
	double bytes, ns;
	int64_t last_ns;		/* when the last share completed */
	int64_t passed_over_ns;		/* the time that faster rails have worked without it since */
};

struct rail {
	struct channel channel;
	enum rail_state state;
	int error;			/* why the thread must drop it */
	uint64_t connection;		/* numbers all connections, from 1 */
	uint64_t token;			/* the server's name for this one */
	int64_t due;			/* to dial, or to have an answer */
	int64_t pause_ms;
	size_t unanswered;

	struct in6_addr local, peer;
	char device[IBS_DEVICE_NAME_MAX];
	unsigned int local_node, peer_node;
	bool is_planned;		/* both addresses are on usable ports */
	bool was_tried, was_up;

	struct shares posted;
	size_t nr_posted;
	uint64_t posted_bytes;
	struct pace pace;
	uint64_t bytes, failures;
};

/* Shares that count as posted, and go to the module in one call before the lock is released. */
struct staged {
	size_t count, nr_pieces;
	uint64_t short_rails;		/* a bit for each that must wait for a record first */
	struct ibs_submission submissions[SHARES_A_CALL];
	struct ibs_request requests[2 * MAX_SPANS_IN_A_SHARE];
	struct ibs_piece pieces[2 * MAX_SPANS_IN_A_SHARE];
};

struct ibs_rails {
	struct loop loop;
	struct addresses addresses;	/* of the server's name */
	int queue;
	int ready;			/* the eventfd that ibs_rails_fd() returns, or -1 */
	pthread_cond_t changed;		/* wakes all waits but that for one transfer */
	size_t callers;
	bool has_stopped;

	/* While no rail is up, the guide dials the name by whichever port the kernel chooses. */
	struct rail at[IBS_MAX_RAILS], guide;
	size_t nr_rails, nr_up;		/* the slots that have been used; those that are up */
	size_t next_address;
	uint64_t connections;
	uint64_t server;		/* its id, as the rails that are up have it */
	struct place places[MAX_PLACES];	/* the server's */
	size_t nr_places;
	int64_t wanted_since;		/* when a transfer began to wait with no rail up */
	int64_t refused_since;
	int dial_error;			/* set once every address of the name has failed */
	char reason[IBS_REASON_TEXT_MAX];

	void *by_id;
	size_t nr_transfers;
	struct transfers running, waiting, done;
	int64_t deadline;		/* no transfer's is earlier */
	size_t turn;			/* the rail that wins a tie */
	struct shares fenced;		/* writes that may still land, by rail */

	void *targets;
	size_t nr_unused;

	TAILQ_HEAD(, target) unused;

	struct staged staged;
};

#define for_each_rail(each, rails) \
	for (struct rail *each = (rails)->at; each < (rails)->at + (rails)->nr_rails; each++)

static inline uint64_t bit_of(const struct ibs_rails *rails, const struct rail *rail)
{
	return 1ULL << (rail - rails->at);
}

static inline bool is_working(const struct rail *rail)
{
	return rail->state == RAIL_UP && !rail->error;
}

static inline void break_rail(struct ibs_rails *rails, struct rail *rail, int error)
{
	if (rail->error)
		return;
	rail->error = error;
	ibs_loop_ring(&rails->loop);
}

/* For a message that the server answers. */
static inline void ask(struct ibs_rails *rails, struct rail *rail, struct message *message,
		       size_t size)
{
	int err = ibs_channel_send(&rail->channel, message, size);

	if (err)
		break_rail(rails, rail, err);
	if (rail->unanswered++)
		return;
	rail->due = now_ms() + rails->loop.options.patience_ms;
	ibs_loop_ring(&rails->loop);
}

/* target.c */
struct target *ibs_target_get(struct ibs_rails *rails, const struct ticket *ticket);
void ibs_target_put(struct ibs_rails *rails, struct target *target);
const struct key *ibs_target_key(struct ibs_rails *rails, struct target *target, struct rail *rail);
void ibs_target_take_key(struct ibs_rails *rails, struct rail *rail, const struct message *answer);
void ibs_target_forget_keys(struct target *target);

/* transfer.c */
int ibs_transfer_create(struct transfer **made, const struct ibs_transfer *given);
int ibs_transfer_accept(struct ibs_rails *rails, struct transfer *transfer);
int ibs_transfer_compare(const void *a, const void *b);
void ibs_transfer_set_waiting(struct ibs_rails *rails, struct transfer *transfer, bool is_waiting);
void ibs_transfer_end_share(struct ibs_rails *rails, struct share *share);
void ibs_transfer_rerun(struct ibs_rails *rails, struct share *share);
void ibs_transfer_fail(struct ibs_rails *rails, struct transfer *transfer, enum ibs_status status,
		       int error);
void ibs_transfer_offer(struct ibs_rails *rails, struct transfer *transfer);
void ibs_transfer_withdraw(struct ibs_rails *rails, struct transfer *transfer);

/* balance.c */
struct rail *ibs_balance_choose(struct ibs_rails *rails, const struct transfer *transfer,
				uint64_t keyed, uint64_t *size);
void ibs_balance_note(struct ibs_rails *rails, const struct share *share);

/* share.c */
void ibs_shares_post(struct ibs_rails *rails);
void ibs_shares_reap(struct ibs_rails *rails);
void ibs_shares_cancel(struct ibs_rails *rails, const struct transfer *transfer);
void ibs_shares_ask_fence(struct ibs_rails *rails, struct rail *by, uint64_t token);
void ibs_shares_ask_fences(struct ibs_rails *rails, struct rail *by);
void ibs_shares_unfence(struct ibs_rails *rails, const uint64_t *token);

/* plan.c */
void ibs_plan(struct ibs_rails *rails);
struct rail *ibs_plan_slot(struct ibs_rails *rails, const struct in6_addr *local,
			   const struct in6_addr *peer);

/* rail.c */
void ibs_rail_serve(struct ibs_rails *rails, struct rail *rail);
void ibs_rail_drop(struct ibs_rails *rails, struct rail *rail);
int64_t ibs_rails_review(struct ibs_rails *rails);

/* thread.c */
int ibs_rails_start(struct ibs_rails *rails);

static inline int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#endif
