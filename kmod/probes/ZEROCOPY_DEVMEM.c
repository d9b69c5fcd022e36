// SPDX-License-Identifier: GPL-2.0
#include <linux/skbuff.h>

static_assert(__same_type(msg_zerocopy_realloc,
			  struct ubuf_info *(struct sock *, size_t, struct ubuf_info *, bool)));
