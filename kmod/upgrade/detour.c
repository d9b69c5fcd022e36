// SPDX-License-Identifier: GPL-2.0
/* A detour owns its connection, and joins it to the TCP socket's options and wake-ups. */
#include <net/inet_ecn.h>

#include "conn/lanes.h"
#include "stream/piece.h"
#include "stream/stream.h"
#include "upgrade/upgrade.h"

/* The stream is on TCP meanwhile, so this only bounds what a request holds. */
#define IBS_UPGRADE_HANDSHAKE_MS	5000
/* This bounds what a return sends again, which sequence numbers must be able to span. */
#define IBS_MAX_UPGRADE_SEND_LIMIT	SZ_64M

static void ibs_detour_on_completion(void *owner)
{
	const struct ibs_upgrade *upgrade = owner;

	ibs_wake_sock(upgrade->sk);
}

static void ibs_detour_on_event(void *owner, struct ibs_conn *conn, enum ibs_conn_event event)
{
	struct ibs_upgrade *upgrade = owner;

	switch (event) {
	case IBS_CONN_READABLE:
		/* The CQ's handler has woken the waiters already. */
		if (ibs_rx_received(&conn->rx) > IBS_LANE_STREAM_START)
			sk_wake_async(upgrade->sk, SOCK_WAKE_WAITD, POLL_IN);
		break;
	case IBS_CONN_WRITABLE:
		ibs_wake_sock(upgrade->sk);
		sk_wake_async(upgrade->sk, SOCK_WAKE_IO, POLL_OUT);
		break;
	case IBS_CONN_CHANGED:
		ibs_wake_sock(upgrade->sk);
		if (conn->state == IBS_STATE_ENDED)
			ibs_upgrade_kick(upgrade);
		break;
	case IBS_CONN_ESTABLISHED:
		ibs_upgrade_kick(upgrade);
		break;
	case IBS_CONN_FAILED:		/* it follows the end, and is no error of the socket's */
		break;
	}
}

/* No message may pass a filter, not even before the program's next call finds it. */
static enum ibs_reason ibs_detour_objection(void *owner)
{
	const struct ibs_upgrade *upgrade = owner;

	return rcu_access_pointer(upgrade->sk->sk_filter) ? IBS_REASON_PROTECTED : IBS_REASON_NONE;
}

/* The owner is the upgrade. */
static const struct ibs_owner_ops ibs_detour_owner_ops = {
	.wake		= ibs_detour_on_completion,
	.event		= ibs_detour_on_event,
	.objection	= ibs_detour_objection,
};

/* TCP tunes its own buffers to its own traffic, so only sizes that the program has set apply. */
static void ibs_detour_limits(const struct sock *sk, struct ibs_options *options)
{
	u8 locks = sk->sk_userlocks;

	options->send_limit = locks & SOCK_SNDBUF_LOCK ?
			      min(ibs_send_limit(sk), IBS_MAX_UPGRADE_SEND_LIMIT) :
			      IBS_DEFAULT_SEND_LIMIT;
	options->recv_limit = locks & SOCK_RCVBUF_LOCK ? ibs_recv_limit(sk) :
							 IBS_DEFAULT_RECV_LIMIT;
}

/* For an established connection. The caller holds its lock, and needs no other. */
void ibs_detour_take_options(struct ibs_detour *detour)
{
	const struct sock *sk = detour->upgrade->sk;
	struct ibs_conn *conn = detour->conn;
	struct ibs_options options = conn->options;
	u8 nagle = tcp_sk(sk)->nonagle;

	ibs_detour_limits(sk, &options);
	options.nodelay = !!(nagle & TCP_NAGLE_OFF);
	options.cork = !!(nagle & TCP_NAGLE_CORK);
	options.notsent_lowat = min_t(u32, READ_ONCE(tcp_sk(sk)->notsent_lowat), INT_MAX);
	options.user_timeout_ms = READ_ONCE(inet_csk(sk)->icsk_user_timeout);
	if (!memcmp(&options, &conn->options, sizeof(options)))
		return;

	ibs_conn_touch(conn);
	ibs_conn_set_options(conn, &options);
}

/* Nothing tells an upper layer when SO_SNDBUF or SO_RCVBUF is set, so each call looks. */
static void ibs_detour_refresh_limits(struct ibs_detour *detour)
{
	struct ibs_conn *conn = detour->conn;
	struct ibs_options now;

	ibs_detour_limits(detour->upgrade->sk, &now);
	/* A stale value only makes this take the lock, or leaves the change to the next call. */
	if (likely(data_race(now.send_limit == conn->options.send_limit &&
			     now.recv_limit == conn->options.recv_limit)))
		return;

	ibs_conn_lock(conn);
	ibs_conn_set_limits(conn, now.send_limit, now.recv_limit);
	ibs_conn_unlock(conn);
}

static int ibs_detour_on_wake_up(struct wait_queue_entry *watch, unsigned int mode, int flags,
				 void *key)
{
	struct ibs_detour *detour = container_of(watch, struct ibs_detour, watch);

	if (READ_ONCE(detour->needs_wake_ups) ||
	    (ibs_tcp_is_in(detour->upgrade->sk, TCPF_CLOSE) && !ibs_detour_has_ended(detour)))
		ibs_upgrade_kick(detour->upgrade);
	return 0;
}

/* A part of the kernel that takes the socket over may release it without telling us. */
static struct socket *ibs_hold_socket(struct sock *sk)
{
	struct socket *sock;

	read_lock_bh(&sk->sk_callback_lock);
	sock = sk->sk_socket;
	if (sock)
		ihold(SOCK_INODE(sock));
	read_unlock_bh(&sk->sk_callback_lock);
	return sock;
}

/* Takes over a reference to the inode of @sock. */
void ibs_detour_watch(struct ibs_detour *detour, struct socket *sock)
{
	detour->watched = sock;
	add_wait_queue(&sock->wq.wait, &detour->watch);
}

void ibs_detour_unwatch(struct ibs_detour *detour)
{
	remove_wait_queue(&detour->watched->wq.wait, &detour->watch);
	iput(SOCK_INODE(detour->watched));
}

static struct ibs_conn *ibs_detour_create_conn(struct ibs_detour *detour,
					       struct ibs_conn_params *params,
					       struct ibs_failure *failure)
{
	const struct ibs_upgrade *upgrade = detour->upgrade;
	const struct sock *sk = upgrade->sk;
	int traffic_class = ibs_addr_is_v4(&params->peer) ? inet_sk(sk)->tos : inet6_sk(sk)->tclass;

	params->handshake = upgrade->is_server ? IBS_STATE_ACCEPTING : IBS_STATE_CONNECTING;
	params->upgrade = &upgrade->session;
	params->account = &detour->account;
	ibs_settings_init(&params->settings);
	ibs_settings_set(&params->settings, IBS_TRAFFIC_CLASS, traffic_class & ~INET_ECN_MASK,
			 failure);
	ibs_timer_default_options(&params->options);
	ibs_detour_limits(sk, &params->options);
	params->options.user_timeout_ms = IBS_UPGRADE_HANDSHAKE_MS;
	return ibs_conn_create(params, failure);
}

static void ibs_detour_init(struct ibs_detour *detour)
{
	struct sock *sk = detour->upgrade->sk;

	detour->in.sk = sk;
	detour->in.conn = detour->conn;
	detour->out.sk = sk;
	detour->out.conn = detour->conn;
	kref_init(&detour->ref);
	init_waitqueue_func_entry(&detour->watch, ibs_detour_on_wake_up);
	init_completion(&detour->delivered);
	init_completion(&detour->retired);
	detour->began_at = jiffies;
	detour->moved_at = jiffies;
	detour->shutdown = READ_ONCE(sk->sk_shutdown) & SEND_SHUTDOWN;
}

/*
 * Gives the open upgrade a detour whose lane is to run between @local and @peer. Its connection
 * is locked, as after ibs_conn_create(). Returns NULL with the *@reason if it cannot.
 */
struct ibs_detour *ibs_detour_create(struct ibs_upgrade *upgrade, const struct ibs_addr *local,
				     const struct ibs_addr *peer, enum ibs_reason *reason)
{
	struct ibs_detour *detour = kzalloc(sizeof(*detour), IBS_GFP_NO_OOM & ~__GFP_ACCOUNT);
	struct ibs_conn_params params = { .local = *local, .peer = *peer };
	struct socket *sock = ibs_hold_socket(upgrade->sk);
	struct ibs_failure failure;

	lockdep_assert_held(&upgrade->lock);

	*reason = IBS_REASON_NO_RESOURCES;
	if (!detour || !sock ||
	    ibs_account_open_for(&detour->account, sock_net(upgrade->sk), upgrade->cred,
				 upgrade->memcg))
		goto free;

	detour->upgrade = upgrade;
	if (!upgrade->is_server && !ibs_pace_enter(&detour->pace, &detour->account, peer)) {
		*reason = IBS_REASON_BUSY;
		goto close_account;
	}
	detour->conn = ibs_detour_create_conn(detour, &params, &failure);
	if (!detour->conn) {
		*reason = failure.reason;
		ibs_pace_leave(&detour->pace);
		goto close_account;
	}

	ibs_detour_init(detour);
	ibs_conn_set_owner(detour->conn, &ibs_detour_owner_ops, upgrade);
	ibs_detour_watch(detour, sock);
	rcu_assign_pointer(upgrade->detour, detour);
	return detour;

close_account:
	ibs_account_close(&detour->account);
free:
	if (sock)
		iput(SOCK_INODE(sock));
	kfree(detour);
	return NULL;
}

/* Gives the lane up, so that both directions return. It needs no lock. */
void ibs_detour_end(struct ibs_detour *detour, enum ibs_reason reason)
{
	ibs_conn_lock(detour->conn);
	ibs_conn_poll(detour->conn);
	ibs_conn_fail(detour->conn, reason);
	ibs_conn_unlock(detour->conn);
}

static void ibs_detour_free(struct kref *ref)
{
	struct ibs_detour *detour = container_of(ref, struct ibs_detour, ref);

	ibs_conn_put(detour->conn);
	ibs_account_close(&detour->account);
	kfree_rcu(detour, rcu);
}

/* May sleep. It needs no lock. */
void ibs_detour_put(struct ibs_detour *detour)
{
	kref_put(&detour->ref, ibs_detour_free);
}

static u64 ibs_stream_bytes(u64 lane_bytes)
{
	return lane_bytes - min_t(u64, lane_bytes, IBS_LANE_STREAM_START);
}

/* Adds the stream's bytes that the lane has carried. The caller holds the connection's lock. */
void ibs_detour_add_bytes(const struct ibs_detour *detour, u64 *sent, u64 *received)
{
	lockdep_assert_held(&detour->conn->lock);

	*sent += ibs_stream_bytes(ibs_tx_sent(&detour->conn->tx));
	*received += ibs_stream_bytes(ibs_rx_received(&detour->conn->rx));
}

/* Takes the detour from its upgrade, and drops that reference. Nothing of it calls back after. */
void ibs_detour_retire(struct ibs_detour *detour)
{
	struct ibs_upgrade *upgrade = detour->upgrade;
	struct ibs_conn *conn = detour->conn;

	lockdep_assert_held(&upgrade->lock);

	ibs_conn_lock(conn);
	ibs_conn_set_owner(conn, NULL, NULL);
	ibs_conn_fail(conn, IBS_REASON_ABORTED);
	ibs_detour_add_bytes(detour, &upgrade->rdma_sent, &upgrade->rdma_received);
	detour->is_retired = true;
	ibs_conn_unlock(conn);

	WRITE_ONCE(upgrade->undelivered, READ_ONCE(detour->out.backlog));
	upgrade->session.epoch = max(upgrade->session.epoch, ibs_resume_epoch(&conn->resume));
	ibs_pace_leave(&detour->pace);
	ibs_detour_unwatch(detour);
	RCU_INIT_POINTER(upgrade->detour, NULL);
	WRITE_ONCE(upgrade->is_plain, upgrade->is_for_good);
	ibs_wake_sock(upgrade->sk);
	/* For a closed socket, this is TCP's close. */
	if (detour->spare)
		sock_release(detour->spare);
	complete_all(&detour->delivered);
	complete_all(&detour->retired);
	ibs_detour_put(detour);
}

/* As ibs_inbound_advance(). The caller holds recv_turn, and needs no other lock. */
void ibs_detour_advance_in(struct ibs_detour *detour, struct ibs_view *view)
{
	enum ibs_phase phase = detour->in.phase;

	lockdep_assert_held(&detour->upgrade->recv_turn);

	if (phase == IBS_PHASE_LANE)
		ibs_detour_refresh_limits(detour);
	ibs_inbound_advance(&detour->in, view);
	if (unlikely(detour->in.phase != phase))
		ibs_upgrade_kick(detour->upgrade);
}

/* As ibs_outbound_write(). The caller holds send_turn, and needs no other lock. */
int ibs_detour_write(struct ibs_detour *detour, struct msghdr *msg, struct ibs_lending *lending)
{
	lockdep_assert_held(&detour->upgrade->send_turn);

	ibs_detour_refresh_limits(detour);
	return ibs_outbound_write(&detour->out, &msg->msg_iter, lending,
				  msg->msg_flags & IBS_MSG_MORE);
}

/* As ibs_outbound_advance(). The caller holds send_turn, and needs no other lock. */
void ibs_detour_advance_out(struct ibs_detour *detour, bool has_more)
{
	struct ibs_outbound *out = &detour->out;
	enum ibs_phase phase = out->phase;

	lockdep_assert_held(&detour->upgrade->send_turn);

	ibs_outbound_advance(out, has_more);
	if (out->phase == phase)
		return;

	ibs_upgrade_kick(detour->upgrade);
	if (phase == IBS_PHASE_TCP || (out->phase == IBS_PHASE_RETURNING && out->backlog))
		return;

	ibs_conn_lock(detour->conn);
	ibs_conn_drop_written(detour->conn);
	ibs_conn_unlock(detour->conn);
	ibs_detour_on_event(detour->upgrade, detour->conn, IBS_CONN_WRITABLE);
}

/*
 * As wait_woken(), for a task on the socket's wait queue, with no lock. It tells the connection
 * that the task will poll, so that a CQE needs no work item. @detour may be NULL.
 */
long ibs_detour_sleep(struct ibs_detour *detour, struct wait_queue_entry *wait, long timeout,
		      bool is_reading)
{
	struct ibs_conn *conn = detour ? detour->conn : NULL;

	if (!conn || READ_ONCE(conn->state) != IBS_STATE_ESTABLISHED)
		return wait_woken(wait, TASK_INTERRUPTIBLE, timeout);

	ibs_conn_lock(conn);
	if (is_reading)
		ibs_push_before_waiting(conn);
	if (!is_reading || !ibs_busy_poll(detour->upgrade->sk, conn)) {
		ibs_conn_add_sleepers(conn, 1);
		ibs_conn_unlock(conn);
		timeout = wait_woken(wait, TASK_INTERRUPTIBLE, timeout);
		ibs_conn_lock(conn);
		ibs_conn_add_sleepers(conn, -1);
	}
	ibs_conn_unlock(conn);
	return timeout;
}

void ibs_upgrade_give_up_locked(struct ibs_upgrade *upgrade, const struct ibs_obstacle *obstacle)
{
	struct ibs_detour *detour = ibs_detour_of(upgrade);

	if (upgrade->is_for_good)
		return;

	WRITE_ONCE(upgrade->due, IBS_NEVER_DUE);
	ibs_upgrade_note_reason(upgrade, obstacle->reason, obstacle->text);
	if (detour)
		ibs_detour_end(detour, obstacle->reason);
	else
		WRITE_ONCE(upgrade->is_plain, true);
	/* Pairs with ibs_upgrade_give_up(), whose caller then counts on the lane's end. */
	smp_store_release(&upgrade->is_for_good, true);
}

/* Keeps the socket on TCP for good. When this returns, no lane is up. It takes the lock. */
void ibs_upgrade_give_up(struct ibs_upgrade *upgrade, const struct ibs_obstacle *obstacle)
{
	/* See above. */
	if (smp_load_acquire(&upgrade->is_for_good))
		return;

	mutex_lock(&upgrade->lock);
	ibs_upgrade_give_up_locked(upgrade, obstacle);
	mutex_unlock(&upgrade->lock);
}
