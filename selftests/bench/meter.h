/* SPDX-License-Identifier: GPL-2.0 */
/* The clock, and the sampler of selftests/harness/modules/host_share.c. */
#ifndef BENCH_METER_H
#define BENCH_METER_H

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define SAMPLER		"/proc/host_share"
/* A share of the count runs first, untimed, so that buffers reach their steady size. */
#define WARM_UP(count)	((count) / 4 + 1)
/* Sampling costs time, so it has runs of its own after the timed one. */
#define SAMPLED_RUNS	5

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline void set_sampling(bool on)
{
	FILE *file = fopen(SAMPLER, "w");

	if (!file || fprintf(file, "%d", on) < 0 || fclose(file))
		err(1, SAMPLER);
}

#endif
