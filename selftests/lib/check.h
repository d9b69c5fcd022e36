/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Assertions that end the process. Unlike the kselftest harness's own, they
 * work in helpers, threads and children, and print errno.
 */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))

long check_range(long value, long min, long max, const char *what, const char *file, int line);
void check_fails(long result, int expected, const char *what, const char *file, int line);

#define CHECK_RANGE(value, min, max) \
	check_range((long)(value), (min), (max), #value, __FILE__, __LINE__)
#define CHECK_EQ(value, expected) \
	({ long check_it = (expected); \
	   check_range((long)(value), check_it, check_it, #value, __FILE__, __LINE__); })
#define CHECK(condition)	check_range(!!(condition), 1, 1, #condition, __FILE__, __LINE__)
/* For a system call that must succeed. Gives its result. */
#define MUST(call)		check_range((long)(call), 0, __LONG_MAX__, #call, __FILE__, __LINE__)
#define CHECK_FAILS(call, error) check_fails((long)(call), (error), #call, __FILE__, __LINE__)

#endif
