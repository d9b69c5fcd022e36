// SPDX-License-Identifier: GPL-2.0
/*
 * rxe gives its reference on a queue pair to the packet that it queues there,
 * and then uses the queue pair once more to schedule its task. If it is held up
 * in between, the packet can be consumed and the queue pair freed under it.
 *
 * A queue pair that is reset takes no new packet. Between two ends on one host
 * the delivery is preemptible and outside RCU, but it never sleeps, so an
 * RCU-tasks grace period sees the last one out. That takes tenths of a second,
 * for which a teardown should not wait.
 */
#include <linux/llist.h>
#include <linux/rcupdate.h>

#include "compat.h"
#include "reaper.h"

/* Nobody is charged for these objects any more, so beyond this many the giver waits. */
#define IBS_REAPER_BACKLOG	2048

/* One of the two. */
struct ibs_spent {
	struct ib_qp *qp;
	struct ib_pd *pd;
	bool on_stack;
	struct llist_node node;
};

static LLIST_HEAD(ibs_spent_list);
static atomic_t ibs_spent_count;

/* rxe cannot fail this, and waits for the queue pair's tasks. */
static void ibs_reset_qp(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RESET };

	WARN_ON_ONCE(ib_modify_qp(qp, &attr, IB_QP_STATE));
}

static void ibs_reap_qp(struct ib_qp *qp)
{
	struct ib_cq *cq = qp->send_cq;

	/* A packet that came during the first reset is still queued, and has a reference. */
	ibs_reset_qp(qp);
	ib_destroy_qp(qp);
	ib_destroy_cq(cq);
}

/* In the order given, so that a protection domain goes after its queue pairs. */
static void ibs_reap(struct work_struct *work)
{
	struct llist_node *first = llist_reverse_order(llist_del_all(&ibs_spent_list));
	struct ibs_spent *spent, *next;
	bool waited = false;

	llist_for_each_entry_safe(spent, next, first, node) {
		if (spent->qp && !waited) {
			synchronize_rcu_tasks();
			waited = true;
		}
		if (spent->qp)
			ibs_reap_qp(spent->qp);
		else
			ib_dealloc_pd(spent->pd);
		if (!spent->on_stack)
			kfree(spent);
		atomic_dec(&ibs_spent_count);
		cond_resched();
	}
}

static DECLARE_WORK(ibs_reaper_work, ibs_reap);

/* When this returns, whatever was given before the call is gone. */
void ibs_reaper_flush(void)
{
	queue_work(system_dfl_wq, &ibs_reaper_work);
	flush_work(&ibs_reaper_work);
}

static void ibs_reaper_take(struct ibs_spent spent)
{
	struct ibs_spent *copy = NULL;

	if (atomic_inc_return(&ibs_spent_count) <= IBS_REAPER_BACKLOG)
		copy = kmemdup(&spent, sizeof(spent), GFP_KERNEL | __GFP_NOWARN);
	if (copy) {
		llist_add(&copy->node, &ibs_spent_list);
		queue_work(system_dfl_wq, &ibs_reaper_work);
	} else {
		spent.on_stack = true;
		llist_add(&spent.node, &ibs_spent_list);
		ibs_reaper_flush();
	}
}

/*
 * Takes @id's queue pair and its one completion queue. When this returns, they
 * touch no memory of ours and call no handler.
 */
void ibs_reaper_take_qp(struct rdma_cm_id *id)
{
	struct ib_qp *qp = id->qp;

	/* Or a late reply would make rdma_cm start it again. */
	rdma_lock_handler(id);
	id->qp = NULL;
	rdma_unlock_handler(id);

	ibs_reset_qp(qp);
	ibs_reaper_take((struct ibs_spent) { .qp = qp });
}

void ibs_reaper_take_pd(struct ib_pd *pd)
{
	ibs_reaper_take((struct ibs_spent) { .pd = pd });
}
