// SPDX-License-Identifier: GPL-2.0
/* Each step of a write goes where the stream is at that moment, and waits for nothing. */
#include "stream/stream.h"
#include "upgrade/upgrade.h"

/* TCP that lacks memory, and not room, wakes nobody. Its own writers look again after so long. */
#define IBS_TCP_MEMORY_WAIT	(HZ / 5L)

struct ibs_write {
	struct ibs_upgrade *upgrade;
	struct socket *sock;
	struct msghdr *msg;
	struct ibs_detour *detour;	/* a reference, or NULL */
	bool needs_tcp;			/* only TCP itself can send this message */
	bool is_on_tcp;			/* the last step went there */
	int sent;
	struct ibs_lending lending;
};

/* Bytes that TCP holds back for more would keep the lane's from the reader until a timer fired. */
static bool ibs_tcp_holds_back(const struct sock *sk)
{
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 unsent = READ_ONCE(tp->write_seq) - READ_ONCE(tp->snd_nxt);

	return unsent && unsent < READ_ONCE(tp->mss_cache) && !READ_ONCE(tp->packets_out);
}

/* Returns 0 if the rest of the message is TCP's to send, and else as a write does. */
static int ibs_write_to_detour(struct ibs_write *write)
{
	struct ibs_detour *detour = write->detour;
	struct ibs_outbound *out = &detour->out;
	struct sock *sk = write->upgrade->sk;
	struct msghdr *msg = write->msg;
	int ret;

	if (out->is_shut || READ_ONCE(sk->sk_err))
		return write->sent ? -EPIPE : sk_stream_error(sk, msg->msg_flags, -EPIPE);

	if (out->phase == IBS_PHASE_TCP && msg_data_left(msg) && !ibs_tcp_holds_back(sk)) {
		ret = ibs_outbound_switch(out, &msg->msg_iter);
		if (ret)
			return ret + max(ibs_detour_write(detour, msg, &write->lending), 0);
	}
	if (out->phase == IBS_PHASE_LANE && ibs_tcp_may_write(sk)) {
		ret = ibs_detour_write(detour, msg, &write->lending);
		if (ret || !msg_data_left(msg))
			return ret;
	}

	ibs_detour_advance_out(detour, msg_data_left(msg));
	return ibs_has_left_tcp(out->phase) && msg_data_left(msg) ? -EAGAIN : 0;
}

static int ibs_write_to_tcp(struct ibs_write *write)
{
	struct sock *sk = write->upgrade->sk;
	struct msghdr *msg = write->msg;
	unsigned int flags = msg->msg_flags;
	int ret;

	/* A call that has sent something leaves the error, and the signal, to the next. */
	if (write->sent && (READ_ONCE(sk->sk_err) || !ibs_tcp_may_write(sk)))
		return -EPIPE;

	msg->msg_flags |= MSG_DONTWAIT | (write->sent ? MSG_NOSIGNAL : 0);
	if (unlikely(write->lending.ubuf))
		ret = ibs_lend_to_tcp(&write->lending, write->sock, write->upgrade->plain, msg);
	else
		ret = write->upgrade->plain->sendmsg(write->sock, msg, msg_data_left(msg));
	msg->msg_flags = flags;
	if (write->sent && ret < 0 && ret != -EPIPE && ret != -EAGAIN && ret != -EFAULT)
		cmpxchg(&sk->sk_err, 0, -ret);
	return ret;
}

static int ibs_write_some(struct ibs_write *write)
{
	int ret = write->detour ? ibs_write_to_detour(write) : 0;

	write->is_on_tcp = !ret;
	return write->is_on_tcp && !write->needs_tcp ? ibs_write_to_tcp(write) : ret;
}

static int ibs_write_step(struct ibs_write *write)
{
	struct ibs_upgrade *upgrade = write->upgrade;
	struct ibs_lending *lending = &write->lending;
	struct ibs_detour *detour;
	int ret = 0;

	mutex_lock(&upgrade->send_turn);
	detour = ibs_detour_renew(upgrade, &write->detour);
	if (unlikely(write->msg->msg_flags & IBS_MSG_LEND) && !write->sent && !write->needs_tcp)
		ret = ibs_lending_begin(lending, upgrade->sk, detour ? detour->conn : NULL,
					write->msg);
	ret = ret ?: ibs_write_some(write);
	/* A receipt's number can be taken back only while it is the last, so within the turn. */
	if (unlikely(ret <= 0) && lending->ubuf && !write->sent) {
		ibs_lending_end(lending, upgrade->sk, 0);
		*lending = (struct ibs_lending) {};
	}
	mutex_unlock(&upgrade->send_turn);

	if (write->is_on_tcp)
		ibs_upgrade_note_traffic(upgrade);
	return ret;
}

static long ibs_write_sleep(struct ibs_write *write, struct wait_queue_entry *wait, long timeout)
{
	long nap = timeout, left;

	if (write->is_on_tcp && sk_stream_memory_free(write->upgrade->sk))
		nap = min(timeout, IBS_TCP_MEMORY_WAIT);
	left = ibs_detour_sleep(write->detour, wait, nap, false);
	return timeout == MAX_SCHEDULE_TIMEOUT ? timeout : timeout - (nap - left);
}

/* Returns 0 once all is sent, or once TCP may be given a message that needs it. */
static int ibs_write_all(struct ibs_write *write)
{
	struct sock *sk = write->upgrade->sk;
	long timeout = sock_sndtimeo(sk, write->msg->msg_flags & MSG_DONTWAIT);
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	bool is_queued = false;
	int ret;

	for (;;) {
		ret = ibs_write_step(write);
		if (ret > 0)
			write->sent += ret;
		if (!ret || (ret > 0 && !msg_data_left(write->msg)))
			break;
		if (ret > 0)
			continue;
		ret = ret == -EAGAIN ? ibs_may_sleep(timeout, -EAGAIN) : ret;
		if (ret)
			break;

		/* The step after joining the queue sees what a wake-up before it was for. */
		if (is_queued)
			timeout = ibs_write_sleep(write, &wait, timeout);
		else
			add_wait_queue(sk_sleep(sk), &wait);
		is_queued = true;
	}
	if (is_queued)
		remove_wait_queue(sk_sleep(sk), &wait);
	return min(ret, 0);
}

static noinline int ibs_upgrade_send(struct ibs_upgrade *upgrade, struct socket *sock,
				     struct msghdr *msg, size_t len)
{
	const struct ibs_obstacle *obstacle = ibs_obstacle_in_message(upgrade->sk, msg) ?:
					      ibs_obstacle_at_a_glance(upgrade->sk);
	struct ibs_write write = { upgrade, sock, msg };
	int err;

	if (unlikely(obstacle))
		ibs_upgrade_give_up(upgrade, obstacle);
	write.needs_tcp = obstacle;

	err = ibs_write_all(&write);
	if (unlikely(write.lending.ubuf))
		ibs_lending_end(&write.lending, upgrade->sk, write.sent);
	if (write.detour)
		ibs_detour_put(write.detour);
	if (write.needs_tcp && !err && !write.sent)
		return upgrade->plain->sendmsg(sock, msg, len);
	return write.sent ?: err;
}

/* Most of a run of small writes ends here. Nothing sleeps, so RCU holds the detour. */
static bool ibs_upgrade_send_parked(struct ibs_upgrade *upgrade, struct msghdr *msg, size_t len)
{
	struct ibs_detour *detour;
	bool sent;

	rcu_read_lock();
	detour = rcu_dereference(upgrade->detour);
	sent = detour && READ_ONCE(detour->out.phase) == IBS_PHASE_LANE &&
	       ibs_write_parked(detour->conn, msg, len);
	rcu_read_unlock();
	return sent;
}

int ibs_upgrade_sendmsg(struct ibs_upgrade *upgrade, struct socket *sock, struct msghdr *msg,
			size_t len)
{
	if (rcu_access_pointer(upgrade->detour) && ibs_upgrade_send_parked(upgrade, msg, len))
		return len;
	return ibs_upgrade_send(upgrade, sock, msg, len);
}

#ifdef IBS_HAVE_SENDPAGE
/* TCP takes the page without a copy. Whatever it cannot take at once goes the usual way. */
ssize_t ibs_upgrade_sendpage(struct ibs_upgrade *upgrade, struct socket *sock, struct page *page,
			     int offset, size_t len, int flags)
{
	ssize_t ret = -EAGAIN;

	ibs_upgrade_glance(upgrade);
	mutex_lock(&upgrade->send_turn);
	if (!rcu_access_pointer(upgrade->detour))
		ret = upgrade->plain->sendpage(sock, page, offset, len, flags | MSG_DONTWAIT);
	mutex_unlock(&upgrade->send_turn);

	ibs_upgrade_note_traffic(upgrade);
	return ret == -EAGAIN ? ibs_lend_page(sock, page, offset, len, flags) : ret;
}
#endif

/* No more follows what has been written, whatever MSG_MORE promised. */
void ibs_upgrade_end_write(struct ibs_upgrade *upgrade)
{
	struct ibs_detour *detour = ibs_detour_get(upgrade);

	if (!detour)
		return;
	if (READ_ONCE(detour->out.phase) == IBS_PHASE_LANE) {
		ibs_conn_lock(detour->conn);
		ibs_tx_end_write(&detour->conn->tx, false);
		ibs_conn_unlock(detour->conn);
	}
	ibs_detour_put(detour);
}
