/* SPDX-License-Identifier: MIT */
/* What can be known of a program before it runs. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <limits.h>
#include <link.h>

#define elf_header_t	ElfW(Ehdr)
#define elf_segment_t	ElfW(Phdr)

/* The linker's name for this program's own header. */
extern const elf_header_t __ehdr_start;

int find_program(char path[PATH_MAX], const char *name);
const char *why_no_preload(char path[PATH_MAX]);

#endif
