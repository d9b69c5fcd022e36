// SPDX-License-Identifier: GPL-2.0
#include <linux/skbuff.h>

static_assert(sizeof_field(struct ubuf_info, ops));
