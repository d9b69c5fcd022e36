// SPDX-License-Identifier: GPL-2.0
#include <asm/ioctls.h>
#include <linux/sockios.h>
#include <net/tcp_states.h>

#include "conn/info.h"

/* Of the current lane or else the last, with the counts of all. */
struct ibs_lane_info ibs_conn_lane_info(const struct ibs_conn *conn)
{
	struct ibs_lane_info info = conn->last_lane;

	lockdep_assert_held(&conn->lock);

	if (conn->lane)
		ibs_lane_describe(conn->lane, &info);
	return info;
}

void ibs_conn_get_info(struct ibs_conn *conn, struct ibs_info *info)
{
	struct ibs_lane_info lane = ibs_conn_lane_info(conn);
	const struct ibs_tx *tx = &conn->tx;
	const struct ibs_rx *rx = &conn->rx;

	info->id = conn->number;
	info->state = conn->state;
	info->reason = conn->failure.reason;
	info->suspended = ibs_conn_is_suspended(conn) ? conn->resume.cause : IBS_REASON_NONE;
	info->resumes = conn->resume.count;
	info->wire_version = conn->wire_version;
	strscpy(info->device, conn->device_name, sizeof(info->device));

	info->device_port = lane.device_port;
	info->inline_size = lane.inline_size;
	info->send_credits = lane.send_credits;
	info->recv_credits = lane.recv_credits;
	info->work_requests = lane.work_requests;
	info->posts = lane.posts;

	info->send_window = conn->window.send;
	info->recv_window = conn->window.recv;
	info->send_queued = ibs_tx_unsent(tx);
	info->recv_queued = ibs_rx_unread(rx);
	info->buffer_memory = tx->pool.memory + rx->pool.memory + rx->spill.memory;
	info->bytes_sent = ibs_tx_sent(tx);
	info->bytes_received = rx->received;
	info->bytes_copied = tx->written - tx->borrowed + rx->spilled + rx->received -
			     ibs_rx_unread(rx);
	info->data_messages_sent = tx->messages;
	info->data_messages_received = rx->data_messages;
	info->control_messages_sent = conn->control.messages;
	info->control_messages_received = rx->control_messages;
	info->credit_stalls = tx->credit_stalls;

	info->rdma_bytes_written = conn->onesided.bytes_written;
	info->rdma_bytes_read = conn->onesided.bytes_read;
	info->batches_queued = conn->onesided.nr_batches;

	spin_lock_irq(&conn->owner_lock);
	info->completion_events = conn->completion_events;
	spin_unlock_irq(&conn->owner_lock);
}

/* A message stands for a segment, and credits for the congestion window. */
void ibs_conn_get_tcp_info(const struct ibs_conn *conn, struct tcp_info *info)
{
	struct ibs_lane_info lane = ibs_conn_lane_info(conn);
	const struct ibs_tx *tx = &conn->tx;
	const struct ibs_rx *rx = &conn->rx;

	info->tcpi_state = ibs_conn_tcp_state(conn);
	if (conn->was_established) {
		info->tcpi_probes = conn->timer.probes;
		info->tcpi_last_ack_recv = jiffies_to_msecs(jiffies - conn->timer.heard_at);
		info->tcpi_snd_mss = lane.message_size;
		info->tcpi_rcv_mss = rx->pool.size;
		info->tcpi_advmss = rx->pool.size;
	}
	info->tcpi_snd_cwnd = lane.send_credits;
	info->tcpi_snd_wnd = conn->window.send;
	info->tcpi_rcv_space = conn->window.target;
	info->tcpi_notsent_bytes = ibs_tx_unsent(tx);
	info->tcpi_bytes_sent = ibs_tx_sent(tx);
	info->tcpi_bytes_acked = tx->acked;
	info->tcpi_bytes_received = rx->received;
	info->tcpi_data_segs_out = tx->messages;
	info->tcpi_data_segs_in = rx->data_messages;
	info->tcpi_segs_out = tx->messages + conn->control.messages;
	info->tcpi_segs_in = ibs_rx_messages(rx);
}

/* The state that a TCP socket would be in. */
int ibs_conn_tcp_state(const struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->lock);

	if (ibs_state_in_handshake(conn->state))
		return TCP_SYN_SENT;
	if (ibs_conn_failed(conn))
		return TCP_CLOSE;
	if (!conn->tx.shut)
		return conn->rx.fin ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
	if (ibs_tx_unsent(&conn->tx))
		return conn->rx.fin ? TCP_LAST_ACK : TCP_FIN_WAIT1;
	return conn->rx.fin ? TCP_CLOSE : TCP_FIN_WAIT2;
}

/* For SIOCINQ, SIOCOUTQ and SIOCOUTQNSD. */
int ibs_conn_queue_length(struct ibs_conn *conn, unsigned int cmd)
{
	lockdep_assert_held(&conn->lock);

	if (cmd == SIOCINQ)
		return ibs_rx_unread(&conn->rx);
	if (conn->state == IBS_STATE_ENDED && !ibs_conn_failed(conn))
		return 0;
	if (cmd == SIOCOUTQNSD)
		return ibs_tx_unsent(&conn->tx);

	/* A program that waits for this to reach 0 need not wait for the timer as well. */
	ibs_tx_want_ack(&conn->tx);
	if (ibs_tx_has_borrowed(&conn->tx))
		ibs_tx_confirm_posted(&conn->tx);
	return ibs_tx_queued(&conn->tx);
}

/* Gives the addresses of the lane that is up. False if there is none. */
bool ibs_conn_get_ends(const struct ibs_conn *conn, struct ibs_ends *ends)
{
	lockdep_assert_held(&conn->lock);

	*ends = conn->resume.ends;
	return ibs_conn_is_up(conn);
}
