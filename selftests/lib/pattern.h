/* SPDX-License-Identifier: GPL-2.0 */
/* Test data: each byte is a function of its position in the stream. */
#ifndef PATTERN_H
#define PATTERN_H

#include <stddef.h>
#include <stdint.h>

void fill_pattern(void *data, size_t len, uint64_t position);
void check_pattern(const void *data, size_t len, uint64_t position);
uint32_t next_random(uint64_t *state);

#endif
