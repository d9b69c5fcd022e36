/* SPDX-License-Identifier: MIT */
/* What endpoints put on a stream. docs/protocol.md describes it. */
#ifndef LIBIBS_TAGGED_FRAME_H
#define LIBIBS_TAGGED_FRAME_H

#include <endian.h>
#include <linux/types.h>

#define GREETING_MAGIC		0x49425447	/* "IBTG" */
#define FRAME_MAGIC		0x544d		/* "TM" */
#define FRAME_VERSION		1

struct greeting {
	__be32 magic;
	__u8 version;
	__u8 oldest_version;
	__be16 port;
	__be32 max_message;
	__be32 reserved;
	__be64 id;
};

struct frame {
	__be16 magic;
	__u8 version;
	__u8 flags;
	__be32 length;
	__be64 tag;
};

#endif
