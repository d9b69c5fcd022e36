// SPDX-License-Identifier: GPL-2.0
/*
 * One reference belongs to the owner: a socket, or a listener until accept().
 * One belongs to teardown, which always runs, and drops it last. A system call
 * or a dump holds one while it runs, and a notification while it is on a queue.
 * Work items and handlers hold none: teardown stops each of them first.
 */
#include <linux/rcupdate_wait.h>
#include <linux/sched/mm.h>

#include "base/trace.h"
#include "conn/lanes.h"
#include "conn/lifetime.h"
#include "conn/progress.h"

/* By number, from creation to teardown. */
static DEFINE_XARRAY_ALLOC1(ibs_conns);
static u32 ibs_next_conn;
static DECLARE_WAIT_QUEUE_HEAD(ibs_conns_gone);
/* kmalloc() would round a connection up to nearly twice its size. */
static struct kmem_cache *ibs_conn_cache;

/* This follows the lane's close, so that no batch completes while the device has it. */
static void ibs_conn_leave_domain(struct ibs_conn *conn)
{
	struct ibs_domain *domain;

	mutex_lock(&conn->lock);
	ibs_onesided_stop(&conn->onesided);
	domain = conn->domain;
	conn->domain = NULL;
	mutex_unlock(&conn->lock);

	if (domain && domain->is_private)
		ibs_pd_retire(&domain->first_pd);
	ibs_domain_put(domain);
}

/* The one teardown. IBS_STATE_ENDED has stopped all timing, and no lane is left. */
static void ibs_conn_teardown(struct ibs_conn *conn)
{
	ibs_conn_leave_domain(conn);
	if (conn->opener)
		conn->opener->release(conn->opener);

	/* Nothing is left that could queue these. */
	cancel_delayed_work_sync(&conn->progress_work);
	cancel_delayed_work_sync(&conn->timer_work);

	xa_erase(&ibs_conns, conn->number);
	wake_up_all(&ibs_conns_gone);
	ibs_budget_add_connections(&conn->account, -1);
	if (!conn->is_farewell)
		ibs_uncharge(&conn->account, IBS_RESOURCE_CONNECTIONS, 1);
	complete_all(&conn->torn_down);
}

/* The lane has been freed. True if the connection has ended, so that the job must go on. */
static bool ibs_conn_note_lane_gone(struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->lock);

	if (conn->lane_state == IBS_LANE_LOST)
		ibs_conn_move_lane(conn, IBS_LANE_GONE);
	if (conn->state == IBS_STATE_ENDED) {
		ibs_conn_stop_pools(conn);
		return true;
	}

	/* These were news of that lane. */
	WRITE_ONCE(conn->flags, 0);
	WRITE_ONCE(conn->evicted, IBS_REASON_NONE);
	conn->job_is_due = false;
	if (conn->opener->reopen)
		conn->opener->reopen(conn->opener);
	return false;
}

/* A work item never runs beside itself, so the run that drops the reference is the last. */
static void ibs_conn_job(struct work_struct *work)
{
	struct ibs_conn *conn = container_of(work, struct ibs_conn, job.work);
	bool has_lane, has_ended;

	/* Whoever queued this may still be using the lane. */
	mutex_lock(&conn->lock);
	has_lane = conn->lane_state == IBS_LANE_LOST;
	mutex_unlock(&conn->lock);
	if (has_lane)
		ibs_conn_free_lane(conn);

	ibs_conn_lock(conn);
	has_ended = ibs_conn_note_lane_gone(conn);
	ibs_conn_unlock(conn);

	if (has_ended)
		ibs_conn_teardown(conn);
	ibs_line_next(&conn->account.user->teardowns);
	if (has_ended)
		ibs_conn_put(conn);
}

static void ibs_conn_on_notice_queued(struct ibs_notify *notify)
{
	kref_get(&container_of(notify, struct ibs_conn, notify)->ref);
}

static void ibs_conn_on_notice_reaped(struct ibs_notify *notify)
{
	struct ibs_conn *conn = container_of(notify, struct ibs_conn, notify);

	ibs_conn_lock(conn);
	ibs_control_grant_notifies(&conn->control, ibs_notify_reaped(notify));
	ibs_conn_unlock(conn);
	ibs_conn_put(conn);
}

static const struct ibs_notify_ops ibs_conn_notify_ops = {
	.queued	= ibs_conn_on_notice_queued,
	.reaped	= ibs_conn_on_notice_reaped,
};

static bool ibs_conn_hold_feeder(struct ibs_feeder *feeder)
{
	return kref_get_unless_zero(&container_of(feeder, struct ibs_conn, feeder)->ref);
}

static void ibs_conn_poll_feeder(struct ibs_feeder *feeder)
{
	struct ibs_conn *conn = container_of(feeder, struct ibs_conn, feeder);

	if (ibs_conn_pending(conn)) {
		ibs_conn_lock(conn);
		ibs_conn_unlock(conn);
	}
	ibs_conn_put(conn);
}

static const struct ibs_feeder_ops ibs_conn_feeder_ops = {
	.hold	= ibs_conn_hold_feeder,
	.poll	= ibs_conn_poll_feeder,
};

static void ibs_conn_init(struct ibs_conn *conn, const struct ibs_conn_params *params)
{
	const struct ibs_account *account = &conn->account;

	conn->state = params->handshake;
	conn->is_incoming = params->handshake == IBS_STATE_ACCEPTING;
	conn->is_farewell = params->is_farewell;
	conn->is_upgrade = params->upgrade;
	conn->keeps_written = conn->is_upgrade;
	conn->local = params->local;
	conn->peer = params->peer;
	conn->settings = params->settings;
	conn->has_usual_queues = ibs_settings_size_nothing(&params->settings);
	conn->options = params->options;
	conn->domain = ibs_domain_get(params->domain);
	ibs_account_copy(&conn->account, params->account);

	mutex_init(&conn->lock);
	spin_lock_init(&conn->owner_lock);
	init_waitqueue_head(&conn->waiters);
	INIT_LIST_HEAD(&conn->flushes);
	INIT_LIST_HEAD(&conn->owner_node);
	INIT_LIST_HEAD(&conn->feeder.node);
	conn->feeder.ops = &ibs_conn_feeder_ops;
	ibs_window_init(&conn->window, conn->options.recv_limit);
	ibs_tx_init(&conn->tx, &conn->lock, &conn->options, account);
	ibs_control_init(&conn->control, &conn->tx);
	ibs_rx_init(&conn->rx, &conn->lock, &conn->window, account);
	ibs_onesided_init(&conn->onesided, &conn->control, account);
	ibs_notify_init(&conn->notify, &conn->lock, &ibs_conn_notify_ops);
	ibs_timer_start_handshake(conn);
	ibs_conn_init_progress(conn);
	ibs_job_init(&conn->job, ibs_conn_job);
	init_completion(&conn->torn_down);

	/* The owner's reference, and teardown's. */
	kref_init(&conn->ref);
	kref_get(&conn->ref);
}

/* A zeroed connection with its number reserved, and its first lane. */
static struct ibs_conn *ibs_conn_alloc(struct mem_cgroup *memcg)
{
	struct mem_cgroup *old = set_active_memcg(memcg);
	struct ibs_conn *conn = kmem_cache_zalloc(ibs_conn_cache, IBS_GFP_NO_OOM);

	set_active_memcg(old);
	if (!conn)
		return NULL;
	if (xa_alloc_cyclic(&ibs_conns, &conn->number, NULL, xa_limit_32b, &ibs_next_conn,
			    GFP_KERNEL) < 0)
		goto free;

	conn->lane = ibs_conn_alloc_lane(conn, memcg);
	if (conn->lane)
		return conn;

	xa_erase(&ibs_conns, conn->number);
free:
	kmem_cache_free(ibs_conn_cache, conn);
	return NULL;
}

/*
 * Returns the owner's reference, or NULL and the reason in @failure. The connection
 * is locked, because a dump can find it already. Before the caller unlocks it, it must
 * attach its lane or fail it, so that teardown is sure to come.
 */
struct ibs_conn *ibs_conn_create(const struct ibs_conn_params *params, struct ibs_failure *failure)
{
	const struct ibs_account *account = params->account;
	struct ibs_deposit deposit;
	struct ibs_conn *conn;

	/* A farewell must not take the place that its connection has just given back. */
	if (!params->is_farewell && !ibs_charge(account, IBS_RESOURCE_CONNECTIONS, 1)) {
		ibs_failure_set(failure, IBS_REASON_USER_LIMIT);
		return NULL;
	}
	if (!ibs_deposit_take(&deposit, account, IBS_CONN_FOOTPRINT, failure))
		goto uncharge;
	conn = ibs_conn_alloc(account->memcg);
	if (!conn) {
		ibs_failure_set(failure, IBS_REASON_NO_RESOURCES);
		goto return_deposit;
	}

	conn->deposit = deposit;
	ibs_conn_init(conn, params);
	ibs_budget_add_connections(account, 1);
	trace_ibs_state(conn->number, IBS_STATE_IDLE, conn->state);

	ibs_conn_lock(conn);
	if (params->upgrade) {
		ibs_resume_agree(conn, params->upgrade);
		ibs_resume_spare_farewell(&conn->resume);
		ibs_rx_expect_first(&conn->rx, IBS_PROBE_SIZE);
	}
	/* Its slot is reserved, so this cannot fail. */
	xa_store(&ibs_conns, conn->number, conn, GFP_KERNEL);
	return conn;

return_deposit:
	ibs_deposit_return(&deposit);
uncharge:
	if (!params->is_farewell)
		ibs_uncharge(account, IBS_RESOURCE_CONNECTIONS, 1);
	return NULL;
}

/* A reference to the connection of @net that has @number, or NULL. */
struct ibs_conn *ibs_conn_find(const struct net *net, u32 number)
{
	struct ibs_conn *conn;

	rcu_read_lock();
	conn = xa_load(&ibs_conns, number);
	if (conn && !(net_eq(conn->account.net, net) && kref_get_unless_zero(&conn->ref)))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/* A reference to the first connection from *@index on, which is moved to it. NULL is any @net. */
struct ibs_conn *ibs_conn_get_next(const struct net *net, unsigned long *index)
{
	struct ibs_conn *conn;

	rcu_read_lock();
	xa_for_each_start(&ibs_conns, *index, conn, *index) {
		if ((!net || net_eq(conn->account.net, net)) && kref_get_unless_zero(&conn->ref))
			break;
		cond_resched_rcu();
	}
	rcu_read_unlock();
	return conn;
}

static void ibs_conn_free_rcu(struct rcu_head *rcu)
{
	kmem_cache_free(ibs_conn_cache, container_of(rcu, struct ibs_conn, rcu));
}

static void ibs_conn_free(struct kref *ref)
{
	struct ibs_conn *conn = container_of(ref, struct ibs_conn, ref);

	ibs_tx_destroy(&conn->tx);
	ibs_rx_destroy(&conn->rx);
	ibs_notify_destroy(&conn->notify);
	if (conn->queue)
		ibs_queue_forget(conn->queue, &conn->feeder);
	ibs_queue_put(conn->queue);
	ibs_deposit_return(&conn->deposit);
	ibs_account_close(&conn->account);
	/* A system call finds it, and may even take its lock, under RCU. */
	call_rcu(&conn->rcu, ibs_conn_free_rcu);
}

/* May sleep. */
void ibs_conn_put(struct ibs_conn *conn)
{
	kref_put(&conn->ref, ibs_conn_free);
}

/*
 * The module is going, so no socket is left. Ends the connections that were still
 * closing, and waits for all. A teardown may yet start a farewell, hence the loop.
 */
void ibs_conns_exit(void)
{
	struct ibs_conn *conn;
	unsigned long index;

	do {
		for (index = 0; (conn = ibs_conn_get_next(NULL, &index)); index++) {
			ibs_conn_lock(conn);
			ibs_resume_spare_farewell(&conn->resume);
			ibs_conn_fail(conn, IBS_REASON_ABORTED);
			ibs_conn_unlock(conn);
			ibs_conn_put(conn);
		}
	} while (!wait_event_timeout(ibs_conns_gone, xa_empty(&ibs_conns), HZ));
}

int ibs_conn_cache_init(void)
{
	ibs_conn_cache = KMEM_CACHE(ibs_conn, SLAB_ACCOUNT | SLAB_HWCACHE_ALIGN);
	return ibs_conn_cache ? 0 : -ENOMEM;
}

/* The last reference to every connection has been dropped. */
void ibs_conn_cache_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(ibs_conn_cache);
}
