// SPDX-License-Identifier: GPL-2.0
#define TEST_SECONDS	7200

#include "suite.h"

STRAIN_TEST(more_than_four_gibibytes)
{
	const uint64_t total = (4ULL << 30) + 64 * MIB;
	struct pair pair = new_pair();
	pid_t child = fork_child();

	if (!child) {
		MUST(close(pair.server));
		for (uint64_t at = 0; at < total; at += MIB)
			send_pattern(pair.client, MIB, at);
		recv_eof(pair.client);
		/* The close counts the bytes read in 32 bits. A wrong count is an error here. */
		CHECK_EQ(get_option(pair.client, SOL_SOCKET, SO_ERROR), 0);
		_exit(0);
	}
	MUST(close(pair.client));
	recv_pattern(pair.server, total, 0);
	MUST(close(pair.server));
	reap(child);
}

TEST_HARNESS_MAIN
