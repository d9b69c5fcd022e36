/* SPDX-License-Identifier: GPL-2.0 */
/* What the module's pure logic needs, and the kernel's tools/include lacks. */
#include <linux/kernel.h>
#include <limits.h>

#define __aligned_be64			__be64 __aligned(8)
#define clamp_t(type, value, low, high)	min_t(type, max_t(type, value, low), high)
