// SPDX-License-Identifier: GPL-2.0
/* Polling, transmitting, and the handlers and work items that cause them. See progress.h. */
#include "conn/cqe.h"
#include "conn/inject.h"
#include "conn/progress.h"
#include "conn/waiter.h"

#define IBS_DRAIN_TIME		HZ

static struct workqueue_struct *ibs_progress_wq;

/* The peer's CLOSE has come. It ends the connection well only if nothing of ours is lost. */
static void ibs_conn_peer_closed(struct ibs_conn *conn)
{
	const struct ibs_tx *tx = &conn->tx;

	/* A peer whose lane is lost may not know that its CLOSE has come. */
	if (ibs_conn_is_up(conn))
		ibs_resume_spare_farewell(&conn->resume);
	if (conn->rx.reset)
		ibs_conn_fail(conn, IBS_REASON_PEER_RESET);
	else if (conn->rx.peer_bytes_read != (u32)ibs_tx_sent(tx) || ibs_tx_unsent(tx) ||
		 ibs_onesided_busy(&conn->onesided))
		ibs_conn_fail(conn, IBS_REASON_PEER_CLOSED);
	else
		ibs_conn_end(conn);
}

/* The peer has all that our CLOSE had to tell it. */
static void ibs_conn_finish_close(struct ibs_conn *conn)
{
	ibs_resume_spare_farewell(&conn->resume);
	ibs_conn_end(conn);
}

/*
 * As with TCP, data that nobody will read resets the connection. If our own stream is all
 * sent, TCP's FIN would come first, and a plain CLOSE gives the peer the same EPIPE.
 */
static void ibs_conn_data_arrived(struct ibs_conn *conn)
{
	if (conn->state != IBS_STATE_CLOSING) {
		if (conn->refuses_data)
			ibs_conn_fail(conn, IBS_REASON_ABORTED);
	} else if (ibs_tx_unsent(&conn->tx) || ibs_onesided_busy(&conn->onesided)) {
		ibs_control_reset(&conn->control);
	}
}

/* What has not been taken is not confirmed, so the peer sends it again on TCP. */
static noinline bool ibs_conn_owner_objects(struct ibs_conn *conn)
{
	enum ibs_reason reason = conn->owner_ops ? conn->owner_ops->objection(conn->owner) : 0;

	if (reason)
		ibs_conn_fail(conn, reason);
	return reason;
}

/* Takes every CQE that is there, whether or not the CQ's handler has run. */
void ibs_conn_poll(struct ibs_conn *conn)
{
	u64 received = conn->rx.received;
	bool fin = conn->rx.fin;
	enum ibs_reason reason;

	lockdep_assert_held(&conn->lock);
	if (!ibs_conn_is_up(conn) || (conn->is_upgrade && ibs_conn_owner_objects(conn)))
		return;

	ibs_conn_touch(conn);
	if (test_and_clear_bit(IBS_CONN_PENDING, &conn->flags))
		reason = ibs_conn_empty_and_arm_cq(conn);
	else
		reason = ibs_conn_empty_cq(conn);

	/* A CLOSE can overtake the acknowledgment of the very batch that it answers. */
	if (conn->rx.closed && (reason || list_empty(&conn->onesided.in_flight)))
		ibs_conn_peer_closed(conn);
	else if ((reason == IBS_REASON_PEER_RESET || conn->timer.disconnected) &&
		 ibs_control_has_closed(&conn->control, conn->lane))
		ibs_conn_finish_close(conn);
	else if (reason && !ibs_reason_is_of_the_path(reason))
		ibs_conn_fail(conn, reason);
	else if (reason)
		ibs_conn_lose_lane(conn, reason);

	if (conn->rx.received != received)
		ibs_conn_data_arrived(conn);
	if (conn->rx.received != received || conn->rx.fin != fin)
		ibs_conn_report(conn, IBS_CONN_READABLE);
}

/* Releases the lock while it waits, which is for the device and never for the peer. */
static enum ibs_reason ibs_conn_take_last_cqes(struct ibs_conn *conn)
{
	struct ibs_lane *lane = conn->lane;
	enum ibs_reason reason;
	bool came = true;

	ibs_qp_stop(&lane->qp);
	while (conn->state != IBS_STATE_ENDED) {
		reason = ibs_conn_empty_cq(conn);
		if (reason && !ibs_reason_is_of_the_path(reason))
			return reason;
		if (!came || !ibs_lane_is_draining(lane))
			break;

		mutex_unlock(&conn->lock);
		came = ibs_qp_await_cqe(&lane->qp, IBS_DRAIN_TIME);
		mutex_lock(&conn->lock);
	}
	return READ_ONCE(lane->qp.refused_access) ? IBS_REASON_ACCESS_REFUSED : IBS_REASON_NONE;
}

/*
 * Stops a suspended connection's lost lane, and takes every message that its device has
 * acknowledged. Then ends the connection if another lane is needless or could not help.
 */
void ibs_conn_drain(struct ibs_conn *conn)
{
	u64 received = conn->rx.received;
	enum ibs_reason reason;

	lockdep_assert_held(&conn->lock);

	reason = ibs_conn_take_last_cqes(conn);
	if (conn->state == IBS_STATE_ENDED)
		return;

	if (conn->rx.closed)
		ibs_conn_peer_closed(conn);
	else if (reason)
		ibs_conn_fail(conn, reason);
	else if (ibs_control_has_closed(&conn->control, conn->lane))
		ibs_conn_finish_close(conn);
	else if (!ibs_onesided_may_rewind(&conn->onesided) ||
		 (READ_ONCE(conn->evicted) == IBS_REASON_DEVICE_REMOVED &&
		  ibs_domain_is_anchored(conn->domain)))
		ibs_conn_fail(conn, conn->resume.cause);

	if (conn->rx.received != received)
		ibs_conn_data_arrived(conn);
	/* The CQ's handler has woken nobody for these. */
	ibs_conn_report(conn, IBS_CONN_READABLE);
	ibs_conn_report(conn, IBS_CONN_CHANGED);
	wake_up_all(&conn->waiters);
}

static void ibs_conn_kick(struct ibs_conn *conn)
{
	mod_delayed_work(ibs_progress_wq, &conn->progress_work, 0);
}

static void ibs_conn_prompt_queue(struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->owner_lock);

	if (conn->queue)
		ibs_queue_prompt(conn->queue, &conn->feeder);
}

/* A CQE that can only make records is left to whoever wants those. */
static noinline unsigned long ibs_conn_urgency_of_records(struct ibs_conn *conn)
{
	struct ibs_onesided *os = &conn->onesided;

	if (!conn->queue || conn->queue->timestamps || ibs_onesided_is_due(os) ||
	    !ibs_onesided_done_before(os, conn->unwatched_before))
		return BIT(IBS_CONN_URGENT);
	return BIT(IBS_CONN_PROMPTS);
}

static unsigned long ibs_conn_urgency(struct ibs_conn *conn)
{
	if (conn->sleepers)
		return 0;
	if (ibs_tx_unsent(&conn->tx) || ibs_control_is_waiting(&conn->control) ||
	    conn->wants_space || ibs_tx_owes_receipts(&conn->tx))
		return BIT(IBS_CONN_URGENT);
	if (ibs_onesided_busy(&conn->onesided) || conn->notify.in_use)
		return ibs_conn_urgency_of_records(conn);
	return 0;
}

/* Tells the CQ's handler who must poll the next CQE at once, unless it can wait a jiffy. */
static void ibs_conn_set_urgency(struct ibs_conn *conn)
{
	const unsigned long mask = BIT(IBS_CONN_URGENT) | BIT(IBS_CONN_PROMPTS);
	unsigned long urgency = ibs_conn_urgency(conn);

	if (urgency == (READ_ONCE(conn->flags) & mask))
		return;

	/* It is fully ordered, and pairs with the barrier in ibs_conn_on_completion(). */
	if (!(set_mask_bits(&conn->flags, mask, urgency) & BIT(IBS_CONN_PENDING)))
		return;
	if (urgency & BIT(IBS_CONN_URGENT)) {
		ibs_conn_kick(conn);
	} else if (urgency) {
		spin_lock_irq(&conn->owner_lock);
		ibs_conn_prompt_queue(conn);
		spin_unlock_irq(&conn->owner_lock);
	}
}

static void ibs_conn_report_pressure(struct ibs_conn *conn)
{
	if (ibs_rx_take_wake_up(&conn->rx))
		ibs_conn_report(conn, IBS_CONN_CHANGED);
}

/* Flushes finish in the order that they began, so only the first that has not needs a CQE. */
static void ibs_conn_wake_flushes(struct ibs_conn *conn)
{
	struct ibs_waiter *waiter, *next;

	list_for_each_entry_safe(waiter, next, &conn->flushes, flush_node) {
		if (!ibs_waiter_is_flushed(conn, waiter)) {
			ibs_tx_want_ack_at(&conn->tx, waiter->written);
			if (conn->tx.given_back < waiter->borrowed)
				ibs_tx_hasten_pages(&conn->tx, waiter->written);
			return;
		}
		list_del_init(&waiter->flush_node);
		woken_wake_function(&waiter->entry, TASK_NORMAL, 0, NULL);
	}
}

/* Posts everything that may go now, with one doorbell. */
static void ibs_conn_transmit(struct ibs_conn *conn)
{
	struct ibs_lane *lane = conn->lane;

	if (ibs_onesided_is_due(&conn->onesided) && ibs_loss_has_quick_lane(&conn->loss) &&
	    ibs_conn_may_resume(conn)) {
		ibs_conn_lose_lane(conn, IBS_REASON_PACKET_LOSS);
		return;
	}

	/* Receives are posted before the message that grants them. */
	if (ibs_lane_lacks_receives(lane)) {
		ibs_rx_refill(&conn->rx, lane);
		ibs_conn_report_pressure(conn);
	}
	if (ibs_onesided_is_due(&conn->onesided) && !conn->control.close_posted)
		ibs_onesided_transmit(&conn->onesided, lane);
	if (!list_empty(&conn->flushes))
		ibs_conn_wake_flushes(conn);
	if (!conn->control.close_posted) {
		/* Data goes first, since it carries grants too, and may spare a control message. */
		ibs_tx_transmit(&conn->tx, lane);
		if (ibs_control_is_due(&conn->control, lane))
			ibs_control_transmit(&conn->control, lane,
					     ibs_onesided_busy(&conn->onesided),
					     ibs_rx_messages(&conn->rx));
	}

	ibs_qp_post(&lane->qp);
	if (lane->qp.post_error) {
		ibs_conn_lose_lane(conn, IBS_REASON_QP_ERROR);
		return;
	}

	if (conn->wants_space && ibs_tx_writable(&conn->tx)) {
		conn->wants_space = false;
		ibs_conn_report(conn, IBS_CONN_WRITABLE);
	}
	ibs_conn_set_urgency(conn);
}

/* Acts on what the lock's holders have changed. ibs_conn_unlock() calls this. */
void ibs_conn_catch_up(struct ibs_conn *conn)
{
	long delay;

	lockdep_assert_held(&conn->lock);

	if (ibs_conn_is_up(conn) && !conn->rx.closed)
		ibs_conn_transmit(conn);
	ibs_inject_loss(conn);
	delay = ibs_timer_advance(conn);
	if (delay >= 0)
		mod_delayed_work(ibs_progress_wq, &conn->timer_work, delay);
	conn->touched = false;
}

static void ibs_conn_on_completion(struct ibs_qp *qp)
{
	struct ibs_conn *conn = container_of(qp, struct ibs_lane, qp)->context;
	unsigned long irq_flags;

	set_bit(IBS_CONN_PENDING, &conn->flags);
	/* Orders the flag before the reads of the urgency and of the wait queues. */
	smp_mb__after_atomic();

	spin_lock_irqsave(&conn->owner_lock, irq_flags);
	conn->completion_events++;
	if (conn->owner_ops && conn->owner_ops->wake)
		conn->owner_ops->wake(conn->owner);
	if (test_bit(IBS_CONN_PROMPTS, &conn->flags))
		ibs_conn_prompt_queue(conn);
	spin_unlock_irqrestore(&conn->owner_lock, irq_flags);
	/* The barrier above pairs with the one in ibs_waiter_start(). */
	if (waitqueue_active(&conn->waiters))
		wake_up(&conn->waiters);

	/* A worker costs a fifth of a round trip. A jiffy later, a task has usually polled. */
	if (test_bit(IBS_CONN_URGENT, &conn->flags))
		ibs_conn_kick(conn);
	else
		queue_delayed_work(ibs_progress_wq, &conn->progress_work, 1);
}

static void ibs_conn_on_qp_error(struct ibs_qp *qp)
{
	struct ibs_conn *conn = container_of(qp, struct ibs_lane, qp)->context;

	set_bit(IBS_CONN_QP_FAILED, &conn->flags);
	ibs_conn_kick(conn);
}

static void ibs_conn_on_evict(struct ibs_device_user *user, enum ibs_reason reason)
{
	struct ibs_conn *conn = container_of(user, struct ibs_lane, device_user)->context;

	WRITE_ONCE(conn->evicted, reason);
	ibs_conn_kick(conn);
}

static void ibs_conn_on_warning(struct ibs_device_user *user)
{
	struct ibs_conn *conn = container_of(user, struct ibs_lane, device_user)->context;

	set_bit(IBS_CONN_PORT_FELL, &conn->flags);
	ibs_conn_kick(conn);
}

const struct ibs_lane_ops ibs_conn_lane_ops = {
	.qp.completion	= ibs_conn_on_completion,
	.qp.error	= ibs_conn_on_qp_error,
	.evict		= ibs_conn_on_evict,
	.warn		= ibs_conn_on_warning,
};

static void ibs_conn_progress_work(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, progress_work.work);

	ibs_conn_lock(conn);
	/* With regions it could go nowhere else, and its lane may yet outlast the outage. */
	if (test_and_clear_bit(IBS_CONN_PORT_FELL, &conn->flags) && ibs_conn_is_up(conn) &&
	    ibs_conn_may_resume(conn) && !ibs_domain_is_anchored(conn->domain))
		ibs_conn_lose_lane(conn, IBS_REASON_PORT_DOWN);

	if (READ_ONCE(conn->evicted)) {
		ibs_conn_lose_lane(conn, READ_ONCE(conn->evicted));
	} else if (test_bit(IBS_CONN_QP_FAILED, &conn->flags)) {
		/* An error CQE, if there is one, has the better reason. */
		ibs_conn_poll(conn);
		ibs_conn_lose_lane(conn, IBS_REASON_QP_ERROR);
	} else if (ibs_conn_is_opening(conn) && test_bit(IBS_CONN_PENDING, &conn->flags) &&
		   conn->opener->hear && conn->lane->is_agreed && !conn->lane->qp.is_iwarp) {
		conn->opener->hear(conn->opener);
	}
	ibs_conn_unlock(conn);
}

static void ibs_conn_timer_work(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, timer_work.work);
	enum ibs_reason reason;

	ibs_conn_lock(conn);
	if (conn->state != IBS_STATE_ENDED) {
		reason = ibs_timer_expire(conn);
		/* A handshake whose listener has closed was given up, not timed out. */
		if (reason && conn->state == IBS_STATE_ACCEPTING && !conn->owner_ops)
			reason = IBS_REASON_ABORTED;
		if (reason)
			ibs_conn_fail(conn, reason);
		reason = ibs_timer_judge_lane(conn);
		if (!reason && ibs_conn_is_up(conn))
			reason = ibs_loss_review(conn);
		if (reason)
			ibs_conn_lose_lane(conn, reason);
		ibs_conn_report_pressure(conn);
	}
	ibs_conn_unlock(conn);
}

/* The lane's handshake has finished. */
void ibs_conn_established(struct ibs_conn *conn)
{
	struct ibs_ends ends = ibs_id_ends(conn->lane->id);
	bool is_first = !conn->was_established;

	if ((is_first && !ibs_conn_move(conn, IBS_STATE_ESTABLISHED)) ||
	    !ibs_conn_move_lane(conn, IBS_LANE_UP))
		return;

	conn->was_established = true;
	strscpy(conn->device_name, conn->lane->id->device->name, sizeof(conn->device_name));
	ibs_lane_set_connected(conn->lane);
	ibs_resume_lane_is_up(conn, &ends);
	ibs_loss_lane_is_up(conn);
	ibs_timer_lane_is_up(conn);
	if (is_first && conn->is_incoming)
		ibs_count(conn->account.counters, ACCEPTED, 1);
	else if (is_first)
		ibs_count(conn->account.counters, CONNECTED, 1);
	ibs_conn_report(conn, is_first ? IBS_CONN_ESTABLISHED : IBS_CONN_CHANGED);
	if (ibs_conn_pending(conn))
		ibs_conn_poll(conn);
}

static void ibs_conn_dropped_by_peer(struct ibs_conn *conn)
{
	bool awaits_ack = conn->onesided.posted != conn->onesided.done ||
			  conn->control.close_posted;
	unsigned long delay = ibs_rxe_disconnect_delay(conn->lane->qp.device, awaits_ack,
						       ibs_conn_may_be_target(conn));

	if (delay)
		ibs_timer_delay_reset(conn, delay);
	else
		ibs_conn_lose_lane(conn, IBS_REASON_PEER_RESET);
}

/* The peer has disconnected the lane: to answer a CLOSE, or because it has lost or ended it. */
void ibs_conn_disconnected(struct ibs_conn *conn)
{
	ibs_conn_poll(conn);
	if (!ibs_conn_is_up(conn))
		ibs_conn_lose_lane(conn, IBS_REASON_PEER_RESET);
	else if (conn->rx.closed)
		ibs_conn_peer_closed(conn);
	else if (ibs_control_has_closed(&conn->control, conn->lane))
		ibs_conn_finish_close(conn);
	else
		ibs_conn_dropped_by_peer(conn);
}

/* The peer says that it has no such connection. A CLOSE of ours may well be why. */
void ibs_conn_disowned(struct ibs_conn *conn)
{
	ibs_conn_poll(conn);
	ibs_resume_spare_farewell(&conn->resume);
	if (conn->state == IBS_STATE_ENDED)
		return;

	if (conn->rx.closed)
		ibs_conn_peer_closed(conn);
	else if (conn->control.close_posted)
		ibs_conn_end(conn);
	else
		ibs_conn_fail(conn, IBS_REASON_PEER_RESET);
}

void ibs_conn_init_progress(struct ibs_conn *conn)
{
	INIT_DELAYED_WORK(&conn->progress_work, ibs_conn_progress_work);
	INIT_DELAYED_WORK(&conn->timer_work, ibs_conn_timer_work);
}

int ibs_progress_init(void)
{
	/* Unbound, or a real-time task would hold up the work that was queued on its CPU. */
	ibs_progress_wq = alloc_workqueue("ibs_progress", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return ibs_progress_wq ? 0 : -ENOMEM;
}

/* Every connection has been torn down. */
void ibs_progress_exit(void)
{
	destroy_workqueue(ibs_progress_wq);
}
