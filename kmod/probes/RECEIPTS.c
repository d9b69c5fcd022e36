// SPDX-License-Identifier: GPL-2.0
#include <linux/skbuff.h>
#include <linux/socket.h>

static_assert(sizeof(struct ubuf_info_msgzc) && sizeof_field(struct msghdr, sg_from_iter));
