/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A write that lends its pages to the connection, which sends them with no copy: a splice,
 * MSG_ZEROCOPY, or io_uring's zero-copy send. The caller holds its turn for sending, except to end
 * one that has sent something.
 */
#ifndef IBS_STREAM_LEND_H
#define IBS_STREAM_LEND_H

#include "stream/piece.h"

/* Only a message with one of these flags may lend. */
#define IBS_MSG_LEND	(MSG_ZEROCOPY | IBS_MSG_SPLICE_PAGES)

/* For one call. All zero is one that copies, and has no receipt. */
struct ibs_lending {
	bool is_on;
	bool is_large;			/* enough to be worth it */
	bool made_ubuf;			/* for MSG_ZEROCOPY, and not by io_uring */
	struct ubuf_info *ubuf;		/* a reference, if the call gets a receipt */
	size_t lent;			/* bytes */
};

/* The caller of these three holds neither lock_sock() nor the connection's lock. */
int ibs_lending_begin(struct ibs_lending *lending, struct sock *sk, struct ibs_conn *conn,
		      const struct msghdr *msg);
int ibs_lend_to_tcp(struct ibs_lending *lending, struct socket *sock, const struct proto_ops *tcp,
		    struct msghdr *msg);
void ibs_lending_end(struct ibs_lending *lending, struct sock *sk, int sent);

int ibs_lend_piece(struct ibs_lending *lending, struct ibs_conn *conn, struct iov_iter *from);
ssize_t ibs_lend_page(struct socket *sock, struct page *page, int offset, size_t len, int flags);

/* As ibs_copy_piece(). */
static __always_inline int ibs_write_piece(struct ibs_lending *lending, struct ibs_conn *conn,
					   struct iov_iter *from)
{
	return unlikely(lending->is_on) ? ibs_lend_piece(lending, conn, from) :
					  ibs_copy_piece(conn, from, iov_iter_count(from));
}

#endif
