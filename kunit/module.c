// SPDX-License-Identifier: GPL-2.0
/* The logic under test, compiled a second time so that ibs.ko need export none of it. */
#include <linux/module.h>

#include "../kmod/credit.c"
#include "../kmod/reason.c"
#include "../kmod/settings.c"
#include "../kmod/state.c"
#include "../kmod/wire.c"

MODULE_DESCRIPTION("KUnit suites for AF_IBS");
MODULE_LICENSE("GPL");
