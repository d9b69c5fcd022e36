/* SPDX-License-Identifier: MIT */
/* The clock, and waiting for a condition variable with the library's kind of timeout. */
#ifndef LIBIBS_DEADLINE_H
#define LIBIBS_DEADLINE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct deadline {
	int timeout_ms;
	struct timespec at;
};

static inline int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static inline int64_t earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline struct deadline deadline_after(int timeout_ms)
{
	struct deadline deadline = { .timeout_ms = timeout_ms };

	if (timeout_ms > 0) {
		clock_gettime(CLOCK_MONOTONIC, &deadline.at);
		deadline.at.tv_nsec += timeout_ms % 1000 * 1000000L;
		deadline.at.tv_sec += timeout_ms / 1000 + deadline.at.tv_nsec / 1000000000;
		deadline.at.tv_nsec %= 1000000000;
	}
	return deadline;
}

/* Rounded up. Negative for no deadline. */
static inline int time_left_ms(const struct deadline *deadline)
{
	struct timespec now;
	int64_t left_ns;

	if (deadline->timeout_ms <= 0)
		return deadline->timeout_ms;

	clock_gettime(CLOCK_MONOTONIC, &now);
	left_ns = (deadline->at.tv_sec - now.tv_sec) * 1000000000LL + deadline->at.tv_nsec -
		  now.tv_nsec;
	return left_ns > 0 ? (left_ns + 999999) / 1000000 : 0;
}

/* False once the deadline has passed. */
static inline bool wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
			      const struct deadline *deadline)
{
	if (deadline->timeout_ms < 0)
		return !pthread_cond_wait(cond, lock);
	return deadline->timeout_ms &&
	       !pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &deadline->at);
}

#endif
