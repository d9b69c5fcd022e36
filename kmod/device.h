/* SPDX-License-Identifier: GPL-2.0 */
/* RDMA devices, and who must let go of one before it can be removed. */
#ifndef IBS_DEVICE_H
#define IBS_DEVICE_H

#include <rdma/ib_verbs.h>

struct ibs_device {
	struct ib_device *ib;
	atomic_t next_vector;
	u32 inline_size;		/* lowered until the driver takes it */
	u32 max_message;		/* on any of its ports */

	struct list_head users;		/* under ibs_device_lock */
	wait_queue_head_t unused;
};

struct ibs_device_user {
	struct ibs_device *device;	/* valid from attach to detach */
	struct list_head node;
	/* Must not sleep, and must lead to a detach without a program's help. */
	void (*evict)(struct ibs_device_user *user);
};

int ibs_device_attach(struct ibs_device_user *user, struct ib_device *ib);
void ibs_device_detach(struct ibs_device_user *user);
struct ib_device *ibs_device_get_next(const struct net *net, u32 *index);
u32 ibs_device_next_vector(struct ibs_device *device);

int ibs_devices_init(void);
void ibs_devices_exit(void);

#endif
