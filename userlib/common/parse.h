/* SPDX-License-Identifier: MIT */
/* Each reads from the start of *@text, and moves it past what was read. */
#ifndef PARSE_H
#define PARSE_H

#include <libibs.h>
#include <stdbool.h>

/* -1 if there is no number up to @max, which is at most 65535. */
long read_decimal(const char **text, long max);

/*
 * An address alone is a subnet of one. If only the prefix is bad, @subnet is that
 * subnet of one; if the address is, it has no family.
 */
bool read_subnet(const char **text, struct ibs_subnet *subnet);

#endif
