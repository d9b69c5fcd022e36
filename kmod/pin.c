// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>

#include "driver.h"
#include "pin.h"

#define IBS_ACCESS_ALL		(IBS_ACCESS_SOURCE | IBS_ACCESS_DESTINATION | \
				 IBS_ACCESS_PEER_READ | IBS_ACCESS_PEER_WRITE)
#define IBS_ACCESS_WRITABLE	(IBS_ACCESS_DESTINATION | IBS_ACCESS_PEER_WRITE)
#define IBS_REGION_FLAGS	(IBS_REGION_ON_DEMAND | IBS_REGION_RELAXED)

/* rxe keeps a region's pages in one kmalloc(), and warns if that is too large. */
#define IBS_RXE_MAX_PAGES	262144
#define IBS_ODP_PAGES_PER_PAGE	(PAGE_SIZE / 16)
/* A base address stays below this, far from wrapping. */
#define IBS_BASE_BITS		56

static unsigned long region_drivers = IBS_REGION_DRIVERS;
module_param(region_drivers, ulong, 0644);
MODULE_PARM_DESC(region_drivers, "Drivers that may register memory: a bit for each rdma_driver_id");

bool ibs_pin_is_safe(const struct ib_device *device)
{
	return device->ops.reg_user_mr && device->ops.driver_id < BITS_PER_LONG &&
	       (READ_ONCE(region_drivers) & BIT(device->ops.driver_id));
}

/* The driver would find this out too, but would log it. */
static bool ibs_is_mapped(unsigned long start, unsigned long end, bool writable)
{
	vm_flags_t needed = writable ? VM_WRITE : VM_READ;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;

	mmap_read_lock(mm);
	while (start < end && (vma = vma_lookup(mm, start)) &&
	       (vma->vm_flags & (needed | VM_IO | VM_PFNMAP)) == needed)
		start = vma->vm_end;
	mmap_read_unlock(mm);
	return start >= end;
}

/* The checks that are the same for every device. */
int ibs_pin_check(const struct ibs_region_register *request)
{
	u64 end;

	if (!request->length || !request->access || (request->access & ~IBS_ACCESS_ALL) ||
	    (request->flags & ~IBS_REGION_FLAGS))
		return -EINVAL;
	if (check_add_overflow(request->address, request->length, &end))
		return -EOVERFLOW;
	if (request->length > IBS_MAX_REGION_SIZE)
		return -EFBIG;
	if (end > TASK_SIZE_MAX || !current->mm)
		return -EFAULT;
	if (request->flags & IBS_REGION_ON_DEMAND)
		return 0;
	return ibs_is_mapped(request->address, end, request->access & IBS_ACCESS_WRITABLE) ?
	       0 : -EFAULT;
}

/*
 * The RDMA core counts pinned pages for each process, and a region outlives
 * its process if the descriptor does. So count them for the user as well.
 */
static int ibs_pin_charge_memlock(struct ibs_pin *pin)
{
	unsigned long pages = pin->pages;
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	struct user_struct *user = current_user();
	long old = atomic_long_read(&user->locked_vm);

	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return 0;
	if (atomic64_read(&current->mm->pinned_vm) + pages > limit)
		return -EDQUOT;

	do {
		if (old + pages > limit)
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(&user->locked_vm, &old, old + pages));

	pin->user = get_uid(user);
	return 0;
}

static void ibs_pin_uncharge(struct ibs_pin *pin)
{
	ibs_uncharge(pin->account, IBS_RESOURCE_PINNED_MEMORY, (u64)pin->pages << PAGE_SHIFT);
	if (!pin->user)
		return;
	atomic_long_sub(pin->pages, &pin->user->locked_vm);
	free_uid(pin->user);
	pin->user = NULL;
}

static int ibs_pin_charge(struct ibs_pin *pin, const struct ibs_account *account,
			  unsigned long pages)
{
	int err;

	pin->account = account;
	pin->pages = pages;
	if (!ibs_charge(account, IBS_RESOURCE_PINNED_MEMORY, (u64)pages << PAGE_SHIFT))
		return -EDQUOT;

	err = ibs_pin_charge_memlock(pin);
	if (err)
		ibs_pin_uncharge(pin);
	return err;
}

static bool ibs_reads_land_as_writes(const struct ib_device *device)
{
	return device->node_type == RDMA_NODE_RNIC &&
	       !ibs_driver_has(device, IBS_READS_LAND_LOCALLY);
}

static int ibs_verbs_access(const struct ib_device *device,
			    const struct ibs_region_register *request)
{
	int access = 0;

	if (request->access & IBS_ACCESS_WRITABLE)
		access |= IB_ACCESS_LOCAL_WRITE;
	if (request->access & IBS_ACCESS_PEER_READ)
		access |= IB_ACCESS_REMOTE_READ;
	if ((request->access & IBS_ACCESS_PEER_WRITE) ||
	    ((request->access & IBS_ACCESS_DESTINATION) && ibs_reads_land_as_writes(device)))
		access |= IB_ACCESS_REMOTE_WRITE;
	if (request->flags & IBS_REGION_ON_DEMAND)
		access |= IB_ACCESS_ON_DEMAND;
	/* Other drivers may refuse it. */
	if ((request->flags & IBS_REGION_RELAXED) &&
	    ibs_driver_has(device, IBS_TAKES_RELAXED_ORDERING))
		access |= IB_ACCESS_RELAXED_ORDERING;
	return access;
}

/*
 * Drivers reuse keys, so a random base is what keeps an old remote buffer from
 * reaching a new region. It agrees with the user's address in the offset
 * within a page, or within a huge page if the region could use those.
 */
static u64 ibs_choose_base(const struct ib_device *device,
			   const struct ibs_region_register *request)
{
	u64 kept = request->length >= PMD_SIZE ? PMD_SIZE - 1 : PAGE_SIZE - 1;

	if (ibs_driver_has(device, IBS_BASE_IS_THE_ADDRESS))
		return request->address;
	return (get_random_u64() & GENMASK_ULL(IBS_BASE_BITS - 1, 0) & ~kept) |
	       (request->address & kept);
}

/* rxe would look for the pages at the random base, and not at the user's address. */
bool ibs_pages_on_demand(const struct ib_device *device)
{
	return (device->attrs.kernel_cap_flags & IBK_ON_DEMAND_PAGING) &&
	       !ibs_driver_has(device, IBS_FAULTS_AT_THE_BASE);
}

/* Of a region that begins on a page. */
u64 ibs_pin_max_size(const struct ib_device *device)
{
	if (ibs_driver_has(device, IBS_KMALLOCS_ITS_PAGE_LIST))
		return (u64)IBS_RXE_MAX_PAGES << PAGE_SHIFT;
	return min(device->attrs.max_mr_size, IBS_MAX_REGION_SIZE);
}

/*
 * If a write is arriving when its region is deregistered, siw unpins the pages
 * later, in a softirq, where it would sleep to dirty a clean one. Registering
 * and deregistering them once beforehand leaves none clean.
 */
static struct ib_mr *ibs_register(struct ib_pd *pd, const struct ibs_region_register *request,
				  u64 base, int access)
{
	struct ib_mr *mr = ib_reg_user_mr(pd, request->address, request->length, base, access);

	if (IS_ERR(mr) || !(access & IB_ACCESS_LOCAL_WRITE) ||
	    !ibs_driver_has(pd->device, IBS_UNPINS_IN_A_SOFTIRQ))
		return mr;
	ib_dereg_mr(mr);
	return ib_reg_user_mr(pd, request->address, request->length, base, access);
}

/* Pins from the current task. @request has passed ibs_pin_check(). */
int ibs_pin_create(struct ibs_pin *pin, struct ib_pd *pd, const struct ibs_account *account,
		   const struct ibs_region_register *request)
{
	unsigned long pages = DIV_ROUND_UP_ULL(offset_in_page(request->address) + request->length,
					       PAGE_SIZE);
	bool on_demand = request->flags & IBS_REGION_ON_DEMAND;
	struct ib_device *device = pd->device;
	int access = ibs_verbs_access(device, request);
	struct ib_mr *mr;
	int err;

	if (on_demand && !ibs_pages_on_demand(device))
		return -EOPNOTSUPP;
	if (offset_in_page(request->address) + request->length > ibs_pin_max_size(device))
		return -EFBIG;

	/* Paging on demand pins only the core's tables. */
	err = ibs_pin_charge(pin, account,
			     DIV_ROUND_UP(pages, on_demand ? IBS_ODP_PAGES_PER_PAGE : 1));
	if (err)
		return err;

	pin->base = ibs_choose_base(device, request);
	mr = ibs_register(pd, request, pin->base, access);
	if (IS_ERR(mr)) {
		ibs_pin_uncharge(pin);
		return PTR_ERR(mr);
	}

	pin->mr = mr;
	pin->lkey = mr->lkey;
	pin->rkey = mr->rkey;
	pin->usable = true;
	pin->open_to_peer = access & (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE);
	return 0;
}

/* When this returns, no peer can reach the memory through this pin. */
void ibs_pin_release(struct ibs_pin *pin)
{
	bool may_be_copying;

	if (!pin->mr)
		return;

	/* siw checks the key before each copy, which is never preempted, and waits for none. */
	may_be_copying = pin->open_to_peer &&
			 ibs_driver_has(pin->mr->device, IBS_COPIES_AFTER_DEREGISTRATION);
	WARN_ON_ONCE(ib_dereg_mr(pin->mr));
	if (may_be_copying)
		synchronize_rcu_expedited();
	pin->mr = NULL;
	ibs_pin_uncharge(pin);
}
