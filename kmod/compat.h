/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the supported kernels. Kbuild defines
 * IBS_HAVE_<NAME> in probed.h for each probes/<NAME>.c that compiles.
 */
#ifndef IBS_COMPAT_H
#define IBS_COMPAT_H

#include <linux/version.h>
#include <net/sock.h>

#include "probed.h"

#ifdef IBS_HAVE_ACCEPT_ARG
#define IBS_ACCEPT_PARAMS	struct proto_accept_arg *arg
#define IBS_ACCEPT_FLAGS	(arg->flags)
#define IBS_ACCEPT_KERN		(arg->kern)
#else
#define IBS_ACCEPT_PARAMS	int flags, bool kern
#define IBS_ACCEPT_FLAGS	flags
#define IBS_ACCEPT_KERN		kern
#endif

#ifdef IBS_HAVE_SPLICE_EOF
#define IBS_SPLICE_EOF_OP(function)	.splice_eof = (function),
#else
#define IBS_SPLICE_EOF_OP(function)
#endif

#ifdef MSG_SENDPAGE_NOTLAST
#define IBS_MSG_MORE		(MSG_MORE | MSG_SENDPAGE_NOTLAST)
#else
#define IBS_MSG_MORE		MSG_MORE
#endif

/* Without this the core answers SOL_SOCKET alone, and refuses SO_REUSEPORT. */
static inline void ibs_claim_sol_socket(struct socket *sock)
{
#ifdef SOCK_CUSTOM_SOCKOPT
	set_bit(SOCK_CUSTOM_SOCKOPT, &sock->flags);
#endif
}

/*
 * Before 6.4, rxe calls the completion handler from a tasklet inside the CQ
 * and frees the CQ without killing it. No header shows that, so no probe can.
 */
#define IBS_RXE_LEAVES_CQ_TASKLET	(LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0))

#endif
