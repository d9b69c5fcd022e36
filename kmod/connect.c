// SPDX-License-Identifier: GPL-2.0
/*
 * An attempt resolves the address, resolves the route, makes a queue pair and
 * sends the request. A busy listener gets another attempt, with a new id and
 * queue pair, because a reject spoils both.
 *
 * An id always takes an ephemeral port. The socket's own port goes in the
 * hello, so that sockets which share a port under TCP's rules can do so here.
 */
#include <linux/random.h>

#include "connect.h"
#include "handshake.h"
#include "route.h"
#include "token.h"

#define IBS_RESOLVE_TIMEOUT_MS	5000
#define IBS_FIRST_BACKOFF_MS	10
#define IBS_LAST_BACKOFF_MS	1000
/* As long as TCP repeats its SYN. */
#define IBS_BUSY_PATIENCE	(127 * HZ)

/* Under the connection's lock. Teardown frees it. */
struct ibs_dial {
	struct ibs_conn *conn;
	struct net *net;		/* held by the connection's ids */
	struct ibs_addr from, to;	/* as RDMA sees them */
	bool needs_token;
	struct ibs_token token;

	struct rdma_cm_id *first_id;	/* after a retry; it reserves the socket's port */
	bool backing_off;
	unsigned int backoff_ms;
	unsigned long gives_up;
	struct delayed_work retry_work;
};

static void ibs_dial_fail(struct ibs_conn *conn, int err, enum ibs_reason otherwise)
{
	ibs_conn_fail(conn, err == -ENOMEM ? IBS_REASON_NO_RESOURCES : otherwise);
}

static void ibs_dial_route(struct ibs_conn *conn)
{
	int err;

	rdma_set_service_type(conn->id, ibs_setting(&conn->settings, IBS_TRAFFIC_CLASS));
	err = rdma_resolve_route(conn->id, IBS_RESOLVE_TIMEOUT_MS);
	if (err)
		ibs_dial_fail(conn, err, IBS_REASON_UNRESOLVED);
}

static void ibs_dial_request(struct ibs_conn *conn)
{
	struct ibs_dial *dial = conn->dial;
	struct rdma_conn_param param;
	struct ibs_wire_hello wire;
	struct ibs_hello hello;
	int err;

	if (!ibs_conn_open_queues(conn))
		return;

	ibs_handshake_offer(conn, &hello, &param);
	if (dial->needs_token) {
		ibs_token_issue(&dial->token);
		memcpy(hello.token, dial->token.value, sizeof(hello.token));
	}
	ibs_hello_encode(&wire, &hello);
	param.private_data = &wire;
	param.private_data_len = sizeof(wire);

	/* siw makes its TCP connection inside this call, and so may be refused here. */
	err = rdma_connect_locked(conn->id, &param);
	if (err)
		ibs_dial_fail(conn, err, err == -ECONNREFUSED ? IBS_REASON_REFUSED :
								IBS_REASON_UNRESOLVED);
}

static void ibs_dial_accepted(struct ibs_conn *conn, const struct rdma_conn_param *param)
{
	struct ibs_hello hello;
	enum ibs_reason reason;

	reason = ibs_hello_decode(&hello, param->private_data, param->private_data_len);
	if (reason) {
		ibs_conn_fail(conn, reason);
		return;
	}
	ibs_handshake_settle(conn, &hello);
	ibs_conn_established(conn);
}

static void ibs_dial_rejected(struct ibs_conn *conn, struct rdma_cm_event *event)
{
	struct ibs_dial *dial = conn->dial;
	enum ibs_reason reason;
	unsigned long delay;
	const void *data;
	u8 len;

	data = rdma_consumer_reject_data(conn->id, event, &len);
	reason = ibs_reject_decode(data, len);
	if (reason != IBS_REASON_BUSY || time_is_before_jiffies(dial->gives_up)) {
		ibs_conn_fail(conn, reason);
		return;
	}

	/* The jitter keeps a crowd that was turned away together from returning together. */
	delay = msecs_to_jiffies(dial->backoff_ms / 2 + get_random_u32() % dial->backoff_ms);
	dial->backoff_ms = min(dial->backoff_ms * 2, IBS_LAST_BACKOFF_MS);
	dial->backing_off = true;
	if (!conn->options.user_timeout_ms)
		ibs_timer_start_handshake(&conn->timer);
	queue_delayed_work(ibs_slow_wq, &dial->retry_work, delay);
}

static void ibs_dial_event(struct ibs_conn *conn, struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		ibs_dial_route(conn);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		ibs_dial_request(conn);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		ibs_dial_fail(conn, event->status, IBS_REASON_UNRESOLVED);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		ibs_dial_accepted(conn, &event->param.conn);
		break;
	case RDMA_CM_EVENT_REJECTED:
		ibs_dial_rejected(conn, event);
		break;
	default:
		ibs_handshake_event(conn, event);
		break;
	}
}

static int ibs_dial_handler(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct ibs_conn *conn = id->context;

	ibs_conn_lock(conn);
	if (conn->state != IBS_STATE_ENDED && id == conn->id) {
		const struct ibs_dial *dial = conn->dial;

		if (conn->state != IBS_STATE_CONNECTING)
			ibs_handshake_event(conn, event);
		else if (!dial->backing_off)
			ibs_dial_event(conn, event);
	}
	ibs_conn_unlock(conn);
	return 0;
}

static void ibs_dial_attempt(struct ibs_conn *conn)
{
	struct ibs_dial *dial = conn->dial;
	struct rdma_cm_id *id = ibs_id_create(dial->net, ibs_dial_handler, conn);
	union ibs_sockaddr from, to;
	int err;

	lockdep_assert_held(&conn->lock);
	if (IS_ERR(id)) {
		ibs_conn_fail(conn, IBS_REASON_NO_RESOURCES);
		return;
	}
	conn->id = id;

	/* This binds the id to a device and a port before it returns. */
	ibs_addr_export(&dial->from, &from.sa, ibs_addr_family(&dial->from));
	ibs_addr_export(&dial->to, &to.sa, ibs_addr_family(&dial->to));
	err = rdma_resolve_addr(id, &from.sa, &to.sa, IBS_RESOLVE_TIMEOUT_MS);
	if (err) {
		ibs_dial_fail(conn, err, IBS_REASON_NO_DEVICE);
		return;
	}

	if (!conn->local.port)
		conn->local.port = ibs_id_port(id);
	dial->token.client = conn->local;
	if (!conn->device_user.device)
		ibs_conn_attach(conn, id);
	else if (id->device != conn->device_user.device->ib)
		ibs_conn_fail(conn, IBS_REASON_NO_DEVICE);
}

/* Teardown cancels this before it touches the queues or the ids. */
static void ibs_dial_retry(struct work_struct *work)
{
	struct ibs_dial *dial = container_of(work, struct ibs_dial, retry_work.work);
	struct ibs_conn *conn = dial->conn;
	struct rdma_cm_id *spent = conn->id;

	ibs_conn_drop_queues(conn);

	ibs_conn_lock(conn);
	conn->id = NULL;
	if (!dial->first_id)
		swap(dial->first_id, spent);
	dial->backing_off = false;
	if (conn->state == IBS_STATE_CONNECTING)
		ibs_dial_attempt(conn);
	ibs_conn_unlock(conn);

	if (spent)
		rdma_destroy_id(spent);
}

static void ibs_dial_stop(struct ibs_conn *conn)
{
	struct ibs_dial *dial = conn->dial;

	cancel_delayed_work_sync(&dial->retry_work);
	ibs_token_revoke(&dial->token);
	if (dial->first_id)
		rdma_destroy_id(dial->first_id);
	kfree(dial);
}

static int ibs_dial_choose_path(struct ibs_dial *dial, const struct ibs_conn *conn)
{
	int err = 0;

	dial->needs_token = ibs_addr_is_loopback(&conn->local) || ibs_addr_is_loopback(&conn->peer);
	if (dial->needs_token) {
		err = ibs_route_find_carrier(dial->net, &dial->from);
		dial->to = dial->from;
		dial->token.net = dial->net;
		dial->token.server = conn->peer;
	} else {
		dial->from = conn->local;
		dial->to = conn->peer;
	}
	dial->from.port = 0;
	dial->to.port = conn->peer.port;
	return err;
}

/*
 * Starts to connect conn->local to conn->peer, and gives conn->local a port if
 * it has none. The outcome, which may be immediate, goes to the owner.
 */
void ibs_connect(struct ibs_conn *conn, struct net *net)
{
	struct ibs_dial *dial = kzalloc(sizeof(*dial), GFP_KERNEL_ACCOUNT);
	int err;

	ibs_conn_move(conn, IBS_STATE_CONNECTING);
	if (!dial) {
		ibs_conn_fail(conn, IBS_REASON_NO_RESOURCES);
		return;
	}

	dial->conn = conn;
	dial->net = net;
	dial->backoff_ms = IBS_FIRST_BACKOFF_MS;
	dial->gives_up = jiffies + IBS_BUSY_PATIENCE;
	INIT_DELAYED_WORK(&dial->retry_work, ibs_dial_retry);
	conn->dial = dial;
	conn->stop_dial = ibs_dial_stop;

	err = ibs_dial_choose_path(dial, conn);
	if (err)
		ibs_dial_fail(conn, err, IBS_REASON_NO_DEVICE);
	else
		ibs_dial_attempt(conn);
}
