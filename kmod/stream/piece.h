/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves one piece between a program's memory and a connection. The caller holds the
 * connection's lock and its direction's turn, except where it says.
 *
 * User memory is copied with the connection's lock released: a page fault can
 * take as long as the program likes, and credits and teardown must not wait.
 */
#ifndef IBS_STREAM_PIECE_H
#define IBS_STREAM_PIECE_H

#include <linux/uaccess.h>
#include <linux/uio.h>

#include "conn/owner.h"

/*
 * The hardened copy looks up the slab object to catch a wild length. That takes
 * several times as long as copying this much, which is no wild length.
 */
#define IBS_UNCHECKED_COPY	512

/* This and the next move all of their bytes or none. */
static __always_inline bool ibs_copy_in(void *to, size_t len, struct iov_iter *from)
{
	size_t copied = len <= IBS_UNCHECKED_COPY ? _copy_from_iter(to, len, from) :
						    copy_from_iter(to, len, from);

	if (likely(copied == len))
		return true;
	iov_iter_revert(from, copied);
	return false;
}

static __always_inline bool ibs_copy_out(const void *from, size_t len, struct iov_iter *to)
{
	size_t copied = len <= IBS_UNCHECKED_COPY ? _copy_to_iter(from, len, to) :
						    copy_to_iter(from, len, to);

	if (likely(copied == len))
		return true;
	iov_iter_revert(to, copied);
	return false;
}

/* Posts what a long call has made ready so far, so that the peer is kept busy. */
static inline void ibs_between_pieces(struct ibs_conn *conn)
{
	ibs_conn_unlock(conn);
	cond_resched();
	ibs_conn_lock(conn);
}

/* While the device has work, several pieces share a doorbell. */
static inline void ibs_between_written_pieces(struct ibs_conn *conn)
{
	if (!ibs_conn_is_up(conn) || ibs_tx_should_post(&conn->tx, conn->lane) || need_resched())
		ibs_between_pieces(conn);
}

/* A reader goes on while the peer has enough of what it frees. */
static inline void ibs_between_read_pieces(struct ibs_conn *conn)
{
	if (!ibs_conn_is_up(conn) || ibs_lane_should_grant(conn->lane) || need_resched())
		ibs_between_pieces(conn);
}

static inline bool ibs_conn_takes_writes(const struct ibs_conn *conn)
{
	return conn->state == IBS_STATE_ESTABLISHED && !ibs_tx_is_shut(&conn->tx);
}

/* Writes up to @wanted bytes of @from. Returns how many, 0 for no room, or an error. */
static __always_inline int ibs_copy_piece(struct ibs_conn *conn, struct iov_iter *from,
					  size_t wanted)
{
	bool copied;
	void *room;
	int len;

	len = ibs_tx_reserve(&conn->tx, wanted, &room);
	if (!len)
		return 0;

	ibs_conn_unlock_lazily(conn);
	copied = ibs_copy_in(room, len, from);
	ibs_conn_lock(conn);

	if (copied && ibs_conn_takes_writes(conn)) {
		ibs_tx_commit(&conn->tx, len);
		return len;
	}
	ibs_tx_commit(&conn->tx, 0);
	if (!copied)
		return -EFAULT;

	/* The stream ended during the copy. The next round gives the error for that. */
	iov_iter_revert(from, len);
	return -ERESTART;
}

/* The lock is held, so a page that is not there sends the write the usual way. */
static __always_inline bool ibs_join_parked(struct ibs_conn *conn, struct iov_iter *from,
					    size_t len)
{
	void *room = ibs_tx_parked_room(&conn->tx, len);
	bool copied;

	if (!room)
		return false;

	pagefault_disable();
	copied = ibs_copy_in(room, len, from);
	pagefault_enable();
	if (copied)
		ibs_tx_commit_parked(&conn->tx, len);
	return copied;
}

/* Tries a small write, with no lock or turn held and no sleep. False if it did nothing. */
static __always_inline bool ibs_write_parked(struct ibs_conn *conn, struct msghdr *msg, size_t len)
{
	bool sent;

	if (msg->msg_controllen || (msg->msg_flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL)) ||
	    !ibs_conn_trylock_quietly(conn))
		return false;

	sent = ibs_join_parked(conn, &msg->msg_iter, len);
	ibs_conn_unlock_lazily(conn);
	return sent;
}

/* Copies the next piece out. Returns its length, 0 if there is none, or an error. */
static __always_inline int ibs_read_piece(struct ibs_conn *conn, struct iov_iter *to, size_t offset,
					  size_t wanted, int flags)
{
	const void *data;
	bool copied;
	size_t len;

	lockdep_assert_held(&conn->lock);

	len = min_t(size_t, ibs_rx_peek(&conn->rx, offset, &data), wanted);
	if (!len)
		return 0;

	ibs_conn_touch(conn);
	if (!(flags & MSG_TRUNC)) {
		ibs_conn_unlock_lazily(conn);
		copied = ibs_copy_out(data, len, to);
		ibs_conn_lock(conn);
		if (!copied)
			return -EFAULT;
	}
	if (!(flags & MSG_PEEK))
		ibs_rx_consume(&conn->rx, len);
	return len;
}

/* The answer that a reader waits for may depend on what it wrote last. */
static inline void ibs_push_before_waiting(struct ibs_conn *conn)
{
	if (ibs_tx_has_uncorked(&conn->tx)) {
		ibs_conn_touch(conn);
		ibs_tx_push(&conn->tx);
	}
}

#endif
