/* SPDX-License-Identifier: GPL-2.0 */
/* The socket calls that start batches and wait for them. The caller holds @conn. */
#ifndef IBS_SUBMIT_H
#define IBS_SUBMIT_H

#include "ioctl_arg.h"
#include "sock.h"

int ibs_call_submit(struct sock *sk, struct ibs_conn *conn, struct ibs_arg arg);
int ibs_call_flush(struct sock *sk, struct ibs_conn *conn, struct ibs_arg arg);

#endif
