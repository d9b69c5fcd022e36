// SPDX-License-Identifier: GPL-2.0
#include <linux/net.h>

int probe = SOCK_CUSTOM_SOCKOPT;
