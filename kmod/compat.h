/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the supported kernels. Kbuild defines
 * IBS_HAVE_<NAME> in probed.h for each probes/<NAME>.c that compiles, and
 * IBS_EXPORTS_<symbol> for each of its ibs-exports that modules may use.
 */
#ifndef IBS_COMPAT_H
#define IBS_COMPAT_H

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/version.h>
#include <net/netlink.h>
#include <net/sock.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "probed.h"

#ifdef IBS_HAVE_ACCEPT_ARG
#define IBS_ACCEPT_PARAMS	struct proto_accept_arg *arg
#define IBS_ACCEPT_ARGS		arg
#define IBS_ACCEPT_FLAGS	(arg->flags)
#define IBS_ACCEPT_KERN		(arg->kern)
#else
#define IBS_ACCEPT_PARAMS	int flags, bool kern
#define IBS_ACCEPT_ARGS		flags, kern
#define IBS_ACCEPT_FLAGS	flags
#define IBS_ACCEPT_KERN		kern
#endif

#ifdef IBS_HAVE_SOCKADDR_UNSIZED
#define IBS_CALLER_SOCKADDR	sockaddr_unsized
#else
#define IBS_CALLER_SOCKADDR	sockaddr
#endif

#ifdef IBS_HAVE_SPLICE_EOF
#define IBS_SPLICE_EOF_OP(function)	.splice_eof = (function),
#else
#define IBS_SPLICE_EOF_OP(function)
#endif

/* Where pages come by a call of their own, the module marks them with a flag of that call. */
#ifdef IBS_HAVE_SENDPAGE
#define IBS_SENDPAGE_OP(function)	.sendpage = (function),
#define IBS_MSG_SPLICE_PAGES		MSG_SENDPAGE_NOPOLICY
#define IBS_MSG_MORE_PAGES		MSG_SENDPAGE_NOTLAST
#else
#define IBS_SENDPAGE_OP(function)
#define IBS_MSG_SPLICE_PAGES		MSG_SPLICE_PAGES
#define IBS_MSG_MORE_PAGES		0
#endif

/* MSG_ZEROCOPY needs a kernel whose TCP takes a receipt that it has not made itself. */
#ifdef IBS_HAVE_RECEIPTS
#define IBS_HAS_RECEIPTS	true
#else
#define IBS_HAS_RECEIPTS	false
#endif

#ifdef IBS_HAVE_ZEROCOPY_DEVMEM
#define ibs_zerocopy_realloc(sk, size, last)	msg_zerocopy_realloc(sk, size, last, false)
#else
#define ibs_zerocopy_realloc			msg_zerocopy_realloc
#endif

#ifdef IBS_HAVE_UBUF_OPS
#define ibs_zerocopy_put(ubuf, is_lent)	((ubuf)->ops->complete(NULL, ubuf, is_lent))
#define ibs_zerocopy_is_sockets(ubuf)	((ubuf)->ops == &msg_zerocopy_ubuf_ops)
#elif defined(IBS_HAVE_RECEIPTS)
#define ibs_zerocopy_put(ubuf, is_lent)	((ubuf)->callback(NULL, ubuf, is_lent))
#define ibs_zerocopy_is_sockets(ubuf)	((ubuf)->callback == msg_zerocopy_callback)
#else
#define ibs_zerocopy_is_sockets(ubuf)	false
#endif

/* A command that could not be cancelled would hold its task's exit for as long as the peer. */
#ifdef IBS_HAVE_URING_CANCEL
#define IBS_HAS_URING		true
#define IBS_URING_OP(function)	.uring_cmd = (function),
#else
#define IBS_HAS_URING		false
#define IBS_URING_OP(function)
#endif

#ifdef IBS_HAVE_URING_DONE_RES2
#define ibs_uring_done(command, result, flags)	io_uring_cmd_done(command, result, 0, flags)
#else
#define ibs_uring_done				io_uring_cmd_done
#endif

#ifdef IBS_HAVE_URING_TW_REQ
#define IBS_URING_WORK_PARAMS	struct io_tw_req request, io_tw_token_t token
#define IBS_URING_WORK_ARGS	io_uring_cmd_from_tw(request), IO_URING_CMD_TASK_WORK_ISSUE_FLAGS
#else
#define IBS_URING_WORK_PARAMS	struct io_uring_cmd *command, unsigned int flags
#define IBS_URING_WORK_ARGS	command, flags
#endif

#ifndef IBS_HAVE_COPY_SPLICE_READ
#define copy_splice_read	generic_file_splice_read
#endif

/* The first arguments of __inet_lookup_established() and its twin for IPv6. */
#ifndef IBS_HAVE_LOOKUP_TAKES_HASHINFO
#define IBS_TCP_TABLE(net)	(net)
#elif LINUX_VERSION_CODE >= KERNEL_VERSION(6, 1, 0)
#define IBS_TCP_TABLE(net)	(net), (net)->ipv4.tcp_death_row.hashinfo
#else
#define IBS_TCP_TABLE(net)	(net), &tcp_hashinfo
#endif

#ifndef IBS_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq		system_unbound_wq
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

#if !defined(lockdep_assert) && defined(CONFIG_LOCKDEP)
#define lockdep_assert(condition)	WARN_ON(debug_locks && !(condition))
#elif !defined(lockdep_assert)
#define lockdep_assert(condition)	do { } while (0)
#endif

#ifndef task_is_running
#define task_is_running(task)	(READ_ONCE((task)->state) == TASK_RUNNING)
#endif

/* The two differ only in what they return. */
#ifndef IBS_HAVE_NLA_STRSCPY
#define nla_strscpy		nla_strlcpy
#endif

#ifndef IBS_HAVE_SIZE_ADD
static inline size_t size_add(size_t a, size_t b)
{
	return a > SIZE_MAX - b ? SIZE_MAX : a + b;
}
#endif

#ifndef IBS_HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm, unsigned long address)
{
	return find_vma_intersection(mm, address, address + 1);
}
#endif

/* These numbers are part of the kernel's ABI. irdma took over that of i40iw. */
#ifndef IBS_HAVE_DRIVER_IRDMA
#define RDMA_DRIVER_IRDMA	RDMA_DRIVER_I40IW
#endif
#ifndef IBS_HAVE_DRIVER_ERDMA
#define RDMA_DRIVER_ERDMA	(RDMA_DRIVER_SIW + 1)
#endif

/* Without it a peer waits longer after an RNR NAK, which costs only time. */
#ifndef IBS_HAVE_MIN_RNR_TIMER
static inline int rdma_set_min_rnr_timer(struct rdma_cm_id *id, u8 timer)
{
	return -EOPNOTSUPP;
}
#endif

static inline bool ibs_offers_paging(const struct ib_device *device)
{
#ifdef IBS_HAVE_KERNEL_CAP_FLAGS
	return device->attrs.kernel_cap_flags & IBK_ON_DEMAND_PAGING;
#else
	return device->attrs.device_cap_flags & IB_DEVICE_ON_DEMAND_PAGING;
#endif
}

/* The last arguments of a driver's calls for registering. */
#ifdef IBS_HAVE_DMAH
#define IBS_WITH_NO_DMAH(last)	NULL, (last)
#else
#define IBS_WITH_NO_DMAH(last)	(last)
#endif

#ifdef IBS_HAVE_DMABUF_REGIONS
#define ibs_dmabuf_call(device)	((device)->ops.reg_user_mr_dmabuf)
#else
typedef struct ib_mr *ibs_no_dmabuf_call(struct ib_pd *, u64, u64, u64, int, int, void *);
#define ibs_dmabuf_call(device)	((void)(device), (ibs_no_dmabuf_call *)NULL)
/* The module needs it only to make that call. */
#define close_fd(fd)		do { } while (0)
#endif

/* MODULE_IMPORT_NS() has taken both a word and a string. */
#define IBS_IMPORT_DMA_BUF	MODULE_INFO(import_ns, "DMA_BUF")

/* Tells io_uring how much is left to read, if it asks. */
static inline void ibs_report_unread(struct msghdr *msg, int bytes)
{
#ifdef IBS_HAVE_MSG_INQ
	if (msg->msg_get_inq)
		msg->msg_inq = bytes;
#endif
}

static inline bool ibs_asks_for_unread(const struct msghdr *msg)
{
#ifdef IBS_HAVE_MSG_INQ
	return msg->msg_get_inq;
#else
	return false;
#endif
}

#ifdef MSG_SOCK_DEVMEM
#define IBS_MSG_DEVMEM		MSG_SOCK_DEVMEM
#else
#define IBS_MSG_DEVMEM		0
#endif

#define IBS_MSG_MORE		(MSG_MORE | IBS_MSG_MORE_PAGES)

/* Without this the core answers SOL_SOCKET alone, and refuses SO_REUSEPORT. */
static inline void ibs_claim_sol_socket(struct socket *sock)
{
#ifdef IBS_HAVE_CUSTOM_SOCKOPT
	set_bit(SOCK_CUSTOM_SOCKOPT, &sock->flags);
#endif
}

/* Without this, io_uring refuses its zero-copy sends. TCP_ULP takes it away. */
static inline void ibs_allow_zero_copy(struct socket *sock)
{
#ifdef IBS_HAVE_SUPPORT_ZC
	set_bit(SOCK_SUPPORT_ZC, &sock->flags);
#endif
}

/* An Ethernet port's interface, for dev_put(), or NULL. */
static inline struct net_device *ibs_get_port_netdev(struct ib_device *ib, u32 port)
{
#ifdef IBS_HAVE_DEVICE_GET_NETDEV
	return ib_device_get_netdev(ib, port);
#else
	struct net_device *dev;

	if (ib->ops.get_netdev)
		return ib->ops.get_netdev(ib, port);

	spin_lock(&ib->port_data[port].netdev_lock);
	dev = rcu_dereference_protected(ib->port_data[port].netdev, true);
	if (dev)
		dev_hold(dev);
	spin_unlock(&ib->port_data[port].netdev_lock);
	return dev;
#endif
}

/* Before 5.15, dev_put() may not take NULL. It compiles all the same, so no probe can tell. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 15, 0)
static inline void ibs_dev_put(struct net_device *dev)
{
	if (dev)
		dev_put(dev);
}

#define dev_put			ibs_dev_put
#endif

/* One more reference, for mem_cgroup_put(). Takes NULL. */
static inline struct mem_cgroup *ibs_memcg_get(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	if (memcg)
		css_get(&memcg->css);
#endif
	return memcg;
}

#if defined(CONFIG_MEMCG) && !defined(IBS_EXPORTS_int_active_memcg)
/* The kernel's own needs that symbol for interrupts. The module calls it only in a task. */
static inline struct mem_cgroup *ibs_set_active_memcg(struct mem_cgroup *memcg)
{
	swap(current->active_memcg, memcg);
	return memcg;
}

#define set_active_memcg	ibs_set_active_memcg
#endif

#ifdef CONFIG_MEMCG
/* The pages of files in one zone. The multi-generational LRU counts its own apart. */
static inline long ibs_lruvec_file_pages(struct lruvec *lruvec, int zone)
{
	long pages = mem_cgroup_get_zone_lru_size(lruvec, LRU_INACTIVE_FILE, zone) +
		     mem_cgroup_get_zone_lru_size(lruvec, LRU_ACTIVE_FILE, zone);
#ifdef CONFIG_LRU_GEN
	int gen;

	for (gen = 0; gen < MAX_NR_GENS; gen++)
		pages += READ_ONCE(lruvec->lrugen.nr_pages[gen][LRU_GEN_FILE][zone]);
#endif
	return pages;
}
#endif

/*
 * Before 6.4, rxe calls the completion handler from a tasklet inside the CQ
 * and frees the CQ without killing it. It delivers packets from tasklets too,
 * so the bug that soft/rxe_late.c describes has a cheaper cure there. No header shows
 * either, so no probe can.
 */
#define IBS_RXE_RUNS_TASKLETS	(LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0))

/* Before 6.2, irdma may send only the first segment of an inline request, and report success. */
#define IBS_IRDMA_INLINES_ALL	(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0))

/* Since 6.1 at the latest, rxe's deregistration waits for the packets that use the region. */
#define IBS_RXE_DEREGISTERS_EARLY	(LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0))

/*
 * Since 6.12 at the latest, one task of rxe's both sends and flushes. With two, a
 * send can be flushed while it is still read, so its destruction cannot be put off.
 */
#define IBS_RXE_DRAINS		(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0))

#endif
