// SPDX-License-Identifier: MIT
/* A bucket is a value's top seven bits and their shift. */
#include "perf.h"

void histogram_add(struct histogram *histogram, uint64_t value)
{
	int shift = value < 128 ? 0 : 57 - __builtin_clzll(value);

	histogram->buckets[shift * 64 + (value >> shift)]++;
	histogram->count++;
	if (value > histogram->max)
		histogram->max = value;
}

/* The lower edge of the bucket that the percentile falls in. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
	uint64_t seen = 0;

	for (uint64_t i = 0; i < ARRAY_SIZE(histogram->buckets); i++) {
		seen += histogram->buckets[i];
		if (seen && seen * 100.0 >= percent * histogram->count)
			return i < 128 ? i : (i % 64 + 64) << (i / 64 - 1);
	}
	return 0;
}
