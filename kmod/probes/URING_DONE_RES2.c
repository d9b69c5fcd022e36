// SPDX-License-Identifier: GPL-2.0
#include <linux/io_uring/cmd.h>

void probe(struct io_uring_cmd *command)
{
	io_uring_cmd_done(command, 0, 0, 0);
}
