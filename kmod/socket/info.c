// SPDX-License-Identifier: GPL-2.0
#include "conn/info.h"
#include "socket/sock.h"

/* A connection's failure outranks a later refused call, which has its errno. */
void ibs_sock_get_failure(struct ibs_sock *isk, struct ibs_failure *failure)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);

	failure->reason = IBS_REASON_NONE;
	if (conn) {
		ibs_conn_lock(conn);
		*failure = conn->failure;
		ibs_conn_unlock(conn);
	} else if (isk->sk.sk_state == TCP_LISTEN) {
		ibs_listener_failure(&isk->listener, failure);
	}
	if (!failure->reason)
		*failure = isk->failure;
}

void ibs_sock_get_info(struct ibs_sock *isk, struct ibs_info *info)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);
	struct ibs_failure failure;

	memset(info, 0, sizeof(*info));
	info->features = IBS_FEATURE_STREAM | IBS_FEATURE_RDMA | IBS_FEATURE_RESUME |
			 IBS_FEATURE_RUN | (IBS_HAS_URING ? IBS_FEATURE_URING : 0);
	if (conn) {
		ibs_conn_lock(conn);
		ibs_conn_get_info(conn, info);
		ibs_conn_unlock(conn);
		return;
	}

	ibs_sock_get_failure(isk, &failure);
	info->state = isk->sk.sk_state == TCP_LISTEN ? IBS_STATE_LISTENING : IBS_STATE_IDLE;
	info->reason = failure.reason;
}

void ibs_sock_get_tcp_info(struct ibs_sock *isk, struct tcp_info *info)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);

	memset(info, 0, sizeof(*info));
	info->tcpi_state = isk->sk.sk_state;
	if (conn) {
		ibs_conn_lock(conn);
		ibs_conn_get_tcp_info(conn, info);
		ibs_conn_unlock(conn);
	} else if (info->tcpi_state == TCP_LISTEN) {
		info->tcpi_unacked = READ_ONCE(isk->listener.count);
		info->tcpi_sacked = isk->sk.sk_max_ack_backlog;
	}
}

int ibs_sock_tcp_state(struct ibs_sock *isk)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);
	int state;

	if (!conn)
		return isk->sk.sk_state;

	ibs_conn_lock(conn);
	state = ibs_conn_tcp_state(conn);
	ibs_conn_unlock(conn);
	return state;
}

int ibs_sock_queue_length(struct ibs_sock *isk, unsigned int cmd)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);
	int len;

	if (!conn)
		return isk->sk.sk_state == TCP_LISTEN ? -EINVAL : 0;

	ibs_conn_lock(conn);
	len = ibs_conn_queue_length(conn, cmd);
	ibs_conn_unlock(conn);
	return len;
}
