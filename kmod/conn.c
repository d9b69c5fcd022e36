// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a connection.
 *
 * References. One belongs to the owner: a socket, or a listener until accept().
 * One belongs to teardown, which always runs, and drops it last. A system call
 * holds one while it runs, and a notification while it is on a queue. Work
 * items and handlers hold none: teardown stops each of them first.
 *
 * Progress. The completion handler sets IBS_CONN_PENDING and wakes everybody.
 * Whoever takes the lock next polls and arms the completion queue, and whoever
 * releases it posts what can go. Every waiter takes the lock before it judges,
 * so what a completion changes needs no second wake-up. A work item takes the
 * lock too, in case no task does.
 *
 * Lock order, outermost first. docs/architecture.md has the whole module's.
 *	rdma_cm's handler mutex
 *	conn->lock
 *	the driver's locks
 *	conn->owner_lock
 * No user memory is touched, and no peer waited for, under conn->lock.
 */
#include <linux/module.h>
#include <linux/rcupdate_wait.h>
#include <linux/sched/mm.h>

#include "conn.h"
#include "link.h"
#include "trace.h"

#define IBS_POLL_BATCH		8

static unsigned int max_orphans = 4096;
module_param(max_orphans, uint, 0644);
MODULE_PARM_DESC(max_orphans, "Closed connections that may still hold unsent data");

/* By number, from creation to teardown. */
static DEFINE_XARRAY_ALLOC1(ibs_conns);
static u32 ibs_next_conn;

static atomic_t ibs_orphans;
static struct workqueue_struct *ibs_progress_wq;
struct workqueue_struct *ibs_slow_wq;

void ibs_conn_move(struct ibs_conn *conn, enum ibs_state to)
{
	lockdep_assert_held(&conn->lock);

	trace_ibs_state(conn->number, conn->state, to);
	if (!WARN_ON_ONCE(!ibs_state_may_move(conn->state, to)))
		WRITE_ONCE(conn->state, to);
}

static void ibs_conn_report(struct ibs_conn *conn, enum ibs_conn_event event)
{
	lockdep_assert_held(&conn->lock);

	if (conn->owner_ops)
		conn->owner_ops->event(conn->owner, conn, event);
}

/* When this returns, the former owner gets no more calls. */
void ibs_conn_set_owner(struct ibs_conn *conn, const struct ibs_owner_ops *ops, void *owner)
{
	lockdep_assert_held(&conn->lock);

	spin_lock_irq(&conn->owner_lock);
	conn->owner_ops = ops;
	conn->owner = owner;
	spin_unlock_irq(&conn->owner_lock);
}

void ibs_conn_set_options(struct ibs_conn *conn, const struct ibs_options *options)
{
	lockdep_assert_held(&conn->lock);

	conn->options = *options;
	ibs_credit_set_limit(&conn->credit, options->recv_limit);
}

static void ibs_conn_end(struct ibs_conn *conn)
{
	ibs_conn_move(conn, IBS_STATE_ENDED);
	conn->tx.parked_room = 0;
	queue_work(ibs_slow_wq, &conn->teardown_work);
}

static void ibs_conn_blame(struct ibs_conn *conn, enum ibs_reason reason)
{
	/* The caller may have put it in better words already. */
	if (conn->fault.reason != reason)
		ibs_fault_set(&conn->fault, reason);
	ibs_count_failure(conn->account.net, conn->number,
			  conn->is_incoming && !conn->was_established, &conn->local, &conn->peer,
			  &conn->fault);
	ibs_conn_report(conn, IBS_CONN_FAILED);
}

/* The first failure ends the connection. Later ones do nothing. */
void ibs_conn_fail(struct ibs_conn *conn, enum ibs_reason reason)
{
	if (conn->state == IBS_STATE_ENDED)
		return;

	ibs_conn_end(conn);
	/* A stream that both ends have finished and delivered cannot fail any more. */
	if (!conn->rx.fin || !conn->tx.fin_posted || ibs_tx_unacked(&conn->tx) ||
	    ibs_rdma_busy(&conn->rdma) || reason == IBS_REASON_PEER_CLOSED)
		ibs_conn_blame(conn, reason);
}

/* TCP takes one write after the peer has closed, and then hears a reset. */
void ibs_conn_write_to_closed(struct ibs_conn *conn)
{
	ibs_conn_blame(conn, IBS_REASON_PEER_CLOSED);
}

static void ibs_conn_peer_closed(struct ibs_conn *conn)
{
	const struct ibs_tx *tx = &conn->tx;

	if (conn->rx.reset)
		ibs_conn_fail(conn, IBS_REASON_PEER_RESET);
	else if (conn->rx.peer_bytes_read != (u32)(tx->posted - tx->skipped) ||
		 ibs_tx_unsent(tx) || ibs_rdma_busy(&conn->rdma))
		ibs_conn_fail(conn, IBS_REASON_PEER_CLOSED);
	else
		ibs_conn_end(conn);
}

static void ibs_conn_data_arrived(struct ibs_conn *conn)
{
	if (conn->state == IBS_STATE_CLOSING)
		ibs_tx_reset(&conn->tx);
	else if (conn->refuses_data)
		ibs_conn_fail(conn, IBS_REASON_ABORTED);
}

static enum ibs_reason ibs_conn_receive(struct ibs_conn *conn, const struct ib_wc *wc)
{
	struct ibs_header header;
	enum ibs_reason reason = ibs_rx_complete(&conn->rx, wc, &header);

	ibs_timer_heard(&conn->timer);
	if (reason || (header.type != IBS_MSG_NOTIFY && header.type != IBS_MSG_NOTIFY_CREDIT))
		return reason;

	if (!(conn->wire_features & IBS_WIRE_F_NOTIFY))
		return IBS_REASON_BAD_MESSAGE;
	if (header.type == IBS_MSG_NOTIFY)
		return ibs_inbox_add(&conn->inbox, header.value, header.length);
	return ibs_rdma_add_notify_credits(&conn->rdma, header.value) ? IBS_REASON_NONE :
									IBS_REASON_BAD_CREDIT;
}

static enum ibs_reason ibs_conn_complete(struct ibs_conn *conn, const struct ib_wc *wc)
{
	trace_ibs_completion(conn->number, wc->wr_id == IBS_WR_ID_RECV, wc);
	if (wc->status != IB_WC_SUCCESS) {
		ibs_rdma_blame(&conn->rdma, wc);
		return ibs_wc_reason(&conn->qp, wc);
	}
	if (wc->wr_id == IBS_WR_ID_RECV)
		return ibs_conn_receive(conn, wc);

	if (!ibs_qp_retire(&conn->qp, wc))
		return IBS_REASON_QP_ERROR;
	ibs_tx_acked(&conn->tx, conn->qp.retired.stream_end);
	ibs_rdma_retired(&conn->rdma);
	return IBS_REASON_NONE;
}

/* Nothing is posted meanwhile, so the depth of the queues bounds this. */
static enum ibs_reason ibs_conn_drain(struct ibs_conn *conn)
{
	struct ib_wc wcs[IBS_POLL_BATCH];
	int count, i;

	do {
		count = ib_poll_cq(conn->qp.cq, ARRAY_SIZE(wcs), wcs);
		for (i = 0; i < count; i++) {
			enum ibs_reason reason = ibs_conn_complete(conn, &wcs[i]);

			if (reason)
				return reason;
		}
	} while (count == ARRAY_SIZE(wcs));

	return count < 0 ? IBS_REASON_QP_ERROR : IBS_REASON_NONE;
}

static enum ibs_reason ibs_conn_drain_and_arm(struct ibs_conn *conn)
{
	enum ibs_reason reason;
	int missed;

	do {
		reason = ibs_conn_drain(conn);
		if (reason)
			return reason;
		missed = ib_req_notify_cq(conn->qp.cq,
					  IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
	} while (missed > 0);

	return missed < 0 ? IBS_REASON_QP_ERROR : IBS_REASON_NONE;
}

/* Takes what has completed, without waiting for the completion handler to say so. */
void ibs_conn_poll_now(struct ibs_conn *conn)
{
	u64 received = conn->rx.received;
	bool fin = conn->rx.fin;
	enum ibs_reason reason;

	lockdep_assert_held(&conn->lock);
	if (!ibs_state_carries_data(conn->state))
		return;

	if (test_and_clear_bit(IBS_CONN_PENDING, &conn->flags))
		reason = ibs_conn_drain_and_arm(conn);
	else
		reason = ibs_conn_drain(conn);

	/* A CLOSE can overtake the acknowledgment of the very batch that it answers. */
	if (conn->rx.closed && (reason || list_empty(&conn->rdma.in_flight)))
		ibs_conn_peer_closed(conn);
	else if (reason == IBS_REASON_PEER_RESET && conn->tx.close_posted)
		ibs_conn_end(conn);
	else if (reason)
		ibs_conn_fail(conn, reason);
	else if (conn->rx.received != received)
		ibs_conn_data_arrived(conn);

	if (conn->rx.received != received || conn->rx.fin != fin)
		ibs_conn_report(conn, IBS_CONN_READABLE);
}

void ibs_conn_lock(struct ibs_conn *conn)
{
	mutex_lock(&conn->lock);
	/* The holder may change anything. The next flush parks again. */
	conn->tx.parked_room = 0;
	if (ibs_conn_pending(conn))
		ibs_conn_poll_now(conn);
}

static void ibs_conn_kick(struct ibs_conn *conn)
{
	mod_delayed_work(ibs_progress_wq, &conn->progress_work, 0);
}

/* Says whether the next completion must be handled at once, or can wait a jiffy. */
static void ibs_conn_set_urgency(struct ibs_conn *conn)
{
	bool urgent = !conn->sleepers &&
		      (ibs_tx_unsent(&conn->tx) || conn->tx.wanted || conn->wants_space ||
		       ibs_rdma_busy(&conn->rdma) || conn->inbox.in_use);

	if (urgent == test_bit(IBS_CONN_URGENT, &conn->flags))
		return;

	assign_bit(IBS_CONN_URGENT, &conn->flags, urgent);
	/* Pairs with the barrier in ibs_conn_on_completion(). */
	smp_mb__after_atomic();
	if (urgent && test_bit(IBS_CONN_PENDING, &conn->flags))
		ibs_conn_kick(conn);
}

static void ibs_conn_flush(struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (!ibs_state_carries_data(conn->state) || conn->rx.closed)
		return;

	/* Receives are posted before the message that grants them. */
	ibs_rx_refill(&conn->rx);
	if (ibs_rdma_wants_flush(&conn->rdma) && !conn->tx.close_posted)
		ibs_rdma_flush(&conn->rdma);
	conn->tx.close_waits = ibs_rdma_busy(&conn->rdma);
	ibs_tx_flush(&conn->tx);
	ibs_qp_post(&conn->qp);
	if (conn->qp.post_error) {
		ibs_conn_fail(conn, IBS_REASON_QP_ERROR);
		return;
	}

	if (conn->wants_space && ibs_tx_writable(&conn->tx)) {
		conn->wants_space = false;
		ibs_conn_report(conn, IBS_CONN_WRITABLE);
	}
	ibs_conn_set_urgency(conn);
}

static void ibs_conn_arm_timer(struct ibs_conn *conn)
{
	long delay = ibs_timer_advance(&conn->timer, conn->state);

	if (delay >= 0)
		mod_delayed_work(ibs_progress_wq, &conn->timer_work, delay);
}

void ibs_conn_unlock(struct ibs_conn *conn)
{
	ibs_conn_flush(conn);
	if (conn->state != IBS_STATE_ENDED)
		ibs_conn_arm_timer(conn);
	mutex_unlock(&conn->lock);
}

static void ibs_conn_on_completion(struct ibs_qp *qp)
{
	struct ibs_conn *conn = container_of(qp, struct ibs_conn, qp);
	unsigned long irq_flags;

	set_bit(IBS_CONN_PENDING, &conn->flags);
	/* Before IBS_CONN_URGENT is read, and before the wait queue is. */
	smp_mb__after_atomic();

	spin_lock_irqsave(&conn->owner_lock, irq_flags);
	conn->completion_events++;
	if (conn->owner_ops && conn->owner_ops->wake)
		conn->owner_ops->wake(conn->owner);
	spin_unlock_irqrestore(&conn->owner_lock, irq_flags);

	/* A worker costs a fifth of a round trip; one that is a jiffy late finds no work. */
	if (test_bit(IBS_CONN_URGENT, &conn->flags))
		ibs_conn_kick(conn);
	else
		queue_delayed_work(ibs_progress_wq, &conn->progress_work, 1);
}

static void ibs_conn_on_qp_failure(struct ibs_qp *qp)
{
	struct ibs_conn *conn = container_of(qp, struct ibs_conn, qp);

	set_bit(IBS_CONN_QP_FAILED, &conn->flags);
	ibs_conn_kick(conn);
}

static const struct ibs_qp_ops ibs_conn_qp_ops = {
	.completion	= ibs_conn_on_completion,
	.failure	= ibs_conn_on_qp_failure,
};

static void ibs_conn_on_notice_queued(struct ibs_inbox *inbox)
{
	kref_get(&container_of(inbox, struct ibs_conn, inbox)->ref);
}

static void ibs_conn_on_notice_reaped(struct ibs_inbox *inbox)
{
	struct ibs_conn *conn = container_of(inbox, struct ibs_conn, inbox);

	ibs_conn_lock(conn);
	conn->tx.notify_grant += ibs_inbox_reaped(inbox);
	ibs_conn_unlock(conn);
	ibs_conn_put(conn);
}

static const struct ibs_inbox_ops ibs_conn_inbox_ops = {
	.queued	= ibs_conn_on_notice_queued,
	.reaped	= ibs_conn_on_notice_reaped,
};

static void ibs_conn_on_evict(struct ibs_device_user *user, enum ibs_reason reason)
{
	struct ibs_conn *conn = container_of(user, struct ibs_conn, device_user);

	WRITE_ONCE(conn->evicted, reason);
	ibs_conn_kick(conn);
}

static void ibs_conn_progress_work(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, progress_work.work);

	ibs_conn_lock(conn);
	if (READ_ONCE(conn->evicted)) {
		ibs_conn_fail(conn, READ_ONCE(conn->evicted));
	} else if (test_bit(IBS_CONN_QP_FAILED, &conn->flags)) {
		/* A failed completion, if there is one, has the better reason. */
		ibs_conn_poll_now(conn);
		ibs_conn_fail(conn, IBS_REASON_QP_ERROR);
	} else if (conn->state == IBS_STATE_ACCEPTING &&
		   test_bit(IBS_CONN_PENDING, &conn->flags)) {
		/* Data overtook the handshake's last message, which may be lost. */
		rdma_notify(conn->id, IB_EVENT_COMM_EST);
	}
	ibs_conn_unlock(conn);
}

static void ibs_conn_timer_work(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, timer_work.work);
	enum ibs_reason reason;

	ibs_conn_lock(conn);
	if (conn->state != IBS_STATE_ENDED) {
		reason = ibs_timer_expire(&conn->timer, conn->state);
		if (reason)
			ibs_conn_fail(conn, reason);
	}
	ibs_conn_unlock(conn);
}

static void ibs_conn_join_domain(struct ibs_conn *conn)
{
	struct mem_cgroup *old = set_active_memcg(conn->account.memcg);
	struct ibs_domain *domain = conn->domain ?:
				    ibs_domain_create_private(&conn->account, conn->id->device);

	set_active_memcg(old);
	if (IS_ERR(domain)) {
		ibs_conn_fail(conn, PTR_ERR(domain) == -ENODEV ? IBS_REASON_NO_DEVICE :
								 IBS_REASON_NO_RESOURCES);
		return;
	}

	conn->domain = domain;
	conn->pd = ibs_domain_get_pd(domain, conn->id->device);
	if (!conn->pd) {
		ibs_fault_explain(&conn->fault, IBS_REASON_BAD_SETTING,
				  "the socket's domain is not on %s", conn->device_name);
		ibs_conn_fail(conn, IBS_REASON_BAD_SETTING);
	}
}

/* After the queue pair has gone, so that no batch completes while the device has it. */
static void ibs_conn_leave_domain(struct ibs_conn *conn)
{
	struct ibs_domain *domain;

	mutex_lock(&conn->lock);
	ibs_rdma_stop(&conn->rdma);
	domain = conn->domain;
	conn->domain = NULL;
	mutex_unlock(&conn->lock);

	if (domain && domain->is_private)
		ibs_pd_retire(&domain->pds[0]);
	if (conn->pd)
		ibs_pd_put(conn->pd);
	ibs_domain_put(domain);
}

/* Takes @id, which is bound to a device. False if the connection has failed. */
bool ibs_conn_attach(struct ibs_conn *conn, struct rdma_cm_id *id)
{
	struct ibs_link link = { id->device, id->port_num, conn->account.net };

	lockdep_assert_held(&conn->lock);

	conn->id = id;
	conn->device_user.port = id->port_num;
	strscpy(conn->device_name, id->device->name, sizeof(conn->device_name));
	ibs_settings_fit_driver(&conn->settings, id->device->ops.driver_id);

	if (ibs_device_attach(&conn->device_user, id->device))
		ibs_conn_fail(conn, IBS_REASON_NO_DEVICE);
	else if (!ibs_link_suits(&link, &conn->settings, &conn->fault) ||
		 !ibs_settings_fit(&conn->settings, &id->device->attrs, &conn->fault))
		ibs_conn_fail(conn, conn->fault.reason);
	else
		ibs_conn_join_domain(conn);
	return !ibs_conn_failed(conn);
}

/* Makes the queue pair and posts its receives. False if the connection has failed. */
bool ibs_conn_open_queues(struct ibs_conn *conn)
{
	struct mem_cgroup *old = set_active_memcg(conn->account.memcg);
	int err;

	lockdep_assert_held(&conn->lock);

	ibs_credit_init(&conn->credit, ibs_setting(&conn->settings, IBS_CREDIT_BATCH),
			conn->options.recv_limit);
	err = ibs_qp_create(&conn->qp, conn->id, conn->device_user.device, conn->pd->ib,
			    &conn->settings, &ibs_conn_qp_ops) ?:
	      ibs_rx_start(&conn->rx, &conn->settings);
	set_active_memcg(old);
	if (!err)
		return true;

	ibs_fault_explain(&conn->fault,
			  err == -EINVAL ? IBS_REASON_BAD_SETTING : IBS_REASON_NO_RESOURCES,
			  "%s could not make the queue pair: error %d", conn->device_name, err);
	ibs_conn_fail(conn, conn->fault.reason);
	return false;
}

/*
 * Destroys the queue pair, and only then frees what was posted to it. Runs
 * without the lock, so the state must be one in which nobody else posts or polls.
 */
void ibs_conn_drop_queues(struct ibs_conn *conn)
{
	ibs_qp_destroy(&conn->qp, conn->id);

	mutex_lock(&conn->lock);
	ibs_tx_stop(&conn->tx);
	ibs_rx_stop(&conn->rx);
	mutex_unlock(&conn->lock);
}

void ibs_conn_established(struct ibs_conn *conn)
{
	ibs_conn_move(conn, IBS_STATE_ESTABLISHED);
	conn->was_established = true;
	if (conn->is_incoming)
		ibs_count(conn->account.counters, ACCEPTED, 1);
	else
		ibs_count(conn->account.counters, CONNECTED, 1);
	ibs_timer_heard(&conn->timer);
	if (conn->qp.is_iwarp && !conn->is_incoming)
		ibs_timer_await_greeting(&conn->timer);
	ibs_conn_report(conn, IBS_CONN_ESTABLISHED);
	if (ibs_conn_pending(conn))
		ibs_conn_poll_now(conn);
}

/*
 * A target that refuses a request disconnects, and rxe may deliver that ahead
 * of the refusal, which is what tells the program why its batch failed.
 */
static bool ibs_conn_may_hear_refusal(const struct ibs_conn *conn)
{
	return conn->rdma.posted != conn->rdma.done && conn->qp.device->ops.driver_id == RDMA_DRIVER_RXE;
}

/* A disconnect is the answer to our CLOSE. Any other is a reset. */
void ibs_conn_disconnected(struct ibs_conn *conn)
{
	ibs_conn_poll_now(conn);
	if (conn->state == IBS_STATE_ENDED)
		return;

	if (conn->rx.closed)
		ibs_conn_peer_closed(conn);
	else if (conn->tx.close_posted)
		ibs_conn_end(conn);
	else if (ibs_conn_may_hear_refusal(conn))
		ibs_timer_hung_up(&conn->timer);
	else
		ibs_conn_fail(conn, IBS_REASON_PEER_RESET);
}

/* When this returns, the peer can touch no memory, and every batch has completed. */
void ibs_conn_abort(struct ibs_conn *conn)
{
	ibs_conn_lock(conn);
	ibs_conn_fail(conn, IBS_REASON_ABORTED);
	ibs_conn_unlock(conn);
	wait_for_completion(&conn->torn_down);
}

/* Whether the connection may keep its unfinished work now that nobody owns it. */
static bool ibs_conn_admit_orphan(struct ibs_conn *conn)
{
	ibs_conn_flush(conn);
	if (!ibs_tx_unsent(&conn->tx) && !ibs_rdma_busy(&conn->rdma))
		return true;

	conn->is_orphan = true;
	return atomic_inc_return(&ibs_orphans) <= READ_ONCE(max_orphans);
}

/*
 * The owner lets go, but still has its reference to drop. An established
 * connection goes on until the peer has taken its CLOSE.
 */
void ibs_conn_close(struct ibs_conn *conn, bool reset)
{
	ibs_conn_lock(conn);
	ibs_conn_set_owner(conn, NULL, NULL);
	conn->wants_space = false;
	ibs_conn_poll_now(conn);
	ibs_inbox_attach(&conn->inbox, NULL, 0);

	if (conn->state == IBS_STATE_ESTABLISHED) {
		ibs_conn_move(conn, IBS_STATE_CLOSING);
		ibs_tx_close(&conn->tx, conn->rx.received - ibs_rx_unread(&conn->rx));
		if (reset || ibs_rx_unread(&conn->rx) || !ibs_conn_admit_orphan(conn))
			ibs_tx_reset(&conn->tx);
	} else {
		ibs_conn_fail(conn, IBS_REASON_ABORTED);
	}
	ibs_conn_unlock(conn);
}

/* The one teardown. IBS_STATE_ENDED has stopped all posting, polling and timing. */
static void ibs_conn_teardown(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, teardown_work);

	/* Whoever ended the connection may still be using its id. */
	mutex_lock(&conn->lock);
	mutex_unlock(&conn->lock);

	if (conn->stop_dial)
		conn->stop_dial(conn);
	if (conn->was_established)
		rdma_disconnect(conn->id);
	ibs_conn_drop_queues(conn);
	ibs_conn_leave_domain(conn);
	if (conn->id)
		rdma_destroy_id(conn->id);
	ibs_device_detach(&conn->device_user);

	/* Nothing is left that could queue these. */
	cancel_delayed_work_sync(&conn->progress_work);
	cancel_delayed_work_sync(&conn->timer_work);

	if (conn->is_orphan)
		atomic_dec(&ibs_orphans);
	xa_erase(&ibs_conns, conn->number);
	ibs_uncharge(&conn->account, IBS_RESOURCE_CONNECTIONS, 1);
	complete_all(&conn->torn_down);
	ibs_conn_put(conn);
}

static void ibs_conn_init(struct ibs_conn *conn)
{
	const struct ibs_account *account = &conn->account;

	mutex_init(&conn->lock);
	spin_lock_init(&conn->owner_lock);
	conn->qp.trace_id = conn->number;
	conn->device_user.evict = ibs_conn_on_evict;
	ibs_tx_init(&conn->tx, &conn->qp, &conn->credit, &conn->options, account);
	ibs_rx_init(&conn->rx, &conn->qp, &conn->credit, account);
	ibs_rdma_init(&conn->rdma, &conn->qp, &conn->tx, account);
	ibs_inbox_init(&conn->inbox, &ibs_conn_inbox_ops, account);
	ibs_timer_init(&conn->timer, &conn->tx, &conn->rx, &conn->rdma);
	INIT_LIST_HEAD(&conn->listener_node);
	INIT_DELAYED_WORK(&conn->progress_work, ibs_conn_progress_work);
	INIT_DELAYED_WORK(&conn->timer_work, ibs_conn_timer_work);
	INIT_WORK(&conn->teardown_work, ibs_conn_teardown);
	init_completion(&conn->torn_down);

	kref_init(&conn->ref);
	kref_get(&conn->ref);
}

static struct ibs_conn *ibs_conn_alloc(const struct ibs_account *account)
{
	struct mem_cgroup *old = set_active_memcg(account->memcg);
	struct ibs_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL_ACCOUNT);

	set_active_memcg(old);
	if (conn && xa_alloc_cyclic(&ibs_conns, &conn->number, NULL, xa_limit_32b, &ibs_next_conn,
				    GFP_KERNEL) < 0) {
		kfree(conn);
		return NULL;
	}
	return conn;
}

/*
 * Returns the owner's reference, or NULL and the reason in @fault. The caller
 * must go on to attach the connection to a device or fail it, so that teardown
 * is sure to come.
 */
struct ibs_conn *ibs_conn_create(const struct ibs_settings *settings,
				 const struct ibs_options *options, struct ibs_domain *shared,
				 const struct ibs_account *account, struct ibs_fault *fault)
{
	struct ibs_conn *conn;

	if (!ibs_charge(account, IBS_RESOURCE_CONNECTIONS, 1)) {
		ibs_fault_set(fault, IBS_REASON_USER_LIMIT);
		return NULL;
	}
	conn = ibs_conn_alloc(account);
	if (!conn) {
		ibs_uncharge(account, IBS_RESOURCE_CONNECTIONS, 1);
		ibs_fault_set(fault, IBS_REASON_NO_RESOURCES);
		return NULL;
	}

	conn->settings = *settings;
	conn->options = *options;
	conn->domain = ibs_domain_get(shared);
	ibs_account_copy(&conn->account, account);
	ibs_conn_init(conn);
	/* Its slot is reserved, so this cannot fail. */
	xa_store(&ibs_conns, conn->number, conn, GFP_KERNEL);
	return conn;
}

/* A reference to the first connection of @net from *@index on, which is moved to it. */
struct ibs_conn *ibs_conn_get_next(const struct net *net, unsigned long *index)
{
	struct ibs_conn *conn;

	rcu_read_lock();
	xa_for_each_start(&ibs_conns, *index, conn, *index) {
		if (net_eq(conn->account.net, net) && kref_get_unless_zero(&conn->ref))
			break;
		cond_resched_rcu();
	}
	rcu_read_unlock();
	return conn;
}

static void ibs_conn_free(struct kref *ref)
{
	struct ibs_conn *conn = container_of(ref, struct ibs_conn, ref);

	ibs_tx_destroy(&conn->tx);
	ibs_rx_destroy(&conn->rx);
	ibs_inbox_destroy(&conn->inbox);
	ibs_account_close(&conn->account);
	/* A system call finds it, and may even take its lock, under RCU. */
	kfree_rcu(conn, rcu);
}

void ibs_conn_put(struct ibs_conn *conn)
{
	kref_put(&conn->ref, ibs_conn_free);
}

int ibs_conns_init(void)
{
	ibs_progress_wq = alloc_workqueue("ibs_progress", 0, 0);
	if (!ibs_progress_wq)
		return -ENOMEM;

	ibs_slow_wq = alloc_workqueue("ibs_slow", WQ_UNBOUND, 0);
	if (!ibs_slow_wq) {
		destroy_workqueue(ibs_progress_wq);
		return -ENOMEM;
	}
	return 0;
}

/* Every connection has ended. Teardowns finish first, as they cancel the other work. */
void ibs_conns_exit(void)
{
	destroy_workqueue(ibs_slow_wq);
	destroy_workqueue(ibs_progress_wq);
}
