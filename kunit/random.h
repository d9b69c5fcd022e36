/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBS_KUNIT_RANDOM_H
#define IBS_KUNIT_RANDOM_H

#include <linux/prandom.h>

static inline u32 random_between(struct rnd_state *random, u32 low, u32 high)
{
	return low + prandom_u32_state(random) % (high - low + 1);
}

#endif
