/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An upgrade is what the TCP upper layer keeps for one socket. A detour is one attempt to move
 * its stream to a lane, until both directions are plain TCP again. It has one or none.
 *
 * The layer replaces the socket's proto_ops, and leaves TCP's own callbacks alone. No task
 * sleeps inside TCP while a lane is possible, since nothing could fetch it from there.
 *
 * Lock order, outermost first. The last two are never held together.
 *	upgrade->lock
 *	send_turn, then recv_turn
 *	lock_sock(), or the connection's lock
 */
#ifndef IBS_UPGRADE_H
#define IBS_UPGRADE_H

#include "cm/answer.h"
#include "cm/pace.h"
#include "upgrade/inbound.h"
#include "upgrade/obstacle.h"
#include "upgrade/outbound.h"

#define IBS_DEFAULT_UPGRADE_AFTER	SZ_256K
/* A peer that has lost the lane finds out within this time. */
#define IBS_RETURN_PATIENCE		(10 * HZ)
#define IBS_NEVER_DUE			U64_MAX
#define IBS_UNWANTED			IBS_OBSTACLE(NOT_ASKED, "its program keeps it on TCP")

/* Its upgrade's lock guards what is not marked otherwise. A call holds a reference. */
struct ibs_detour {
	struct ibs_upgrade *upgrade;
	struct ibs_conn *conn;
	struct ibs_inbound in;
	struct ibs_outbound out;
	struct kref ref;

	/* The socket's wake-ups, from TCP and from the lane, queue the review if it needs them. */
	struct wait_queue_entry watch;
	struct socket *watched;		/* with a reference to its inode */
	bool needs_wake_ups;
	/* The sk goes on in this after close(). It is made before the probe is sent. */
	struct socket *spare;

	struct ibs_account account;
	struct ibs_pace pace;
	bool end_is_noted;
	bool is_retired;		/* under the connection's lock */
	unsigned long began_at;
	unsigned long checked_at;	/* for obstacles */
	u64 moved;			/* by TCP and the lane, as of @moved_at */
	unsigned long moved_at;
	u32 announced_length;		/* unread when the review last woke a reader */

	/* See close.c. TCP learns of @shutdown late; it may be read without the lock. */
	int shutdown;
	u32 unread;			/* the least since both halves were shut down */
	u64 goodbye_ask;
	bool has_said_goodbye;
	bool resets;
	unsigned long resets_at;
	bool tcp_is_free;		/* it has been told, and goes on alone */
	bool is_hurried;
	unsigned long hurried_at;
	struct completion delivered;	/* what SO_LINGER waits for */
	struct completion retired;

	struct rcu_head rcu;
};

/* Its socket holds it, and after close() its detour. */
struct ibs_upgrade {
	struct sock *sk;		/* a reference */
	const struct proto_ops *plain;	/* TCP's */
	struct ibs_detour __rcu *detour;
	bool is_plain;			/* it is on TCP for good, and no detour is left */
	bool is_wanted;			/* a client has moved enough; set without the lock */
	bool has_been_read;		/* through the layer; likewise */
	u64 due;			/* the ibs_tcp_moved() at which it will have */
	/* These keep one call's bytes together. They are not held while it sleeps. */
	struct mutex send_turn, recv_turn;

	struct mutex lock;		/* guards what follows; much may be read without it */
	bool is_server;
	bool holds_doors;
	bool is_for_good;		/* it will have no other detour */
	bool is_closed;
	bool is_counted;		/* among those that stayed on TCP */
	bool has_own_after;
	bool defers_tls;		/* see ibs_ulp_set_other() */
	bool has_stepped_aside;		/* see ibs_ulp_step_aside() */
	bool is_abandoned;		/* it was closed behind our back; set without the lock */
	u32 after;
	struct ibs_session session;	/* a server's secret is constant */
	atomic_t false_proofs;
	enum ibs_reason reason;		/* why it is on TCP */
	const char *text;		/* or NULL for the reason's own */

	/* A client's next request. */
	unsigned long retry_at, pause;
	bool tries_other_door, door_was_contained;

	u64 upgrades;
	u64 rdma_sent, rdma_received;	/* by retired detours */
	u32 undelivered;		/* what a reset left of the last one's backlog */

	/* Who pays for a detour. */
	const struct cred *cred;
	struct mem_cgroup *memcg;

	struct delayed_work review;
	u32 number;
	struct kref ref;
	struct rcu_head rcu;
};

/* upgrade.c: the object, and the list of all. */
extern struct tcp_ulp_ops ibs_ulp_ops;

struct ibs_upgrade *ibs_upgrade_create(struct sock *sk, const struct proto_ops *plain,
				       work_func_t review, gfp_t gfp);
void ibs_upgrade_abandon(struct ibs_upgrade *upgrade);
void ibs_upgrade_destroy(struct ibs_upgrade *upgrade);
void ibs_upgrade_put(struct ibs_upgrade *upgrade);
struct ibs_upgrade *ibs_upgrade_get_next(const struct net *net, unsigned long *index);
void ibs_upgrade_review_in(struct ibs_upgrade *upgrade, unsigned long delay);
void ibs_upgrade_kick(struct ibs_upgrade *upgrade);
void ibs_upgrade_set_after(struct ibs_upgrade *upgrade, u32 after);
void ibs_upgrade_hold_doors(struct ibs_upgrade *upgrade);
void ibs_upgrade_note_reason(struct ibs_upgrade *upgrade, enum ibs_reason reason, const char *text);
bool ibs_upgrades_are_ending(void);
int ibs_upgrades_init(void);
void ibs_upgrades_exit(void);

/* detour.c. The caller holds the upgrade's lock, except where it says. */
struct ibs_detour *ibs_detour_create(struct ibs_upgrade *upgrade, const struct ibs_addr *local,
				     const struct ibs_addr *peer, enum ibs_reason *reason);
void ibs_detour_watch(struct ibs_detour *detour, struct socket *sock);
void ibs_detour_unwatch(struct ibs_detour *detour);
void ibs_detour_end(struct ibs_detour *detour, enum ibs_reason reason);
void ibs_detour_retire(struct ibs_detour *detour);
void ibs_detour_put(struct ibs_detour *detour);
void ibs_detour_add_bytes(const struct ibs_detour *detour, u64 *sent, u64 *received);
void ibs_detour_take_options(struct ibs_detour *detour);
void ibs_detour_advance_in(struct ibs_detour *detour, struct ibs_view *view);
int ibs_detour_write(struct ibs_detour *detour, struct msghdr *msg, struct ibs_lending *lending);
void ibs_detour_advance_out(struct ibs_detour *detour, bool has_more);
long ibs_detour_sleep(struct ibs_detour *detour, struct wait_queue_entry *wait, long timeout,
		      bool is_reading);
void ibs_upgrade_give_up_locked(struct ibs_upgrade *upgrade, const struct ibs_obstacle *obstacle);
void ibs_upgrade_give_up(struct ibs_upgrade *upgrade, const struct ibs_obstacle *obstacle);

/* request.c: asking for a lane, and answering. */
bool ibs_upgrade_check(struct ibs_upgrade *upgrade, enum ibs_reason *reason);
long ibs_upgrade_request(struct ibs_upgrade *upgrade);
void ibs_detour_note_trust(struct ibs_detour *detour);
void ibs_detour_note_end(struct ibs_detour *detour);
enum ibs_reason ibs_upgrade_answer(struct ibs_incoming *request);

/* close.c: shutdown(), close() and disconnecting. */
int ibs_upgrade_shutdown(struct ibs_upgrade *upgrade, struct socket *sock, int how);
void ibs_upgrade_close(struct ibs_upgrade *upgrade, struct socket *sock);
int ibs_upgrade_disconnect(struct ibs_upgrade *upgrade, struct socket *sock,
			   struct IBS_CALLER_SOCKADDR *sa, int len, int flags);
long ibs_detour_review_close(struct ibs_detour *detour);

/* review.c: the work item. */
void ibs_upgrade_review(struct work_struct *work);

/* send.c and receive.c */
int ibs_upgrade_sendmsg(struct ibs_upgrade *upgrade, struct socket *sock, struct msghdr *msg,
			size_t len);
ssize_t ibs_upgrade_sendpage(struct ibs_upgrade *upgrade, struct socket *sock, struct page *page,
			     int offset, size_t len, int flags);
void ibs_upgrade_end_write(struct ibs_upgrade *upgrade);
int ibs_upgrade_recvmsg(struct ibs_upgrade *upgrade, struct socket *sock, struct msghdr *msg,
			size_t len, int flags);
ssize_t ibs_upgrade_splice_read(struct ibs_upgrade *upgrade, struct socket *sock, loff_t *position,
				struct pipe_inode_info *pipe, size_t len, unsigned int flags);

/* query.c: what a socket tells about itself. */
__poll_t ibs_upgrade_poll(struct ibs_upgrade *upgrade, struct file *file, struct socket *sock,
			  poll_table *wait);
bool ibs_upgrade_view(struct ibs_upgrade *upgrade, struct ibs_view *view);
u32 ibs_upgrade_queued(struct ibs_upgrade *upgrade, bool unsent_only);
int ibs_upgrade_ioctl(struct ibs_upgrade *upgrade, struct socket *sock, unsigned int cmd,
		      unsigned long arg);
void ibs_upgrade_get_info(struct ibs_upgrade *upgrade, struct ibs_upgrade_info *info,
			  struct ibs_failure *why);

/* sockopt.c */
int ibs_upgrade_await_plain(struct ibs_upgrade *upgrade, const struct ibs_obstacle *obstacle);
int ibs_upgrade_setsockopt(struct ibs_upgrade *upgrade, struct socket *sock, int level, int name,
			   sockptr_t optval, unsigned int len);
int ibs_upgrade_getsockopt(struct ibs_upgrade *upgrade, struct socket *sock, int level, int name,
			   char __user *optval, int __user *optlen);

/* ulp.c: putting the layer on a socket, and taking it off. The first two do not sleep. */
void ibs_ulp_take_client(struct sock *sk, u32 after);
void ibs_ulp_take_child(struct sock *sk);
int ibs_ulp_init(void);
void ibs_ulp_exit(void);

/* NULL unless the layer is on @sk. The caller is in a call on its socket, or under RCU. */
static inline struct ibs_upgrade *ibs_upgrade_of(const struct sock *sk)
{
	const struct inet_connection_sock *icsk = inet_csk(sk);
	/* In this order, since the next layer's data is set only after our operations have gone. */
	void *data = smp_load_acquire((void __force **)&icsk->icsk_ulp_data);

	return READ_ONCE(icsk->icsk_ulp_ops) == &ibs_ulp_ops ? data : NULL;
}

static inline struct ibs_detour *ibs_detour_of(const struct ibs_upgrade *upgrade)
{
	return rcu_dereference_protected(upgrade->detour, lockdep_is_held(&upgrade->lock));
}

/* Returns a reference or NULL, for a caller without the lock. */
static inline struct ibs_detour *ibs_detour_get(const struct ibs_upgrade *upgrade)
{
	struct ibs_detour *detour;

	if (!rcu_access_pointer(upgrade->detour))
		return NULL;

	rcu_read_lock();
	detour = rcu_dereference(upgrade->detour);
	if (detour && !kref_get_unless_zero(&detour->ref))
		detour = NULL;
	rcu_read_unlock();
	return detour;
}

/* Makes the reference at *@held, which may be NULL, one to the present detour or NULL. */
static inline struct ibs_detour *ibs_detour_renew(const struct ibs_upgrade *upgrade,
						  struct ibs_detour **held)
{
	if (rcu_access_pointer(upgrade->detour) != *held) {
		if (*held)
			ibs_detour_put(*held);
		*held = ibs_detour_get(upgrade);
	}
	return *held;
}

static inline bool ibs_detour_has_ended(const struct ibs_detour *detour)
{
	return READ_ONCE(detour->conn->state) == IBS_STATE_ENDED;
}

/* Each call that moves data or waits for it does this first, with no turn held. */
static inline void ibs_upgrade_glance(struct ibs_upgrade *upgrade)
{
	const struct ibs_obstacle *obstacle = ibs_obstacle_at_a_glance(upgrade->sk);

	if (unlikely(obstacle))
		ibs_upgrade_give_up(upgrade, obstacle);
}

static inline void ibs_upgrade_note_traffic(struct ibs_upgrade *upgrade)
{
	if (likely(ibs_tcp_moved(upgrade->sk) < READ_ONCE(upgrade->due)))
		return;

	WRITE_ONCE(upgrade->due, IBS_NEVER_DUE);
	WRITE_ONCE(upgrade->is_wanted, true);
	ibs_upgrade_kick(upgrade);
}

#endif
