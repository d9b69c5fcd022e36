// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "program.h"

/* As many as the kernel follows. */
#define MAX_INTERPRETERS	5

static int check_executable(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return errno;
	return S_ISREG(status.st_mode) && !eaccess(path, X_OK) ? 0 : EACCES;
}

/* Searches as execvp() does. Returns 0 or an errno. */
int find_program(char path[PATH_MAX], const char *name)
{
	const char *directory = getenv("PATH") ?: "/bin:/usr/bin";
	int error = ENOENT;

	if (strchr(name, '/'))
		return memccpy(path, name, '\0', PATH_MAX) ? check_executable(path) : ENAMETOOLONG;

	while (*name) {
		int len = strcspn(directory, ":"), found;

		snprintf(path, PATH_MAX, "%.*s/%s", len ?: 1, len ? directory : ".", name);
		found = check_executable(path);
		if (!found)
			return 0;
		if (found == EACCES)
			error = found;
		if (!directory[len])
			break;
		directory += len + 1;
	}
	return error;
}

static bool read_at(int fd, void *data, size_t len, off_t offset)
{
	return pread(fd, data, len, offset) == (ssize_t)len;
}

static bool has_go_note(int fd, const elf_segment_t *segment)
{
	struct {
		ElfW(Nhdr) header;
		char name[4];
	} note;

	for (size_t at = 0; at < segment->p_filesz;) {
		if (!read_at(fd, &note, sizeof(note), segment->p_offset + at))
			break;
		if (note.header.n_namesz <= 4 && !memcmp(note.name, "Go", 3))
			return true;
		at += sizeof(note.header) + (note.header.n_namesz + 3ULL) / 4 * 4 +
		      (note.header.n_descsz + 3ULL) / 4 * 4;
	}
	return false;
}

static const char *examine_elf(int fd, const elf_header_t *header)
{
	bool has_loader = false, is_go = false;
	elf_segment_t segment;

	if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
	    header->e_machine != __ehdr_start.e_machine)
		return "is built for another architecture";

	for (size_t i = 0; i < header->e_phnum; i++) {
		if (!read_at(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment)))
			break;
		has_loader |= segment.p_type == PT_INTERP;
		is_go |= segment.p_type == PT_NOTE && has_go_note(fd, &segment);
	}
	if (!has_loader)
		return "is statically linked";
	return is_go ? "is written in Go, which makes its sockets without the C library" : NULL;
}

static bool gains_privilege(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	       ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
	       (getuid() && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* Says why the preload library would have no effect, of @path as it is left, or returns NULL. */
const char *why_no_preload(char path[PATH_MAX])
{
	for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
		union {
			elf_header_t elf;
			char text[256];
		} start = {};
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		const char *why = NULL, *interpreter = start.text + 2;

		if (fd < 0 && errno != EACCES)
			return NULL;
		if (fd < 0 || read(fd, &start, sizeof(start) - 1) < 0)
			why = "cannot be read, and may be statically linked";
		else if (!memcmp(start.text, ELFMAG, SELFMAG))
			why = examine_elf(fd, &start.elf);
		close(fd);

		if (memcmp(start.text, "#!", 2))
			return gains_privilege(path) ? "gains privileges, and so takes no preload" : why;
		interpreter += strspn(interpreter, " \t");
		snprintf(path, PATH_MAX, "%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
	}
	return NULL;
}
