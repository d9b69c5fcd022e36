/* SPDX-License-Identifier: GPL-2.0 */
/* Who pays for an object: a namespace's counters, a user's limits and a memory cgroup. */
#ifndef IBS_ACCOUNT_H
#define IBS_ACCOUNT_H

#include "counters.h"

enum ibs_resource {
	IBS_RESOURCE_CONNECTIONS,
	IBS_RESOURCE_DOMAINS,
	IBS_RESOURCE_REGIONS,
	IBS_RESOURCE_BATCHES,
	IBS_RESOURCE_PINNED_MEMORY,
	IBS_NR_RESOURCES
};

struct ibs_user;
struct mem_cgroup;

/* Constant while it is open, and holds all that it points to. */
struct ibs_account {
	struct net *net;
	struct ibs_counters __percpu *counters;
	struct ibs_user *user;
	struct mem_cgroup *memcg;
};

int ibs_account_open(struct ibs_account *account, struct net *net);
void ibs_account_copy(struct ibs_account *account, const struct ibs_account *from);
void ibs_account_close(struct ibs_account *account);
kuid_t ibs_account_uid(const struct ibs_account *account);

bool ibs_charge(const struct ibs_account *account, enum ibs_resource resource, u64 amount);
void ibs_uncharge(const struct ibs_account *account, enum ibs_resource resource, u64 amount);

u64 ibs_limit_get(enum ibs_resource resource);
void ibs_limit_set(enum ibs_resource resource, u64 limit);

#endif
