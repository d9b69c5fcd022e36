// SPDX-License-Identifier: GPL-2.0
#include <net/sock.h>

static_assert(sizeof(struct proto_accept_arg));
