/* SPDX-License-Identifier: GPL-2.0 */
/* Sending with MSG_ZEROCOPY, and taking its receipts. */
#ifndef RECEIPTS_H
#define RECEIPTS_H

#include "net.h"

struct receipt {
	uint32_t first, last;
	bool was_copied;
};

void allow_zero_copy(int fd);
struct receipt next_receipt(int fd);
/* Sends @len bytes of the pattern in random sizes, and spoils each buffer at its receipt. */
void lend_pattern(int fd, size_t len);
/* As that, while a child receives and checks them. */
void lend_across(struct pair pair, size_t len);

#endif
