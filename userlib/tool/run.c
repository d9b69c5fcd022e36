// SPDX-License-Identifier: MIT
#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/rules.h"
#include "output.h"
#include "program.h"

/* From the command's own directory, in the build tree and when installed. */
#define PRELOAD_DIRECTORY	"../lib/ibs"
#define PRELOAD_NAME		"libibs-preload.so"

/* As for env and timeout. */
#define EXIT_CANNOT_CONVERT	125
#define EXIT_CANNOT_RUN		126
#define EXIT_NOT_FOUND		127

static const char usage[] =
	"Usage: ibs run [--port PORT[-PORT],...] [--net CIDR,...] [--] PROGRAM [ARGUMENT...]\n"
	"\n"
	"Runs PROGRAM with its TCP sockets on AF_IBS. With no rule that is all of them.\n"
	"With rules it is those that bind or connect to a matching address, which must\n"
	"meet both kinds of rule if both are given. The rest stay on TCP.\n";

static void add_to_variable(const char *name, const char *value, char separator)
{
	const char *old = getenv(name);
	char *joined;

	if (asprintf(&joined, "%s%.*s%s", old ?: "", old && *old, &separator, value) < 0 ||
	    setenv(name, joined, true))
		err(EXIT_CANNOT_CONVERT, "%s", name);
	free(joined);
}

static void check_entry(const char *bad, const char *expected)
{
	if (bad)
		errx(EXIT_USAGE, "'%s' is not %s",
		     plain(text_of("%.*s", (int)strcspn(bad, ","), bad)), expected);
}

/* Options end at the program's name, so that its own are left to it. */
static void parse_rules(int argc, char **argv)
{
	static const struct option options[] = {
		{ "port", required_argument, NULL, 'p' },
		{ "net", required_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	static struct rules rules;
	int option;

	unsetenv(PORTS_VARIABLE);
	unsetenv(NETS_VARIABLE);
	while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
		if (option == 'h')
			exit(fputs(usage, stdout) < 0);
		if (option == 'p')
			check_entry(rules_add_ports(&rules, optarg),
				    "a port from 1 to 65535, or a range such as 7000-7009");
		else if (option == 'n')
			check_entry(rules_add_nets(&rules, optarg),
				    "a subnet such as 192.0.2.0/24, of which there may be 256");
		else
			errx(EXIT_USAGE, "see 'ibs run --help'");
		add_to_variable(option == 'p' ? PORTS_VARIABLE : NETS_VARIABLE, optarg, ',');
	}
}

static void check_module(void)
{
	int fd = socket(AF_IBS, SOCK_STREAM, 0);

	if (fd < 0)
		errx(EXIT_CANNOT_CONVERT, "%s; see 'ibs doctor'",
		     errno == EAFNOSUPPORT ? "the ibs module is not loaded" : strerror(errno));
	close(fd);
}

static void preload(void)
{
	char self[PATH_MAX], wanted[2 * PATH_MAX], library[PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		err(EXIT_CANNOT_CONVERT, "/proc/self/exe");
	snprintf(wanted, sizeof(wanted), "%s/" PRELOAD_DIRECTORY "/" PRELOAD_NAME, dirname(self));
	if (!realpath(wanted, library) || access(library, R_OK))
		err(EXIT_CANNOT_CONVERT, "%s", wanted);
	if (strpbrk(library, ":;$"))
		errx(EXIT_CANNOT_CONVERT, "the dynamic linker cannot be given the path %s", library);

	/* A space would end a name in LD_PRELOAD. */
	if (strchr(library, ' ')) {
		add_to_variable("LD_LIBRARY_PATH", dirname(library), ':');
		snprintf(library, sizeof(library), PRELOAD_NAME);
	}
	if (!strstr(getenv("LD_PRELOAD") ?: "", PRELOAD_NAME))
		add_to_variable("LD_PRELOAD", library, ':');
}

static void check_started(const char *name, int error)
{
	if (error)
		errx(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "%s: %s", plain(name),
		     strerror(error));
}

int run_main(int argc, char **argv)
{
	char path[PATH_MAX];
	const char *why;

	parse_rules(argc, argv);
	if (optind == argc || json)
		bad_usage(usage);
	argv += optind;

	check_started(argv[0], find_program(path, argv[0]));
	why = why_no_preload(path);
	if (why)
		errx(EXIT_CANNOT_CONVERT, "%s %s; it would stay on TCP", plain(path), why);
	check_module();
	preload();

	execvp(argv[0], argv);
	check_started(argv[0], errno);
	return EXIT_CANNOT_RUN;
}
