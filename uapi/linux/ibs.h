/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * AF_IBS: stream sockets over RDMA.
 *
 *	fd = socket(AF_IBS, SOCK_STREAM, 0);
 *
 * Addresses are sockaddr_in and sockaddr_in6. The protocol is AF_INET,
 * AF_INET6, or 0 (also IPPROTO_TCP) to let the first address decide.
 */
#ifndef _UAPI_LINUX_IBS_H
#define _UAPI_LINUX_IBS_H

#include <linux/types.h>

#define AF_IBS			27
#define PF_IBS			AF_IBS

#define SOL_IBS			437

#define IBS_INFO		1	/* get: struct ibs_info */
#define IBS_REASON		2	/* get: the last failure, as a C string */
#define IBS_REUSEPORT		3	/* int: SO_REUSEPORT, on every kernel */

/*
 * Transport settings, each an int. Set them before connect() or on a listener.
 * A connected socket reads back the value in use.
 */
#define IBS_BUFFER_SIZE		32	/* bytes in each receive buffer */
#define IBS_BUFFER_COUNT	33	/* receive buffers kept posted */
#define IBS_CREDIT_BATCH	34	/* credits owed before they are sent alone */
#define IBS_SIGNAL_BATCH	35	/* work requests per completion, at most */
#define IBS_SEND_DEPTH		36	/* work requests in flight */
#define IBS_POST_BATCH		37	/* work requests per post */
#define IBS_MAX_SEGMENTS	38	/* segments per work request */
#define IBS_READ_DEPTH		39	/* RDMA reads in flight */
#define IBS_RETRY_COUNT		40	/* retransmissions before giving up */
#define IBS_ACK_TIMEOUT		41	/* 4.096 us * 2^value; 0 is never */
#define IBS_TRAFFIC_CLASS	42	/* overrides IP_TOS */

/* The value of a setting that is left to fit itself to the device. */
#define IBS_AUTO		(-1)

/* Room for any IBS_REASON text, with its terminator. */
#define IBS_REASON_MAX		128
#define IBS_DEVICE_NAME_MAX	64

enum ibs_state {
	IBS_STATE_IDLE		= 0,
	IBS_STATE_LISTENING	= 1,
	IBS_STATE_CONNECTING	= 2,
	IBS_STATE_ACCEPTING	= 3,
	IBS_STATE_ESTABLISHED	= 4,
	IBS_STATE_CLOSING	= 5,	/* no descriptor; delivering what is left */
	IBS_STATE_ENDED		= 6,	/* over; received data can still be read */
};

/* Later releases add values. */
enum ibs_reason {
	IBS_REASON_NONE			= 0,
	IBS_REASON_BAD_SETTING		= 1,
	IBS_REASON_NO_ROUTE		= 2,
	IBS_REASON_NO_DEVICE		= 3,
	IBS_REASON_UNRESOLVED		= 4,
	IBS_REASON_NO_RESOURCES		= 5,
	IBS_REASON_CONNECT_TIMEOUT	= 6,
	IBS_REASON_REFUSED		= 7,
	IBS_REASON_BUSY			= 8,
	IBS_REASON_VERSION		= 9,
	IBS_REASON_POLICY		= 10,
	IBS_REASON_BAD_HANDSHAKE	= 11,
	IBS_REASON_BAD_MESSAGE		= 12,
	IBS_REASON_BAD_CREDIT		= 13,
	IBS_REASON_PEER_RESET		= 14,
	IBS_REASON_PEER_CLOSED		= 15,
	IBS_REASON_PEER_LOST		= 16,
	IBS_REASON_KEEPALIVE		= 17,
	IBS_REASON_USER_TIMEOUT		= 18,
	IBS_REASON_CLOSE_TIMEOUT	= 19,
	IBS_REASON_ABORTED		= 20,
	IBS_REASON_DEVICE_REMOVED	= 21,
	IBS_REASON_QP_ERROR		= 22,
	IBS_REASON_NO_ADDRESS		= 23,
};

/* What the module supports, in ibs_info.features. */
#define IBS_FEATURE_STREAM	(1U << 0)

/*
 * Grows at the end. getsockopt() fills as much as both sides know and returns
 * that length. Fields after @reason are zero while there is no connection.
 */
struct ibs_info {
	__u32	features;		/* IBS_FEATURE_* */
	__u32	state;			/* enum ibs_state */
	__u32	reason;			/* enum ibs_reason */
	__u32	wire_version;
	char	device[IBS_DEVICE_NAME_MAX];
	__u32	device_port;
	__u32	inline_size;		/* longest message sent inline */
	__u32	send_credits;		/* messages that may be sent now */
	__u32	send_window;		/* bytes that may be sent now */
	__u32	recv_credits;		/* the same two, as granted to the peer */
	__u32	recv_window;
	__u32	send_queued;		/* bytes written and not yet posted */
	__u32	recv_queued;		/* bytes received and not yet read */
	__aligned_u64	buffer_memory;	/* bytes in the module's buffers */
	__aligned_u64	bytes_sent;
	__aligned_u64	bytes_received;
	__aligned_u64	data_messages_sent;
	__aligned_u64	data_messages_received;
	__aligned_u64	control_messages_sent;
	__aligned_u64	control_messages_received;
	__aligned_u64	work_requests;	/* on the send queue */
	__aligned_u64	posts;		/* doorbells on the send queue */
	__aligned_u64	completion_events;
	__aligned_u64	credit_stalls;	/* times that data began to wait for credit */
};

#endif /* _UAPI_LINUX_IBS_H */
