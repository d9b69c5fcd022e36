/* SPDX-License-Identifier: MIT */
/* What chunk_client asks of chunk_server, one request at a time. Big-endian. */
#ifndef CHUNK_H
#define CHUNK_H

#include <libibs.h>

#define CHUNK_SIZE	(64 * 1024)
#define CHUNKS		1024

enum chunk_command { CHUNK_GET = 1, CHUNK_PUT };

struct chunk_request {
	__be32 command;
	__be32 chunk;
	__be64 checksum;		/* of a put */
	struct ibs_remote buffer;	/* the client's */
};

struct chunk_reply {
	__be32 error;			/* an errno, or 0 */
	__be32 reserved;
	__be64 checksum;		/* of the chunk */
};

/* FNV-1a. */
static inline uint64_t chunk_checksum(const void *data)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < CHUNK_SIZE; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
	return hash;
}

#endif
