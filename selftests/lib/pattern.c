// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "check.h"
#include "pattern.h"

/* No two words of a stream are alike, so a lost, doubled or moved byte shows. */
static uint64_t pattern_word(uint64_t index)
{
	uint64_t word = (index + 1) * 0x9e3779b97f4a7c15;

	return word ^ word >> 29;
}

void fill_pattern(void *data, size_t len, uint64_t position)
{
	for (size_t piece; len; len -= piece, data += piece, position += piece) {
		uint64_t word = pattern_word(position / 8);
		size_t skip = position % 8;

		piece = 8 - skip < len ? 8 - skip : len;
		if (piece == 8)
			memcpy(data, &word, 8);
		else
			memcpy(data, (char *)&word + skip, piece);
	}
}

void check_pattern(const void *data, size_t len, uint64_t position)
{
	char expected[4096];

	for (size_t piece; len; len -= piece, data += piece, position += piece) {
		piece = len < sizeof(expected) ? len : sizeof(expected);
		fill_pattern(expected, piece, position);
		CHECK(!memcmp(data, expected, piece));
	}
}

uint32_t next_random(uint64_t *state)
{
	return pattern_word((*state)++ * 0x2545f491) >> 24;
}
