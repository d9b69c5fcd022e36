// SPDX-License-Identifier: MIT
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "perf.h"

static const char usage[] =
	"Usage: ibs COMMAND [--help]\n"
	"\n"
	"Commands:\n"
	"  perf    measure AF_IBS between two hosts\n";

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);

	if (argc > 1 && !strcmp(argv[1], "perf"))
		return perf_main(argc - 1, argv + 1);
	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
		return fputs(usage, stdout) < 0;

	if (argc > 1)
		fprintf(stderr, "ibs: unknown command '%s'\n", argv[1]);
	fputs(usage, stderr);
	return EXIT_USAGE;
}
