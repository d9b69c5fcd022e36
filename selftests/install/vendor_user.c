// SPDX-License-Identifier: GPL-2.0
/* Stands in for the module's code, and compiles only against install.py's mock vendor stack. */
#include <linux/module.h>
#include <rdma/ib_user_verbs.h>

#include "compat.h"

static_assert(MOCK_VERBS && MOCK_UAPI && MOCK_COMPAT && MOCK_CFLAGS);

#ifndef IBS_HAVE_MOCK
#error the probes do not see what the module sees
#endif

static struct ib_client client;

static int __init start(void)
{
	return ib_register_client(&client);
}

module_init(start);
MODULE_DESCRIPTION("A user of a mock RDMA stack");
MODULE_LICENSE("GPL");
