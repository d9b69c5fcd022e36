// SPDX-License-Identifier: GPL-2.0
#include <linux/workqueue.h>

void *probe = &system_dfl_wq;
