/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The writing side of the switch and the return in docs/protocol.md. The caller holds
 * send_turn and not the connection's lock, except where it says.
 */
#ifndef IBS_UPGRADE_OUTBOUND_H
#define IBS_UPGRADE_OUTBOUND_H

#include "stream/lend.h"
#include "upgrade/phase.h"
#include "upgrade/tcp.h"

/* What is written with WRITE_ONCE() may be read without the turn. */
struct ibs_outbound {
	struct sock *sk;
	struct ibs_conn *conn;
	enum ibs_phase phase;
	bool is_trusted;		/* both probes have arrived; under the connection's lock */
	bool is_shut;			/* TCP's FIN is to follow the bytes that are written */
	u64 probe_ask, fin_ask;		/* for ibs_control_exchange_counts() */

	struct ibs_wire_return record;
	u32 record_left;		/* the bytes at its end that TCP has not taken */
	u32 backlog;			/* likewise, of those that were written to the lane */
	u32 heard_up_to;		/* the end of TCP's queue when the return began */
};

/* The caller of these two holds the connection's lock, and needs no turn. */
int ibs_outbound_send_probe(struct ibs_outbound *out);
bool ibs_outbound_review_trust(struct ibs_outbound *out);

int ibs_outbound_switch(struct ibs_outbound *out, struct iov_iter *from);
int ibs_outbound_write(struct ibs_outbound *out, struct iov_iter *from,
		       struct ibs_lending *lending, bool more);
void ibs_outbound_shutdown(struct ibs_outbound *out);
void ibs_outbound_advance(struct ibs_outbound *out, bool has_more);

#endif
