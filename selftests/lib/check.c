// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

long check_range(long value, long min, long max, const char *what, const char *file, int line)
{
	if (value >= min && value <= max)
		return value;

	fprintf(stderr, "# %s:%d: %s is %ld, not within %ld..%ld (errno: %s)\n",
		file, line, what, value, min, max, strerrorname_np(errno));
	_exit(1);
}

void check_fails(long result, int expected, const char *what, const char *file, int line)
{
	if (result == -1 && errno == expected)
		return;

	fprintf(stderr, "# %s:%d: %s gave %ld and %s, not -1 and %s\n",
		file, line, what, result, strerrorname_np(errno), strerrorname_np(expected));
	_exit(1);
}
