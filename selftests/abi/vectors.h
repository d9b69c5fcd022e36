/* SPDX-License-Identifier: GPL-2.0 */
#ifndef VECTORS_H
#define VECTORS_H

#include <stdio.h>

/* Ends a line of the record with bytes, in groups of four. */
static inline void print_bytes(const void *bytes, size_t len)
{
	printf(" =");
	for (size_t i = 0; i < len; i++)
		printf("%s%02x", i % 4 ? "" : " ", ((const unsigned char *)bytes)[i]);
	printf("\n");
}

#endif
