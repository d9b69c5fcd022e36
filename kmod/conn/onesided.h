/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection's batches of one-sided reads and writes, from acceptance to completion.
 * The connection's lock guards all of it, and only onesided.c changes it.
 */
#ifndef IBS_CONN_ONESIDED_H
#define IBS_CONN_ONESIDED_H

#include "conn/control.h"
#include "memory/batch.h"

struct ibs_onesided {
	struct ibs_tx *tx;
	struct ibs_control *control;
	const struct ibs_account *account;

	/* Oldest first. Only the first that waits can be partly posted. */
	struct list_head in_flight;
	struct list_head waiting;
	struct list_head gates;		/* the batches that stream bytes wait behind */
	u64 next_serial;
	u32 nr_batches;

	u64 posted, signalled, done;	/* running totals of bytes, as for struct ibs_tx */
	u32 notify_credits;
	u64 owed_proof;			/* the message that bears out all successes so far */
	bool has_deadline;
	unsigned long deadline;		/* no batch's is earlier */

	/* What the lane's device takes. */
	struct ibs_split_limits read_limits, write_limits;
	u32 max_reads;			/* work requests in flight */

	u64 bytes_written, bytes_read;
};

void ibs_onesided_init(struct ibs_onesided *os, struct ibs_control *control,
		       const struct ibs_account *account);
void ibs_onesided_start(struct ibs_onesided *os, const struct ibs_qp *qp, u32 max_message,
			u32 read_depth);
void ibs_onesided_stop(struct ibs_onesided *os);
bool ibs_onesided_may_rewind(struct ibs_onesided *os);
bool ibs_onesided_rewind(struct ibs_onesided *os, const struct ibs_counts *peer);

int ibs_onesided_accept(struct ibs_onesided *os, struct ibs_batch *batch);
void ibs_onesided_transmit(struct ibs_onesided *os, struct ibs_lane *lane);
bool ibs_onesided_add_notify_credits(struct ibs_onesided *os, u32 count);
void ibs_onesided_retired(struct ibs_onesided *os, const struct ibs_qp *qp);
void ibs_onesided_take_error(struct ibs_onesided *os, const struct ibs_qp *qp,
			     const struct ib_wc *wc);
unsigned int ibs_onesided_cancel(struct ibs_onesided *os);
int ibs_onesided_cancel_one(struct ibs_onesided *os, u64 id);
bool ibs_onesided_withdraw(struct ibs_onesided *os, struct ibs_batch *batch);
bool ibs_onesided_overdue(struct ibs_onesided *os);
bool ibs_onesided_done_before(struct ibs_onesided *os, u64 serial);

static inline bool ibs_onesided_busy(const struct ibs_onesided *os)
{
	return !list_empty(&os->in_flight) || !list_empty(&os->waiting);
}

static inline bool ibs_onesided_is_due(const struct ibs_onesided *os)
{
	return !list_empty(&os->waiting) || os->tx->gate != IBS_NO_GATE;
}

#endif
