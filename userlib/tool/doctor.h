/* SPDX-License-Identifier: MIT */
#ifndef DOCTOR_H
#define DOCTOR_H

#include "describe.h"

/* The texts are for a person, and have their names escaped already. */
void report_problem(const char *code, const char *problem, const char *advice);
void report_sound(const char *text);

void examine_peer(const char *host, uint16_t port, unsigned int seconds);

#endif
