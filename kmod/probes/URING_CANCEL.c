// SPDX-License-Identifier: GPL-2.0
#include <linux/io_uring/cmd.h>

static_assert(IS_ENABLED(CONFIG_IO_URING) && IO_URING_F_CANCEL);
