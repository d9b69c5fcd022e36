// SPDX-License-Identifier: MIT
/*
 * Only /proc could say afterwards which epoll sets hold a socket, at a cost that
 * grows with every descriptor. Notes need no lock: two threads write the same
 * ones only if they race to set up the same descriptor.
 */
#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "preload.h"

#define PER_CHUNK	(1 << 16)

/* Address space alone, until it is written. */
static struct notes *_Atomic chunks[INT_MAX / PER_CHUNK + 1];
static atomic_int highest;

static struct notes *map_chunk(struct notes *_Atomic *slot)
{
	size_t size = PER_CHUNK * sizeof(struct notes);
	struct notes *other = NULL, *chunk;

	chunk = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (chunk == MAP_FAILED)
		return NULL;
	if (atomic_compare_exchange_strong(slot, &other, chunk))
		return chunk;
	munmap(chunk, size);
	return other;
}

/* NULL if memory has run out. @fd is open. */
struct notes *notes_of(int fd)
{
	struct notes *chunk = chunks[fd / PER_CHUNK];

	for (int seen = highest; seen < fd && !atomic_compare_exchange_weak(&highest, &seen, fd);)
		;
	if (!chunk)
		chunk = map_chunk(&chunks[fd / PER_CHUNK]);
	return chunk ? &chunk[fd % PER_CHUNK] : NULL;
}

int highest_noted(void)
{
	return highest;
}

/* 0 unless it is a socket. */
ino_t inode_of(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void note_socket(int fd)
{
	struct notes *notes = notes_of(fd);

	if (notes)
		*notes = (struct notes) { .inode = inode_of(fd) };
}

void note_option(int fd, int level, int name)
{
	struct notes *notes = notes_of(fd);

	if (notes)
		notes->options_set |= option_bit(level, name);
}

/* With no @event, @epoll has stopped watching. */
void note_watch(int fd, int epoll, const struct epoll_event *event)
{
	struct notes *notes = notes_of(fd);
	size_t count = notes ? notes->nr_watches : 0, i = 0;

	if (!notes || count > MAX_WATCHES)
		return;
	while (i < count && notes->watches[i].epoll != epoll)
		i++;

	if (event && i < MAX_WATCHES)
		notes->watches[i] = (struct watch) { epoll, *event };
	if (event && i == count)
		notes->nr_watches = count + 1;
	if (!event && i < count) {
		notes->watches[i] = notes->watches[count - 1];
		notes->nr_watches = count - 1;
	}
}

void note_duplicate(int fd, int copy)
{
	struct notes *original = notes_of(fd), *notes = notes_of(copy);

	if (!original || !notes || fd == copy)
		return;
	original->was_duplicated = true;
	*notes = *original;
	notes->nr_watches = 0;
}
