// SPDX-License-Identifier: GPL-2.0
#include <linux/bvec.h>

#include "stream/lend.h"

/* Below these, a copy costs less than holding the pages, and than waiting to give them back. */
#define IBS_MIN_LENT_WRITE	SZ_16K
#define IBS_MIN_LENT_SEGMENT	SZ_2K
#define IBS_RUNS_IN_A_PIECE	32U
#define IBS_MAX_LENT_PIECE	SZ_256K
/* With more outstanding, calls share receipts as they do on TCP, to keep within optmem_max. */
#define IBS_OWN_RECEIPTS	8

struct ibs_runs {
	struct ibs_run run[IBS_RUNS_IN_A_PIECE];
	u32 count;
	u32 len;
};

/* Takes over a reference to the page of @data, and returns how many of the @len bytes it has. */
static __always_inline u32 ibs_runs_add(struct ibs_runs *runs, u8 *data, u32 len)
{
	struct ibs_run *next = &runs->run[runs->count];

	len = min_t(u32, len, PAGE_SIZE - offset_in_page(data));
	if (runs->count && next[-1].data + next[-1].len == data && PAGE_ALIGNED(data) &&
	    next[-1].len + len <= IBS_MAX_BUFFER_SIZE) {
		next[-1].len += len;
	} else {
		*next = (struct ibs_run) { data, len };
		runs->count++;
	}
	runs->len += len;
	return len;
}

/* These two take up to @wanted bytes, which @from has. They stop at a small segment. */
static void ibs_runs_fill_from_kernel(struct ibs_runs *runs, struct iov_iter *from, u32 wanted)
{
	const struct bio_vec *segment = from->bvec;
	size_t done = from->iov_offset;

	while (runs->len < wanted && runs->count < IBS_RUNS_IN_A_PIECE &&
	       segment->bv_len >= IBS_MIN_LENT_SEGMENT) {
		u8 *data = (u8 *)page_address(segment->bv_page) + segment->bv_offset + done;
		u32 len = min_t(u32, segment->bv_len - done, wanted - runs->len);

		get_page(virt_to_page(data));
		done += ibs_runs_add(runs, data, len);
		if (done == segment->bv_len) {
			segment++;
			done = 0;
		}
	}
	iov_iter_advance(from, runs->len);
}

static void ibs_runs_fill_from_user(struct ibs_runs *runs, struct iov_iter *from, u32 wanted)
{
#ifdef IBS_HAVE_RECEIPTS
	struct page *pages[IBS_RUNS_IN_A_PIECE] __uninitialized;

	while (runs->len < wanted && runs->count < IBS_RUNS_IN_A_PIECE &&
	       iov_iter_single_seg_count(from) >= IBS_MIN_LENT_SEGMENT) {
		struct page **page = pages;
		size_t offset;
		ssize_t left = iov_iter_get_pages2(from, pages, wanted - runs->len,
						   IBS_RUNS_IN_A_PIECE - runs->count, &offset);

		if (left <= 0)
			break;
		for (; left; offset = 0)
			left -= ibs_runs_add(runs, (u8 *)page_address(*page++) + offset, left);
	}
#endif
}

/* Returns how many bytes the connection has borrowed, which may be none, or -ERESTART. */
static noinline int ibs_lend_runs(struct ibs_lending *lending, struct ibs_conn *conn,
				  struct iov_iter *from, u32 wanted)
{
	struct ibs_runs runs __uninitialized;
	u32 taken = 0, refused = 0;
	bool is_open;

	runs.count = 0;
	runs.len = 0;
	ibs_conn_unlock_lazily(conn);
	if (iov_iter_is_bvec(from))
		ibs_runs_fill_from_kernel(&runs, from, wanted);
	else
		ibs_runs_fill_from_user(&runs, from, wanted);
	ibs_conn_lock(conn);

	is_open = ibs_conn_takes_writes(conn);
	if (is_open && runs.count)
		taken = ibs_tx_borrow(&conn->tx, runs.run, runs.count, lending->ubuf);
	for (; taken < runs.count; taken++) {
		refused += runs.run[taken].len;
		ibs_run_put(runs.run[taken]);
	}
	iov_iter_revert(from, refused);
	lending->lent += runs.len - refused;
	return is_open ? runs.len - refused : -ERESTART;
}

/* As ibs_copy_piece(). What cannot be lent is copied, which also finds a bad address. */
int ibs_lend_piece(struct ibs_lending *lending, struct ibs_conn *conn, struct iov_iter *from)
{
	u32 room = min_t(u32, ibs_tx_space(&conn->tx), IBS_MAX_LENT_PIECE);
	size_t segment = iov_iter_single_seg_count(from);
	struct ibs_tx *tx = &conn->tx;
	bool lends = lending->is_large || ibs_tx_ends_borrowed(tx);
	int len = 0;

	if (lends && min_t(size_t, room, segment) >= IBS_MIN_LENT_SEGMENT && ibs_tx_may_borrow(tx))
		len = ibs_lend_runs(lending, conn, from, min_t(size_t, room, iov_iter_count(from)));
	if (len)
		return len;

	len = ibs_copy_piece(conn, from, lending->is_large ? segment ?: 1 : iov_iter_count(from));
	/* Programs count on receipts in the order of their calls. */
	if (len > 0 && lending->made_ubuf && ibs_tx_owes_receipts(tx))
		ibs_tx_owe_receipt(tx, lending->ubuf);
	return len;
}

/* For a kernel that splices one page at a time. */
ssize_t ibs_lend_page(struct socket *sock, struct page *page, int offset, size_t len, int flags)
{
	struct bio_vec piece = { .bv_page = page, .bv_len = len, .bv_offset = offset };
	struct msghdr msg = { .msg_flags = flags & ~IBS_MSG_LEND };

	if (sendpage_ok(page))
		msg.msg_flags |= IBS_MSG_SPLICE_PAGES;
	iov_iter_bvec(&msg.msg_iter, WRITE, &piece, 1, len);
	return sock_sendmsg(sock, &msg);
}

#ifdef IBS_HAVE_RECEIPTS
/* A reference to the receipt of @conn that the next call should share, or NULL. */
static struct ubuf_info *ibs_get_shared_ubuf(struct ibs_conn *conn)
{
	struct ubuf_info *ubuf;

	if (!conn || ibs_tx_count_receipts(&conn->tx) < IBS_OWN_RECEIPTS)
		return NULL;

	ibs_conn_lock_to_look(conn);
	ubuf = ibs_tx_last_ubuf(&conn->tx);
	if (ubuf)
		net_zcopy_get(ubuf);
	ibs_conn_unlock(conn);
	return ubuf;
}

/* Numbers the call, and counts its @size against RLIMIT_MEMLOCK. */
static struct ubuf_info *ibs_make_ubuf(struct sock *sk, struct ibs_conn *conn, size_t size)
{
	struct ubuf_info *shared = ibs_get_shared_ubuf(conn), *last, *ubuf;

	lock_sock(sk);
	last = shared ?: skb_zcopy(skb_peek_tail(&sk->sk_write_queue));
	ubuf = last ? ibs_zerocopy_realloc(sk, size, last) : NULL;
	ubuf = ubuf ?: ibs_zerocopy_realloc(sk, size, NULL);
	release_sock(sk);
	net_zcopy_put(shared);
	return ubuf;
}

static int ibs_lending_take_ubuf(struct ibs_lending *lending, struct sock *sk,
				 struct ibs_conn *conn, const struct msghdr *msg)
{
	if (msg->msg_ubuf) {
		lending->ubuf = msg->msg_ubuf;
		net_zcopy_get(lending->ubuf);
	} else if (sock_flag(sk, SOCK_ZEROCOPY)) {
		lending->ubuf = ibs_make_ubuf(sk, conn, iov_iter_count(&msg->msg_iter));
		if (!lending->ubuf)
			return -ENOBUFS;
		lending->made_ubuf = true;
	}
	lending->is_on = lending->ubuf &&
			 (user_backed_iter(&msg->msg_iter) || iov_iter_is_bvec(&msg->msg_iter));
	return 0;
}

/* TCP uses the call's receipt, which would otherwise get a number for each step. */
static int ibs_send_with_ubuf(struct ubuf_info *ubuf, struct socket *sock,
			      const struct proto_ops *tcp, struct msghdr *msg)
{
	u16 calls = uarg_to_msgzc(ubuf)->len;
	int ret;

	msg->msg_ubuf = ubuf;
	msg->sg_from_iter = NULL;
	ret = tcp->sendmsg(sock, msg, msg_data_left(msg));
	msg->msg_ubuf = NULL;

	/* Before 6.5, a step that sends nothing takes the call's number back. */
	if (uarg_to_msgzc(ubuf)->len < calls) {
		uarg_to_msgzc(ubuf)->len++;
		atomic_inc(&sock->sk->sk_zckey);
	}
	return ret;
}

/* A call that has sent nothing gets no receipt. One that has mostly been copied is told so. */
void ibs_lending_end(struct ibs_lending *lending, struct sock *sk, int sent)
{
	if (sent > 0) {
		ibs_zerocopy_put(lending->ubuf, lending->lent > sent / 2);
		return;
	}
	lock_sock(sk);
	net_zcopy_put_abort(lending->ubuf, true);
	release_sock(sk);
}
#else
#define ibs_lending_take_ubuf(lending, sk, conn, msg)	0
#define ibs_send_with_ubuf(ubuf, sock, tcp, msg)	(-EOPNOTSUPP)

void ibs_lending_end(struct ibs_lending *lending, struct sock *sk, int sent)
{
}
#endif

/* For a @lending that is all zero. @conn may be NULL. ibs_lending_end() puts its ubuf. */
int ibs_lending_begin(struct ibs_lending *lending, struct sock *sk, struct ibs_conn *conn,
		      const struct msghdr *msg)
{
	size_t len = iov_iter_count(&msg->msg_iter);

	lending->is_large = len >= IBS_MIN_LENT_WRITE;
	if (msg->msg_flags & MSG_ZEROCOPY)
		return len ? ibs_lending_take_ubuf(lending, sk, conn, msg) : 0;

	lending->is_on = iov_iter_is_bvec(&msg->msg_iter);
	lending->is_large |= msg->msg_flags & IBS_MSG_MORE_PAGES;
	return 0;
}

/* Gives the rest of @msg to TCP's own sendmsg(), which must not wait. */
int ibs_lend_to_tcp(struct ibs_lending *lending, struct socket *sock, const struct proto_ops *tcp,
		    struct msghdr *msg)
{
	int ret = lending->made_ubuf ? ibs_send_with_ubuf(lending->ubuf, sock, tcp, msg) :
				       tcp->sendmsg(sock, msg, msg_data_left(msg));

	if (ret > 0 && (sock->sk->sk_route_caps & NETIF_F_SG))
		lending->lent += ret;
	return ret;
}
