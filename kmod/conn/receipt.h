/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A receipt tells a program that the memory of a zero-copy send is its own again. The
 * kernel gives it when the last reference to its ubuf_info goes: on the socket's error queue,
 * or through io_uring. Here an empty skb holds each reference, as one with data would in TCP.
 *
 * Borrowed bytes are counted from the start of the stream, and go back in that order.
 * The connection's lock guards the list.
 */
#ifndef IBS_CONN_RECEIPT_H
#define IBS_CONN_RECEIPT_H

#include <linux/skbuff.h>

struct ibs_receipt {
	u64 borrowed;		/* it is due when so many bytes have gone back */
	u64 position;		/* in the stream, after the last of those */
};

struct ibs_receipt *ibs_receipts_owe(struct sk_buff_head *receipts, struct ubuf_info *ubuf);
void ibs_receipts_give(struct sk_buff_head *receipts, u64 given_back);
void ibs_receipts_drop_sockets(struct sk_buff_head *receipts);

static inline struct ibs_receipt *ibs_receipt_of(struct sk_buff *skb)
{
	return (struct ibs_receipt *)skb->cb;
}

#endif
