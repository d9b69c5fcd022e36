/* SPDX-License-Identifier: GPL-2.0 */
/* Time, tasks, files and memory for the tests. Every helper checks its own calls. */
#ifndef PROCESS_H
#define PROCESS_H

#include <pthread.h>
#include <sys/types.h>

/* For what must happen. A test never sleeps for this long unless it is failing. */
#define PATIENCE_MS	30000
/* For what must not. */
#define QUIET_MS	100

long now_ms(void);
void keep_waiting(long since_ms, const char *what, const char *file, int line);

/* Polls for a condition that no descriptor reports. */
#define AWAIT(condition) \
	for (long await_since = now_ms(); !(condition);) \
		keep_waiting(await_since, #condition, __FILE__, __LINE__)

__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);
int volume(int full);
void become_user(uid_t user, long memlock);
pid_t fork_child(void);
void reap(pid_t child);
void await_sleep(pid_t task);
pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);
void write_file(const char *path, const char *text);
long read_number(const char *path, const char *label);
void shell(const char *command);
void *unmapped_after(size_t len);

#endif
