// SPDX-License-Identifier: GPL-2.0
#include <linux/io_uring/cmd.h>

void *probe = io_uring_cmd_from_tw;
