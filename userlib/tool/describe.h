/* SPDX-License-Identifier: MIT */
/* Devices and ports in words, for the commands that show them. */
#ifndef DESCRIBE_H
#define DESCRIBE_H

#include "output.h"

const char *driver_name(uint32_t driver);
const char *port_state_name(uint32_t state);
/* In text, each part begins with @line_break. NULL gives one line, without the tables. */
void describe_device(const struct ibs_device_entry *device, const char *line_break);
void describe_port(const struct ibs_port_entry *port, const char *line_break);

#endif
