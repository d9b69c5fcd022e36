// SPDX-License-Identifier: GPL-2.0
#include "device.h"

#define IBS_INLINE_SIZE		128

/* The devices that take new users, by the core's index. */
static DEFINE_XARRAY(ibs_devices);
/* Guards their users, and lookups against removal. Never taken on the data path. */
static DEFINE_SPINLOCK(ibs_device_lock);

static int ibs_device_add(struct ib_device *ib);
static void ibs_device_remove(struct ib_device *ib, void *data);

static struct ib_client ibs_client = {
	.name	= "ibs",
	.add	= ibs_device_add,
	.remove	= ibs_device_remove,
};

static u32 ibs_max_message(struct ib_device *ib)
{
	struct ib_port_attr attr;
	u32 size = U32_MAX, port;

	rdma_for_each_port(ib, port)
		if (!ib_query_port(ib, port, &attr))
			size = min_not_zero(size, attr.max_msg_sz);
	return size;
}

static int ibs_device_add(struct ib_device *ib)
{
	struct ibs_device *device = kzalloc(sizeof(*device), GFP_KERNEL);
	int err;

	if (!device)
		return -ENOMEM;

	device->ib = ib;
	device->inline_size = IBS_INLINE_SIZE;
	device->max_message = ibs_max_message(ib);
	INIT_LIST_HEAD(&device->users);
	init_waitqueue_head(&device->unused);

	err = xa_insert(&ibs_devices, ib->index, device, GFP_KERNEL);
	if (err) {
		kfree(device);
		return err;
	}
	ib_set_client_data(ib, &ibs_client, device);
	return 0;
}

/* This runs before rdma_cm's own removal, so it cannot wait for that event. */
static void ibs_device_remove(struct ib_device *ib, void *data)
{
	struct ibs_device *device = data;
	struct ibs_device_user *user;

	xa_erase(&ibs_devices, ib->index);
	spin_lock_irq(&ibs_device_lock);
	list_for_each_entry(user, &device->users, node)
		user->evict(user);
	wait_event_lock_irq(device->unused, list_empty(&device->users), ibs_device_lock);
	spin_unlock_irq(&ibs_device_lock);

	kfree(device);
}

/*
 * The caller keeps @ib alive. An rdma_cm id does that, but can exist before
 * our add and after our remove; both give -ENODEV.
 */
int ibs_device_attach(struct ibs_device_user *user, struct ib_device *ib)
{
	spin_lock_irq(&ibs_device_lock);
	user->device = xa_load(&ibs_devices, ib->index);
	if (user->device)
		list_add_tail(&user->node, &user->device->users);
	spin_unlock_irq(&ibs_device_lock);

	return user->device ? 0 : -ENODEV;
}

/* No evict call runs after this. */
void ibs_device_detach(struct ibs_device_user *user)
{
	if (!user->device)
		return;

	spin_lock_irq(&ibs_device_lock);
	list_del(&user->node);
	wake_up(&user->device->unused);
	spin_unlock_irq(&ibs_device_lock);
	user->device = NULL;
}

/* The first device of @net from *@index on, for ib_device_put(). Moves *@index past it. */
struct ib_device *ibs_device_get_next(const struct net *net, u32 *index)
{
	struct ib_device *found = NULL;
	struct ibs_device *device;
	unsigned long at;

	spin_lock_irq(&ibs_device_lock);
	xa_for_each_start(&ibs_devices, at, device, *index) {
		if (rdma_dev_access_netns(device->ib, net) && ib_device_try_get(device->ib)) {
			found = device->ib;
			*index = at + 1;
			break;
		}
	}
	spin_unlock_irq(&ibs_device_lock);
	return found;
}

u32 ibs_device_next_vector(struct ibs_device *device)
{
	return (u32)atomic_inc_return(&device->next_vector) % max(device->ib->num_comp_vectors, 1);
}

int ibs_devices_init(void)
{
	return ib_register_client(&ibs_client);
}

/* Evicts every user, and returns when all have detached. */
void ibs_devices_exit(void)
{
	ib_unregister_client(&ibs_client);
}
