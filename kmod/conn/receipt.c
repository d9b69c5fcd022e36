// SPDX-License-Identifier: GPL-2.0
#include "base/account.h"
#include "compat.h"
#include "conn/receipt.h"

/* Makes @ubuf the last of @receipts. The caller may only put it off. NULL without memory. */
struct ibs_receipt *ibs_receipts_owe(struct sk_buff_head *receipts, struct ubuf_info *ubuf)
{
	struct sk_buff *last = skb_peek_tail(receipts), *skb;

	if (last && skb_zcopy(last) == ubuf)
		return ibs_receipt_of(last);

	skb = alloc_skb(0, IBS_GFP_NO_OOM);
	if (!skb)
		return NULL;

	skb_zcopy_set(skb, ubuf, NULL);
	if (last)
		*ibs_receipt_of(skb) = *ibs_receipt_of(last);
	__skb_queue_tail(receipts, skb);
	return ibs_receipt_of(skb);
}

void ibs_receipts_give(struct sk_buff_head *receipts, u64 given_back)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(receipts)) && ibs_receipt_of(skb)->borrowed <= given_back) {
		__skb_unlink(skb, receipts);
		consume_skb(skb);
	}
}

/* Drops those for a socket's error queue, and keeps those of io_uring. */
void ibs_receipts_drop_sockets(struct sk_buff_head *receipts)
{
	struct sk_buff *skb, *next;

	skb_queue_walk_safe(receipts, skb, next) {
		if (ibs_zerocopy_is_sockets(skb_zcopy(skb))) {
			__skb_unlink(skb, receipts);
			consume_skb(skb);
		}
	}
}
