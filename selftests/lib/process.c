// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "process.h"

long now_ms(void)
{
	struct timespec time;

	MUST(clock_gettime(CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

void keep_waiting(long since_ms, const char *what, const char *file, int line)
{
	check_range(now_ms() - since_ms, 0, PATIENCE_MS, what, file, line);
	usleep(2000);
}

const char *text(const char *format, ...)
{
	char *result;
	va_list args;

	va_start(args, format);
	MUST(vasprintf(&result, format, args));
	va_end(args);
	return result;
}

/* "make test" shortens long loops and transfers on the debug kernel; "make test-long" does not. */
int volume(int full)
{
	return getenv("IBS_BRIEF") ? (full + 39) / 40 : full;
}

void become_user(uid_t user, long memlock)
{
	MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { memlock, memlock }));
	MUST(setuid(user));
}

/* The child dies with its parent, so a failed test leaves nothing behind. */
pid_t fork_child(void)
{
	pid_t child = MUST(fork());

	if (!child)
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

void reap(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static char state_of(pid_t task)
{
	char path[32], state;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", task);
	file = fopen(path, "r");
	CHECK(file);
	CHECK_EQ(fscanf(file, "%*d %*s %c", &state), 1);
	fclose(file);
	return state;
}

/* Returns when the task is blocked in a system call. */
void await_sleep(pid_t task)
{
	AWAIT(state_of(task) == 'S');
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
	return thread;
}

void join_thread(pthread_t thread)
{
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

void write_file(const char *path, const char *text)
{
	int fd = MUST(open(path, O_WRONLY));

	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
	MUST(close(fd));
}

/* The number after @label, at the start of a line. */
long read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	char line[256];

	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, label, strlen(label)));
	fclose(file);
	return atol(line + strlen(label));
}

void shell(const char *command)
{
	check_range(system(command), 0, 0, command, __FILE__, __LINE__);
}

/* @len usable bytes, and then a page that faults. */
void *unmapped_after(size_t len)
{
	size_t page = getpagesize(), size = (len + page - 1) / page * page;
	void *start = mmap(NULL, size + page, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	MUST(mprotect(start + size, page, PROT_NONE));
	return start + size - len;
}
