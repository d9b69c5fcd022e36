// SPDX-License-Identifier: GPL-2.0
/* Each step of a read takes what a view shows, and waits for nothing. */
#include <net/busy_poll.h>

#include "stream/piece.h"
#include "stream/stream.h"
#include "upgrade/upgrade.h"

struct ibs_read {
	struct ibs_upgrade *upgrade;
	struct socket *sock;
	struct msghdr *msg;
	int flags;
	size_t len, got;
	struct ibs_detour *detour;	/* a reference, or NULL */
	struct ibs_view view;
};

static void ibs_read_look(struct ibs_read *read)
{
	lockdep_assert_held(&read->upgrade->recv_turn);

	WRITE_ONCE(read->upgrade->has_been_read, true);
	read->view.tcp = ibs_tcp_look(read->upgrade->sk);
	if (!ibs_detour_renew(read->upgrade, &read->detour)) {
		ibs_view_plainly(&read->view);
		return;
	}

	ibs_detour_advance_in(read->detour, &read->view);
	read->view.tcp.is_stopped |= READ_ONCE(read->detour->shutdown) & RCV_SHUTDOWN;
}

/* These two move up to @len bytes, which are there. They return how many, or an error. */
static int ibs_read_tcp(struct ibs_read *read, u32 sequence, size_t len)
{
	struct msghdr *msg = read->msg;
	typeof(msg->msg_controllen) control_len = msg->msg_controllen;
	unsigned int msg_flags = msg->msg_flags;
	int ret;

	if ((read->flags & MSG_PEEK) && read->got)
		return read->flags & MSG_TRUNC ? len :
		       ibs_tcp_peek(read->upgrade->sk, sequence, &msg->msg_iter, len) ?: -EAGAIN;

	/* TCP_INQ's message comes once, at the end of the call. */
	msg->msg_controllen = 0;
	ret = read->upgrade->plain->recvmsg(read->sock, msg, len, read->flags | MSG_DONTWAIT);
	msg->msg_controllen = control_len;
	msg->msg_flags = msg_flags;
	return ret;
}

static int ibs_read_lane(struct ibs_read *read, size_t offset, size_t len)
{
	struct ibs_conn *conn = read->detour->conn;
	int got = 0, ret;

	ibs_conn_lock_to_look(conn);
	for (;;) {
		ret = ibs_read_piece(conn, &read->msg->msg_iter,
				     read->flags & MSG_PEEK ? offset + got : 0, len - got,
				     read->flags);
		got += max(ret, 0);
		if (ret <= 0 || got == len)
			break;
		ibs_between_read_pieces(conn);
	}
	ibs_conn_unlock(conn);
	return got ?: ret;
}

/* As on TCP, a read that has anything stops at the urgent mark. */
static bool ibs_read_is_at_mark(const struct ibs_read *read, u32 sequence)
{
	const struct tcp_sock *tp = tcp_sk(read->upgrade->sk);

	return unlikely(READ_ONCE(tp->urg_data)) && read->got &&
	       ((read->flags & MSG_PEEK) ? !before(sequence, READ_ONCE(tp->urg_seq)) :
					   sequence == READ_ONCE(tp->urg_seq));
}

/* Moves the next piece of the view. Returns its length, 0 to stop, or an error. */
static int ibs_read_piece_of_view(struct ibs_read *read)
{
	size_t offset = read->flags & MSG_PEEK ? read->got : 0, wanted = read->len - read->got;
	const struct ibs_view *view = &read->view;
	u32 sequence, len;

	if (offset >= ibs_view_length(view))
		return -EAGAIN;
	if (!wanted)
		return 0;

	/* The lane may have more by now, and all of that is the stream's. */
	if (offset >= view->before && offset - view->before < view->lane)
		return ibs_read_lane(read, offset - view->before, wanted);

	if (offset < view->before) {
		len = view->before - offset;
		sequence = view->tcp.read + offset;
	} else {
		len = ibs_view_length(view) - offset;
		sequence = view->tcp.end - len;
	}
	if (ibs_read_is_at_mark(read, sequence))
		return 0;
	return ibs_read_tcp(read, sequence, min_t(size_t, len, wanted));
}

/* Takes all that is there. Returns -EAGAIN if more may come, 0 to stop, or another error. */
static int ibs_read_step(struct ibs_read *read)
{
	const struct ibs_view *view = &read->view;
	int ret;

	mutex_lock(&read->upgrade->recv_turn);
	do {
		ibs_read_look(read);
		ret = ibs_read_piece_of_view(read);
		read->got += max(ret, 0);
		/* Looking again would only show what has come since. */
		if (ret > 0 && ret >= ibs_view_length(view) && !view->tcp.is_stopped &&
		    read->got < read->len && !READ_ONCE(tcp_sk(read->upgrade->sk)->urg_data))
			ret = -EAGAIN;
	} while (ret > 0 && read->got < read->len);
	mutex_unlock(&read->upgrade->recv_turn);

	ibs_upgrade_note_traffic(read->upgrade);
	return min(ret, 0);
}

/* What TCP gives a reader that has found nothing, and need not wait. */
static int ibs_read_end(struct ibs_read *read)
{
	struct sock *sk = read->upgrade->sk;
	int err = read->got || ibs_tcp_has_peers_fin(sk) ? 0 : sock_error(sk);

	if (err || read->got || (READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN) ||
	    (read->detour && (READ_ONCE(read->detour->shutdown) & RCV_SHUTDOWN)))
		return err;
	/* Otherwise another thread has taken an error that did not end the connection. */
	return read->view.tcp.is_over ? -ENOTCONN : -EAGAIN;
}

/* A peek frees no buffer. False if, for want of memory, it could never reach its @target. */
static bool ibs_read_expect(struct ibs_read *read, int target)
{
	struct ibs_conn *conn = read->detour->conn;
	bool is_possible;

	ibs_conn_lock_to_look(conn);
	ibs_conn_expect(conn, target);
	is_possible = !read->got || !ibs_rx_is_starved(&conn->rx) || !ibs_conn_is_up(conn);
	ibs_conn_unlock(conn);
	return is_possible;
}

static int ibs_read_all(struct ibs_read *read)
{
	struct sock *sk = read->upgrade->sk;
	long timeout = sock_rcvtimeo(sk, read->flags & MSG_DONTWAIT);
	int target = sock_rcvlowat(sk, read->flags & MSG_WAITALL, read->len);
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	bool is_queued = false;
	int ret;

	if (sk_can_busy_loop(sk) && !rcu_access_pointer(read->upgrade->detour) &&
	    skb_queue_empty_lockless(&sk->sk_receive_queue))
		sk_busy_loop(sk, !timeout);

	while ((ret = ibs_read_step(read)) == -EAGAIN && read->got < target) {
		ret = read->view.tcp.is_stopped ? ibs_read_end(read) : ret;
		if (ret != -EAGAIN)
			break;
		ret = ibs_may_sleep(timeout, -EAGAIN);
		if (ret || ((read->flags & MSG_PEEK) && read->detour &&
			    !ibs_read_expect(read, target)))
			break;

		/* The step after joining the queue sees what a wake-up before it was for. */
		if (is_queued)
			timeout = ibs_detour_sleep(read->detour, &wait, timeout, true);
		else
			add_wait_queue(sk_sleep(sk), &wait);
		is_queued = true;
	}
	if (is_queued)
		remove_wait_queue(sk_sleep(sk), &wait);
	return read->got ?: ret;
}

/* For TCP_INQ and io_uring. As with TCP, the end of the stream counts as something to read. */
static void ibs_read_report_unread(struct ibs_read *read)
{
	const struct sock *sk = read->upgrade->sk;
	int unread;

	mutex_lock(&read->upgrade->recv_turn);
	ibs_read_look(read);
	mutex_unlock(&read->upgrade->recv_turn);

	unread = ibs_view_length(&read->view) ?: ibs_tcp_has_peers_fin(sk);
	ibs_report_unread(read->msg, unread);
	if (tcp_sk(sk)->recvmsg_inq)
		put_cmsg(read->msg, SOL_TCP, TCP_CM_INQ, sizeof(unread), &unread);
}

static void ibs_read_finish(struct ibs_read *read)
{
	struct ibs_detour *detour = read->detour;

	if (!detour)
		return;
	if (read->got && READ_ONCE(detour->out.phase) == IBS_PHASE_LANE) {
		ibs_conn_lock_to_look(detour->conn);
		ibs_tx_expect_reply(&detour->conn->tx);
		ibs_conn_unlock(detour->conn);
	}
	ibs_detour_put(detour);
}

int ibs_upgrade_recvmsg(struct ibs_upgrade *upgrade, struct socket *sock, struct msghdr *msg,
			size_t len, int flags)
{
	struct ibs_read read = { upgrade, sock, msg, flags, len };
	int ret;

	ibs_upgrade_glance(upgrade);
	if (unlikely(flags & IBS_MSG_DEVMEM))
		ibs_upgrade_give_up(upgrade, IBS_OBSTACLE(NEEDS_TCP, "it receives to a device"));
	if (unlikely((flags & (MSG_OOB | MSG_ERRQUEUE)) || READ_ONCE(upgrade->is_plain)))
		return upgrade->plain->recvmsg(sock, msg, len, flags);

	ret = ibs_read_all(&read);
	if (ret >= 0 && (ibs_asks_for_unread(msg) || tcp_sk(sock->sk)->recvmsg_inq))
		ibs_read_report_unread(&read);
	ibs_read_finish(&read);
	return ret;
}

/* TCP gives its pages to the pipe. Bytes of the lane are copied, by way of a read. */
ssize_t ibs_upgrade_splice_read(struct ibs_upgrade *upgrade, struct socket *sock, loff_t *position,
				struct pipe_inode_info *pipe, size_t len, unsigned int flags)
{
	int wait_flags = sock->file->f_flags & O_NONBLOCK ? MSG_DONTWAIT : 0;
	struct msghdr nothing = {};
	struct ibs_read read = { upgrade, sock, &nothing, MSG_PEEK | MSG_TRUNC | wait_flags, 1 };
	bool is_on_tcp = false;
	ssize_t ret;

	if (*position)
		return -ESPIPE;

	ibs_upgrade_glance(upgrade);
	ret = ibs_read_all(&read);
	if (ret > 0) {
		mutex_lock(&upgrade->recv_turn);
		ibs_read_look(&read);
		/* TCP would wait, with the turn held, if all that it had was an urgent byte. */
		is_on_tcp = read.view.before && !READ_ONCE(tcp_sk(sock->sk)->urg_data);
		if (is_on_tcp)
			ret = upgrade->plain->splice_read(sock, position, pipe,
							  min_t(size_t, len, read.view.before),
							  flags);
		mutex_unlock(&upgrade->recv_turn);
	}
	ibs_read_finish(&read);
	if (ret <= 0 || is_on_tcp)
		return ret;
	return copy_splice_read(sock->file, position, pipe,
				clamp_t(size_t, ibs_view_length(&read.view), 1, len), flags);
}
