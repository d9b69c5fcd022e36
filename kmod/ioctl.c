// SPDX-License-Identifier: GPL-2.0
#include <asm/ioctls.h>
#include <linux/sockios.h>

#include "info.h"
#include "ioctl.h"

static int ibs_ioctl_queue_length(struct sock *sk, unsigned int cmd, int __user *to)
{
	int len;

	lock_sock(sk);
	len = ibs_get_queue_length(ibs_sk(sk), cmd);
	release_sock(sk);
	return len < 0 ? len : put_user(len, to);
}

/* Every argument has the same layout for 32-bit callers. */
int ibs_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	void __user *argp = (void __user *)arg;

	switch (cmd) {
	case SIOCINQ:
	case SIOCOUTQ:
	case SIOCOUTQNSD:
		return ibs_ioctl_queue_length(sock->sk, cmd, argp);
	case SIOCATMARK:
		return put_user(0, (int __user *)argp);
	default:
		return -ENOIOCTLCMD;
	}
}
