// SPDX-License-Identifier: GPL-2.0
/* Sending, receiving and polling, as TCP does them. */
#include <linux/sched/clock.h>
#include <net/tcp_states.h>

#include "compat.h"
#include "stream/lend.h"
#include "stream/stream.h"

static int ibs_shutdown_mask(const struct sock *sk, const struct ibs_conn *conn)
{
	return READ_ONCE(sk->sk_shutdown) | ibs_conn_shutdown_mask(conn);
}

/* Moves the next piece of @from. Returns its length, 0 for no room, or an error. */
static int ibs_send_piece(struct sock *sk, struct ibs_conn *conn, struct iov_iter *from,
			  struct ibs_lending *lending)
{
	int len;

	lockdep_assert_held(&conn->lock);

	if (ibs_shutdown_mask(sk, conn) & SEND_SHUTDOWN)
		return -EPIPE;
	if (ibs_state_in_handshake(conn->state))
		return 0;
	if (conn->state == IBS_STATE_ENDED) {
		len = min_t(size_t, iov_iter_count(from), conn->options.send_limit);
		iov_iter_advance(from, len);
		ibs_conn_write_to_closed(conn);
		return len;
	}
	return ibs_write_piece(lending, conn, from);
}

static int ibs_send_all(struct ibs_stream *stream, struct ibs_conn *conn, struct msghdr *msg,
			struct ibs_lending *lending)
{
	struct sock *sk = stream->sk;
	long timeout = sock_sndtimeo(sk, msg->msg_flags & MSG_DONTWAIT);
	int sent = 0, ret = 0;

	lockdep_assert_held(&stream->send_turn);

	if (!msg_data_left(msg) && (ibs_shutdown_mask(sk, conn) & SEND_SHUTDOWN))
		return -EPIPE;

	while (msg_data_left(msg)) {
		ret = ibs_send_piece(sk, conn, &msg->msg_iter, lending);
		if (ret > 0) {
			sent += ret;
			if (msg_data_left(msg))
				ibs_between_written_pieces(conn);
		} else if (!ret) {
			ibs_conn_want_space(conn);
			ret = ibs_may_sleep(timeout, -EAGAIN);
			if (ret)
				break;
			timeout = ibs_stream_sleep(stream, conn, &stream->send_turn, timeout);
			ibs_refresh_limits(sk, conn);
		} else if (ret != -ERESTART) {
			break;
		}
	}
	return sent ?: ret;
}

static int ibs_check_control(struct sock *sk, struct msghdr *msg)
{
	struct sockcm_cookie cookie = {};
	int err;

	lock_sock(sk);
	err = sock_cmsg_send(sk, msg, &cookie);
	release_sock(sk);
	return err ? -EINVAL : 0;
}

static noinline int ibs_send(struct ibs_stream *stream, struct msghdr *msg)
{
	struct ibs_lending lending = {};
	struct sock *sk = stream->sk;
	struct ibs_conn *conn;
	int ret = 0;

	if (msg->msg_flags & (MSG_OOB | MSG_FASTOPEN))
		return -EOPNOTSUPP;
	if (msg->msg_controllen && ibs_check_control(sk, msg))
		return -EINVAL;

	conn = ibs_stream_get_conn(stream);
	if (!conn)
		return sk_stream_error(sk, msg->msg_flags, -EPIPE);

	mutex_lock(&stream->send_turn);
	if (unlikely(msg->msg_flags & IBS_MSG_LEND))
		ret = ibs_lending_begin(&lending, sk, conn, msg);
	ibs_conn_lock(conn);
	ibs_refresh_limits(sk, conn);
	ret = ret ?: ibs_send_all(stream, conn, msg, &lending);
	ibs_tx_end_write(&conn->tx, ret >= 0 && (msg->msg_flags & IBS_MSG_MORE));
	ibs_conn_unlock(conn);
	if (unlikely(lending.ubuf))
		ibs_lending_end(&lending, sk, ret);
	mutex_unlock(&stream->send_turn);
	ibs_conn_put(conn);

	return ret < 0 ? sk_stream_error(sk, msg->msg_flags, ret) : ret;
}

/* Most of a run of small writes ends here. Nothing sleeps, so RCU holds the connection. */
static bool ibs_send_parked(struct ibs_stream *stream, struct msghdr *msg, size_t len)
{
	struct ibs_conn *conn;
	bool sent;

	rcu_read_lock();
	conn = rcu_dereference(stream->conn);
	sent = conn && ibs_write_parked(conn, msg, len);
	rcu_read_unlock();
	return sent;
}

int ibs_stream_sendmsg(struct ibs_stream *stream, struct msghdr *msg, size_t len)
{
	return ibs_send_parked(stream, msg, len) ? len : ibs_send(stream, msg);
}

/* The source of a splice ended before the length that MSG_MORE had promised. */
void ibs_stream_splice_eof(struct ibs_stream *stream)
{
	struct ibs_conn *conn = ibs_stream_get_conn(stream);

	if (!conn)
		return;
	ibs_conn_lock(conn);
	ibs_tx_end_write(&conn->tx, false);
	ibs_conn_unlock(conn);
	ibs_conn_put(conn);
}

/* SO_BUSY_POLL. True if something came for the reader. */
bool ibs_busy_poll(const struct sock *sk, struct ibs_conn *conn)
{
#ifdef CONFIG_NET_RX_BUSY_POLL
	u64 budget = (u64)READ_ONCE(sk->sk_ll_usec) * NSEC_PER_USEC;
	u64 received = ibs_rx_received(&conn->rx);
	u64 start;

	if (!budget)
		return false;

	start = local_clock();
	do {
		ibs_conn_unlock(conn);
		cpu_relax();
		ibs_conn_lock(conn);
		ibs_conn_poll(conn);
		if (ibs_rx_received(&conn->rx) != received ||
		    (ibs_shutdown_mask(sk, conn) & RCV_SHUTDOWN))
			return true;
	} while (local_clock() - start < budget && !need_resched() && !signal_pending(current));
#endif
	return false;
}

/* Waits for more data. Returns 0 to look again, 1 at the end of the stream, or an error. */
static int ibs_recv_wait(struct ibs_stream *stream, struct ibs_conn *conn, long *timeout)
{
	struct sock *sk = stream->sk;
	int err;

	if (ibs_shutdown_mask(sk, conn) & RCV_SHUTDOWN)
		return 1;
	err = ibs_may_sleep(*timeout, -EAGAIN);
	if (err)
		return err;

	ibs_push_before_waiting(conn);
	if (!ibs_busy_poll(sk, conn))
		*timeout = ibs_stream_sleep(stream, conn, &stream->recv_turn, *timeout);
	return 0;
}

static int ibs_recv_all(struct ibs_stream *stream, struct ibs_conn *conn, struct msghdr *msg,
			size_t len, int flags)
{
	struct sock *sk = stream->sk;
	long timeout = sock_rcvtimeo(sk, flags & MSG_DONTWAIT);
	int target = sock_rcvlowat(sk, flags & MSG_WAITALL, len);
	int received = 0, ret = 0;

	lockdep_assert_held(&stream->recv_turn);

	while (received < len || !len) {
		size_t offset = flags & MSG_PEEK ? received : 0;

		ret = ibs_rx_unread(&conn->rx) ?
		      ibs_read_piece(conn, &msg->msg_iter, offset, len - received, flags) : 0;
		if (ret > 0) {
			received += ret;
			if (received < len && ibs_rx_unread(&conn->rx))
				ibs_between_read_pieces(conn);
			continue;
		}
		if (ret || received >= target || (!len && ibs_rx_unread(&conn->rx)))
			break;
		/* A peek frees no buffer, so without memory it would never reach its target. */
		if (received && (flags & MSG_PEEK) && ibs_rx_is_starved(&conn->rx))
			break;
		if (flags & MSG_PEEK)
			ibs_conn_expect(conn, target);
		ret = ibs_recv_wait(stream, conn, &timeout);
		if (ret)
			break;
	}

	if (received) {
		ibs_tx_expect_reply(&conn->tx);
		return received;
	}
	/* After the peer's FIN, an error belongs to the sending half. */
	if (ret > 0)
		return ibs_rx_has_fin(&conn->rx) ? 0 : sock_error(sk);
	return ret;
}

int ibs_stream_recvmsg(struct ibs_stream *stream, struct msghdr *msg, size_t len, int flags)
{
	struct sock *sk = stream->sk;
	struct ibs_conn *conn;
	int ret;

	conn = ibs_stream_get_conn(stream);
	if (!conn) {
		if (READ_ONCE(sk->sk_state) == TCP_LISTEN)
			return -ENOTCONN;
		return sock_error(sk) ?: READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN ? 0 : -ENOTCONN;
	}

	mutex_lock(&stream->recv_turn);
	ibs_conn_lock_to_look(conn);
	ibs_refresh_limits(sk, conn);
	/* There is never urgent data, and this is how TCP says so. */
	ret = flags & MSG_OOB ? -EINVAL : ibs_recv_all(stream, conn, msg, len, flags);
	/* For io_uring. As with TCP, the end of the stream counts as something to read. */
	ibs_report_unread(msg, ibs_rx_unread(&conn->rx) ?: ibs_rx_has_fin(&conn->rx));
	ibs_conn_unlock(conn);
	mutex_unlock(&stream->recv_turn);
	ibs_conn_put(conn);
	return ret;
}

static __poll_t ibs_error_events(const struct sock *sk)
{
	return READ_ONCE(sk->sk_err) || !skb_queue_empty_lockless(&sk->sk_error_queue) ?
	       EPOLLERR : 0;
}

static __poll_t ibs_poll_conn(struct sock *sk, struct ibs_conn *conn)
{
	__poll_t events;

	/* The handshake holds the lock while it makes the queue pair, which is slow. */
	if (READ_ONCE(conn->state) == IBS_STATE_CONNECTING)
		return 0;

	ibs_conn_lock_to_look(conn);
	ibs_refresh_limits(sk, conn);
	/* Under the lock, a failure and its error are seen together. */
	events = ibs_shutdown_events(ibs_shutdown_mask(sk, conn)) | ibs_error_events(sk);

	if (ibs_rx_unread(&conn->rx) >= ibs_low_water_mark(sk, conn))
		events |= IBS_POLL_READ;
	if (conn->state == IBS_STATE_ENDED || ibs_tx_writable(&conn->tx))
		events |= IBS_POLL_WRITE;
	else
		ibs_conn_want_space(conn);
	ibs_conn_unlock(conn);
	return events;
}

/* The caller has called sock_poll_wait(). */
__poll_t ibs_stream_poll(struct ibs_stream *stream)
{
	struct ibs_conn *conn = ibs_stream_get_conn(stream);
	struct sock *sk = stream->sk;
	__poll_t events;

	if (conn) {
		events = ibs_poll_conn(sk, conn);
		ibs_conn_put(conn);
	} else {
		events = IBS_POLL_WRITE | EPOLLHUP | ibs_error_events(sk);
		events |= ibs_shutdown_events(READ_ONCE(sk->sk_shutdown));
	}
	return events;
}
