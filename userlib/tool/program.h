/* SPDX-License-Identifier: MIT */
/* What can be known of a program before it runs. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <limits.h>

int find_program(char path[PATH_MAX], const char *name);
const char *why_no_preload(char path[PATH_MAX]);

#endif
