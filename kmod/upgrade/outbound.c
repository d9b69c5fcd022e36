// SPDX-License-Identifier: GPL-2.0
/*
 * The connection keeps each byte until the peer's module has confirmed it, also after its
 * end. So a return needs no word from the peer: whatever is in doubt is sent again on TCP.
 */
#include "upgrade/outbound.h"

static void ibs_outbound_move(struct ibs_outbound *out, enum ibs_phase to)
{
	WRITE_ONCE(out->phase, to);
}

/* The probe also tells the peer that this end agrees to the lane. */
int ibs_outbound_send_probe(struct ibs_outbound *out)
{
	static const u8 probe[IBS_PROBE_SIZE];

	return ibs_tx_write(&out->conn->tx, probe, sizeof(probe));
}

/* For a lane that is up, and has been given its probe. True at the call that finds it good. */
bool ibs_outbound_review_trust(struct ibs_outbound *out)
{
	struct ibs_conn *conn = out->conn;

	lockdep_assert_held(&conn->lock);
	if (out->is_trusted || !ibs_control_exchange_counts(&conn->control, &out->probe_ask) ||
	    ibs_rx_received(&conn->rx) < IBS_PROBE_SIZE)
		return false;

	WRITE_ONCE(out->is_trusted, true);
	return true;
}

/* As ibs_copy_piece(), but the announcement goes before the piece, whose first byte it needs. */
static int ibs_outbound_write_first(struct ibs_outbound *out, struct iov_iter *from)
{
	struct ibs_wire_switch announcement = {
		.sequence = cpu_to_be32(ibs_tcp_next_sequence(out->sk)),
	};
	struct ibs_conn *conn = out->conn;
	bool copied;
	u32 len;
	u8 *room;

	len = ibs_tx_reserve(&conn->tx, sizeof(announcement) + iov_iter_count(from),
			     (void **)&room);
	if (!len)
		return 0;
	len -= min_t(u32, len, sizeof(announcement));

	ibs_conn_unlock_lazily(conn);
	copied = len && ibs_copy_in(room + sizeof(announcement), len, from);
	ibs_conn_lock(conn);

	if (!copied || !ibs_conn_is_up(conn)) {
		iov_iter_revert(from, copied ? len : 0);
		ibs_tx_commit(&conn->tx, 0);
		return 0;
	}
	announcement.marker = ~room[sizeof(announcement)];
	memcpy(room, &announcement, sizeof(announcement));
	ibs_tx_commit(&conn->tx, sizeof(announcement) + len);
	out->record.marker = announcement.marker;
	ibs_outbound_move(out, IBS_PHASE_LANE);
	return len;
}

/*
 * Moves the stream to the lane, with the first piece of @from. Returns its length, or 0 if the
 * stream stays. Otherwise ibs_outbound_write() must follow, even with nothing more to write.
 */
int ibs_outbound_switch(struct ibs_outbound *out, struct iov_iter *from)
{
	int len = 0;

	if (out->phase != IBS_PHASE_TCP || !READ_ONCE(out->is_trusted) ||
	    !ibs_tcp_may_write(out->sk))
		return 0;

	ibs_conn_lock(out->conn);
	if (ibs_conn_is_up(out->conn))
		len = ibs_outbound_write_first(out, from);
	ibs_conn_unlock(out->conn);
	return len;
}

/*
 * In IBS_PHASE_LANE. Returns how many bytes the lane has taken. If none, that is -EFAULT,
 * -EAGAIN until the connection reports room, or 0 if it has ended or @from is empty.
 */
int ibs_outbound_write(struct ibs_outbound *out, struct iov_iter *from,
		       struct ibs_lending *lending, bool more)
{
	struct ibs_conn *conn = out->conn;
	int written = 0, ret = 0;

	ibs_conn_lock(conn);
	while (iov_iter_count(from) && ibs_conn_is_up(conn)) {
		ret = ibs_write_piece(lending, conn, from) ?: -EAGAIN;
		if (ret < 0)
			break;
		written += ret;
		if (iov_iter_count(from))
			ibs_between_written_pieces(conn);
	}
	if (ret == -EAGAIN)
		ibs_conn_want_space(conn);
	ibs_tx_end_write(&conn->tx, more && ret >= 0);
	ibs_conn_unlock(conn);
	return written ?: ret == -ERESTART ? 0 : ret;
}

/* ibs_outbound_advance() must follow, and again whenever the socket's waiters are woken. */
void ibs_outbound_shutdown(struct ibs_outbound *out)
{
	WRITE_ONCE(out->is_shut, true);
	if (out->phase != IBS_PHASE_LANE)
		return;

	ibs_conn_lock(out->conn);
	ibs_tx_shut(&out->conn->tx);
	ibs_conn_unlock(out->conn);
}

/* If the announcement itself is in doubt, the stream goes on as if it had never left. */
static void ibs_outbound_begin_return(struct ibs_outbound *out)
{
	const struct ibs_tx *tx = &out->conn->tx;
	u64 position = ibs_tx_first_in_doubt(tx);

	if (position >= IBS_LANE_STREAM_START) {
		out->record.position = cpu_to_be64(position);
		out->record_left = sizeof(out->record);
	} else {
		position = IBS_LANE_STREAM_START;
	}
	WRITE_ONCE(out->backlog, ibs_tx_written(tx) - position);
	out->heard_up_to = ibs_tcp_look(out->sk).end;
	ibs_outbound_move(out, IBS_PHASE_RETURNING);
}

/* A bare FIN may stand where the stream left TCP, once the peer has all the lane's bytes. */
static void ibs_outbound_review_lane(struct ibs_outbound *out)
{
	struct ibs_conn *conn = out->conn;

	ibs_conn_lock(conn);
	if (!ibs_tcp_may_write(out->sk))
		ibs_conn_fail(conn, IBS_REASON_PEER_LEFT);
	ibs_conn_catch_up(conn);
	if (!ibs_conn_is_up(conn))
		ibs_outbound_begin_return(out);
	else if (out->is_shut && ibs_control_exchange_counts(&conn->control, &out->fin_ask))
		ibs_outbound_move(out, IBS_PHASE_OVER);
	ibs_conn_touch(conn);
	ibs_conn_unlock(conn);
}

/* True once TCP has taken the record and all of the backlog. */
static bool ibs_outbound_send_again(struct ibs_outbound *out)
{
	const struct ibs_tx *tx = &out->conn->tx;
	const u8 *record_end = (u8 *)(&out->record + 1);

	if (out->record_left)
		out->record_left -= ibs_tcp_write(out->sk, record_end - out->record_left,
						  out->record_left, out->backlog);
	while (out->backlog && !out->record_left) {
		const void *data = NULL;
		u32 len, taken;

		ibs_conn_lock_to_look(out->conn);
		len = ibs_tx_peek_kept(tx, ibs_tx_written(tx) - out->backlog, &data);
		ibs_conn_unlock(out->conn);

		taken = ibs_tcp_write(out->sk, data, len, len < out->backlog);
		WRITE_ONCE(out->backlog, out->backlog - taken);
		if (!taken)
			break;
	}
	return !out->record_left && !out->backlog;
}

/* Whether a record that nothing follows would do harm which an idle TCP stream would not meet. */
static bool ibs_outbound_holds_record(const struct ibs_outbound *out)
{
	enum ibs_reason reason = out->conn->failure.reason;

	/* The peer may have closed, and would answer with a reset. */
	if (ibs_tcp_has_peers_fin(out->sk))
		return true;
	/* TCP's path may be down too, and TCP gives up on bytes that are not acknowledged. */
	return ibs_tcp_look(out->sk).end == out->heard_up_to && reason != IBS_REASON_PEER_RESET &&
	       (ibs_reason_is_of_the_path(reason) || reason == IBS_REASON_KEEPALIVE ||
		reason == IBS_REASON_USER_TIMEOUT);
}

static void ibs_outbound_return(struct ibs_outbound *out, bool has_more)
{
	bool is_bare = !has_more && !out->backlog && out->record_left == sizeof(out->record);

	if (!ibs_tcp_may_write(out->sk) || (is_bare && out->is_shut) ||
	    (!(is_bare && ibs_outbound_holds_record(out)) && ibs_outbound_send_again(out)))
		ibs_outbound_move(out, IBS_PHASE_OVER);
}

/* Takes the steps that are possible now. The program @has_more if it is writing. */
void ibs_outbound_advance(struct ibs_outbound *out, bool has_more)
{
	if (out->phase == IBS_PHASE_TCP &&
	    (out->is_shut || READ_ONCE(out->conn->state) == IBS_STATE_ENDED))
		ibs_outbound_move(out, IBS_PHASE_OVER);
	if (out->phase == IBS_PHASE_LANE)
		ibs_outbound_review_lane(out);
	if (out->phase == IBS_PHASE_RETURNING)
		ibs_outbound_return(out, has_more);
	if (out->phase == IBS_PHASE_OVER && out->is_shut && ibs_tcp_may_write(out->sk))
		ibs_tcp_shutdown(out->sk, SEND_SHUTDOWN);
}
