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

#include <linux/ioctl.h>
#include <linux/types.h>

#define AF_IBS			27
#define PF_IBS			AF_IBS

#define SOL_IBS			437

#define IBS_INFO		1	/* get: struct ibs_info */
#define IBS_REASON		2	/* get: the last failure, as a C string */
#define IBS_REUSEPORT		3	/* int: SO_REUSEPORT, on every kernel */
/* Names, where empty is any. Set them before connect() or on a listener. */
#define IBS_DEVICE		4	/* use only this RDMA device */
#define IBS_ZONE		5	/* use only ports in this zone */
#define IBS_RESUME		6	/* int: 0 fails the connection when its lane fails */
#define IBS_ZEROCOPY		9	/* int: SO_ZEROCOPY, on Linux 6.1 too */

/* On a TCP socket that has the upper layer. IBS_REASON says there why it is on TCP. */
#define IBS_ULP_NAME		"ibs"	/* for TCP_ULP */
#define IBS_UPGRADE_INFO	7	/* get: struct ibs_upgrade_info */
#define IBS_UPGRADE_AFTER	8	/* int: bytes before it asks for a lane */
#define IBS_UPGRADE_NEVER	(-1)	/* the value that keeps it on TCP for good */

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
#define IBS_REASON_TEXT_MAX	128
#define IBS_DEVICE_NAME_MAX	64

/*
 * X(name, value). CLOSING has no descriptor, and delivers what is left. ENDED
 * is over, but received data can still be read.
 */
#define IBS_STATE_LIST(X) \
	X(IDLE,			0) \
	X(LISTENING,		1) \
	X(CONNECTING,		2) \
	X(ACCEPTING,		3) \
	X(ESTABLISHED,		4) \
	X(CLOSING,		5) \
	X(ENDED,		6)

#define IBS_STATE_ENUM(name, value)	IBS_STATE_##name = (value),
enum ibs_state { IBS_STATE_LIST(IBS_STATE_ENUM) };

/* X(name, value). Later releases add values. */
#define IBS_REASON_LIST(X) \
	X(NONE,			0) \
	X(BAD_SETTING,		1) \
	X(NO_ROUTE,		2) \
	X(NO_DEVICE,		3) \
	X(UNRESOLVED,		4) \
	X(NO_RESOURCES,		5) \
	X(CONNECT_TIMEOUT,	6) \
	X(REFUSED,		7) \
	X(BUSY,			8) \
	X(VERSION,		9) \
	X(POLICY,		10) \
	X(BAD_HANDSHAKE,	11) \
	X(BAD_MESSAGE,		12) \
	X(BAD_CREDIT,		13) \
	X(PEER_RESET,		14) \
	X(PEER_CLOSED,		15) \
	X(PEER_LOST,		16) \
	X(KEEPALIVE,		17) \
	X(USER_TIMEOUT,		18) \
	X(CLOSE_TIMEOUT,	19) \
	X(ABORTED,		20) \
	X(DEVICE_REMOVED,	21) \
	X(QP_ERROR,		22) \
	X(NO_ADDRESS,		23) \
	X(BATCH_FAILED,		24) \
	X(BATCH_DEADLINE,	25) \
	X(PORT_DOWN,		26) \
	X(FILTERED,		27) \
	X(NO_MATCH,		28) \
	X(USER_LIMIT,		29) \
	X(MEMORY_LIMIT,		30) \
	X(MEMORY_PRESSURE,	31) \
	X(ACCESS_REFUSED,	32) \
	X(BAD_REGION,		33) \
	X(PACKET_LOSS,		34) \
	X(TOO_SHORT,		35) \
	X(NOT_ASKED,		36) \
	X(IDLE,			37) \
	X(PEER_LEFT,		38) \
	X(LOOPBACK,		39) \
	X(TUNNEL,		40) \
	X(PROTECTED,		41) \
	X(NEEDS_TCP,		42)

#define IBS_REASON_ENUM(name, value)	IBS_REASON_##name = (value),
enum ibs_reason { IBS_REASON_LIST(IBS_REASON_ENUM) };

/* What the module supports, in ibs_info.features. */
#define IBS_FEATURE_STREAM	(1U << 0)
#define IBS_FEATURE_RDMA	(1U << 1)	/* the ioctls below */
#define IBS_FEATURE_RESUME	(1U << 2)	/* IBS_RESUME and IBS_BATCH_REPEATABLE */
#define IBS_FEATURE_RUN		(1U << 3)	/* IBS_IOC_RUN */
#define IBS_FEATURE_URING	(1U << 4)	/* IBS_URING_SUBMIT */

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
	__aligned_u64	rdma_bytes_written;	/* by batches that succeeded */
	__aligned_u64	rdma_bytes_read;
	__u32	id;			/* the connection's, in netlink and tracepoints */
	__u32	batches_queued;		/* accepted and not yet complete */
	__aligned_u64	bytes_copied;	/* by the module, for both directions of the stream */
	__u32	suspended;		/* enum ibs_reason: why it has no lane now, or 0 */
	__u32	resumes;		/* times that it has gone on over a new lane */
};

/* What a TCP socket with the upper layer runs on. */
enum ibs_upgrade_state {
	IBS_UPGRADE_TCP		= 1,	/* it may yet move */
	IBS_UPGRADE_RDMA	= 2,
	IBS_UPGRADE_TCP_FOR_GOOD = 3,
};

/* Grows at the end, as ibs_info does. Bytes that were sent again on TCP count for both. */
struct ibs_upgrade_info {
	__u32	state;			/* enum ibs_upgrade_state */
	__u32	reason;			/* enum ibs_reason: why it is on TCP, or 0 */
	__aligned_u64	upgrades;	/* times that it has moved to RDMA */
	__aligned_u64	rdma_bytes_sent;
	__aligned_u64	rdma_bytes_received;
	__aligned_u64	tcp_bytes_sent;
	__aligned_u64	tcp_bytes_received;
};

/*
 * One-sided RDMA. ibs(7) has the rules and every errno.
 *
 * Fields named "reserved" and unknown flags must be zero. A struct grows at
 * its end: the size in the ioctl number says how much of it the caller knows.
 * ibs_remote, ibs_piece and ibs_request never change.
 */

#define IBS_MAX_DOMAIN_DEVICES	32
#define IBS_MAX_REGIONS		(1U << 20)	/* in a domain */
#define IBS_MAX_REGION_SIZE	(1ULL << 40)
#define IBS_MAX_REQUESTS	(1U << 16)	/* in a batch */
#define IBS_MAX_PIECES		(1U << 18)	/* in a batch */
#define IBS_MAX_TRAILER		(1U << 16)
#define IBS_DEFAULT_QUEUE_DEPTH	1024U
#define IBS_MAX_QUEUE_DEPTH	(1U << 20)
/* Notifications that a peer may have sent and the program not yet reaped. */
#define IBS_NOTIFY_CREDITS	64U

struct ibs_domain_create {
	__aligned_u64	devices;	/* char [nr_devices][IBS_DEVICE_NAME_MAX] */
	__u32		nr_devices;	/* 0: all of the socket's namespace, now and later */
	__u32		flags;
};

struct ibs_domain_attach {
	__s32		fd;
	__u32		flags;
};

/* A region's rights. */
#define IBS_ACCESS_SOURCE	(1U << 0)	/* our writes may take from it */
#define IBS_ACCESS_DESTINATION	(1U << 1)	/* our reads may land in it */
#define IBS_ACCESS_PEER_READ	(1U << 2)
#define IBS_ACCESS_PEER_WRITE	(1U << 3)

#define IBS_REGION_ON_DEMAND	(1U << 0)	/* page it in when used; do not pin it */
#define IBS_REGION_RELAXED	(1U << 1)	/* a hint: PCIe relaxed ordering */
#define IBS_REGION_DMABUF	(1U << 2)	/* @address is an offset in the dma-buf @fd */

struct ibs_region_register {
	__aligned_u64	address;
	__aligned_u64	length;
	__u32		access;		/* IBS_ACCESS_* */
	__u32		flags;		/* IBS_REGION_* */
	__aligned_u64	region;		/* out: never 0 */
	__aligned_u64	secret;		/* out: for IBS_IOC_REVOKE */
	__s32		fd;		/* with IBS_REGION_DMABUF; else 0 */
	__u32		reserved;
};

struct ibs_region_deregister {
	__aligned_u64	region;
};

struct ibs_region_revoke {
	__aligned_u64	region;
	__aligned_u64	secret;
};

struct ibs_reason_args {
	char		text[IBS_REASON_TEXT_MAX];	/* out */
};

/* Memory at the peer. The same on every machine, so it can be sent as it is. */
struct ibs_remote {
	__aligned_be64	address;
	__aligned_be64	length;
	__be32		key;
	__be32		reserved;
};

struct ibs_region_export {
	__aligned_u64	region;
	/* Empty for a socket's own device, or for a domain's only one. */
	char		device[IBS_DEVICE_NAME_MAX];
	struct ibs_remote remote;	/* out */
};

enum ibs_operation {
	IBS_OP_WRITE	= 1,
	IBS_OP_READ	= 2,
	IBS_OP_NOTIFY	= 3,	/* in a record only: the peer's write has landed */
};

/* X(name, value, errno). Those below 64 are the verbs statuses, by the same numbers. */
#define IBS_STATUS_LIST(X) \
	X(SUCCESS,			0,	0) \
	X(LOCAL_LENGTH,			1,	EMSGSIZE) \
	X(LOCAL_QP_OPERATION,		2,	EIO) \
	X(LOCAL_EEC_OPERATION,		3,	EIO) \
	X(LOCAL_PROTECTION,		4,	EIO) \
	X(FLUSHED,			5,	ECONNRESET) \
	X(WINDOW_BIND,			6,	EIO) \
	X(BAD_RESPONSE,			7,	EPROTO) \
	X(LOCAL_ACCESS,			8,	EIO) \
	X(REMOTE_INVALID_REQUEST,	9,	EREMOTEIO) \
	X(REMOTE_ACCESS,		10,	EKEYREJECTED) \
	X(REMOTE_OPERATION,		11,	EREMOTEIO) \
	X(RETRIES_EXCEEDED,		12,	ETIMEDOUT) \
	X(RNR_RETRIES_EXCEEDED,		13,	EPROTO) \
	X(LOCAL_RDD_VIOLATION,		14,	EIO) \
	X(REMOTE_INVALID_RD_REQUEST,	15,	EREMOTEIO) \
	X(REMOTE_ABORT,			16,	EREMOTEIO) \
	X(INVALID_EEC_NUMBER,		17,	EIO) \
	X(INVALID_EEC_STATE,		18,	EIO) \
	X(FATAL,			19,	EIO) \
	X(RESPONSE_TIMEOUT,		20,	ETIMEDOUT) \
	X(GENERAL,			21,	EIO) \
	X(CANCELLED,			64,	ECANCELED) \
	X(DEADLINE,			65,	ETIME) \
	X(RESET,			66,	ECONNRESET)

#define IBS_STATUS_ENUM(name, value, error)	IBS_STATUS_##name = (value),
enum ibs_status { IBS_STATUS_LIST(IBS_STATUS_ENUM) };

struct ibs_record {
	__aligned_u64	id;		/* the batch's; 0 for a notification */
	__aligned_u64	cookie;		/* the socket's */
	__aligned_u64	bytes;		/* 0 on failure, when any part may have been done */
	__aligned_u64	timestamp;	/* CLOCK_MONOTONIC ns, with IBS_QUEUE_TIMESTAMPS */
	__u32		operation;	/* enum ibs_operation */
	__u32		status;		/* enum ibs_status */
	__u32		vendor_error;
	__u32		immediate;	/* of a write that notifies, at both ends */
};

/* Local memory. */
struct ibs_piece {
	__aligned_u64	region;
	__aligned_u64	offset;
	__aligned_u64	length;
};

/* Moves the next @nr_pieces pieces of the batch to or from the start of @remote. */
struct ibs_request {
	struct ibs_remote remote;
	__u32		nr_pieces;
	__u32		reserved;
};

#define IBS_BATCH_ASYNC		(1U << 0)	/* return at once; complete on the queue */
#define IBS_BATCH_UNORDERED	(1U << 1)	/* stream bytes need not wait for it */
#define IBS_BATCH_NOTIFY	(1U << 2)	/* then put a record on the peer's queue */
#define IBS_BATCH_REPEATABLE	(1U << 3)	/* a write that may land more than once */

struct ibs_submit {
	__aligned_u64	id;		/* the caller's own */
	__u32		operation;	/* IBS_OP_WRITE or IBS_OP_READ */
	__u32		flags;		/* IBS_BATCH_* */
	__aligned_u64	requests;	/* struct ibs_request [nr_requests] */
	__aligned_u64	pieces;		/* struct ibs_piece [nr_pieces] */
	__u32		nr_requests;
	__u32		nr_pieces;
	__aligned_u64	trailer;	/* stream bytes to send when the batch is done */
	__u32		trailer_length;
	__u32		immediate;	/* with IBS_BATCH_NOTIFY */
	__u32		timeout_ms;	/* 0: none. Once posted, running out is a reset */
	__u32		result_size;	/* sizeof(struct ibs_record), or 0 for no result */
	/* Where a blocking batch's record goes. It is all zero if the batch was refused. */
	__aligned_u64	result;
};

#define IBS_QUEUE_TIMESTAMPS	(1U << 0)

struct ibs_queue_create {
	__u32		depth;		/* batches not yet reaped; 0 for the default */
	__u32		flags;		/* IBS_QUEUE_* */
};

struct ibs_queue_attach {
	__aligned_u64	cookie;
	__s32		fd;
	__u32		flags;
};

#define IBS_REAP_DONTWAIT	(1U << 0)

struct ibs_reap_args {
	__aligned_u64	records;
	__u32		nr_records;
	__u32		record_size;	/* sizeof(struct ibs_record) */
	__u32		timeout_ms;	/* 0: as long as it takes */
	__u32		flags;		/* IBS_REAP_* */
};

/* Grows at the end, as its last member does. IBS_BATCH_ASYNC is implied. */
struct ibs_submission {
	__s32		fd;		/* a socket that uses the queue */
	__u32		reserved;
	struct ibs_submit submit;
};

/* Submits in order until one is refused, and then reaps. */
struct ibs_run_args {
	__aligned_u64	submissions;
	__u32		nr_submissions;
	__u32		submission_size;	/* sizeof(struct ibs_submission) */
	__u32		nr_accepted;	/* out */
	__s32		refusal;	/* out: the negative errno of the next one, or 0 */
	struct ibs_reap_args reap;
};

/* In the command area of an IORING_OP_URING_CMD on a queue. Never changes. */
struct ibs_uring_submit {
	__aligned_u64	submit;		/* struct ibs_submit */
	__u32		submit_size;
	__s32		fd;		/* any connected socket */
};

#define IBS_FLUSH_DONTWAIT	(1U << 0)

struct ibs_flush_args {
	__u32		timeout_ms;	/* 0: as long as it takes */
	__u32		flags;		/* IBS_FLUSH_* */
};

struct ibs_cancel_args {
	__aligned_u64	id;		/* of the batch */
	__u32		flags;
	__u32		reserved;
};

#define IBS_CHECK_DONTWAIT	(1U << 0)	/* only probe; poll() shows a failure */

struct ibs_check_args {
	__u32		timeout_ms;	/* 0: until the peer answers or the connection fails */
	__u32		flags;		/* IBS_CHECK_* */
};

#define IBS_IOC_TYPE		0xBD

/* On a socket. The two that create return a descriptor, which is close-on-exec. */
#define IBS_IOC_DOMAIN_CREATE	_IOW(IBS_IOC_TYPE, 0x01, struct ibs_domain_create)
#define IBS_IOC_DOMAIN_ATTACH	_IOW(IBS_IOC_TYPE, 0x02, struct ibs_domain_attach)
#define IBS_IOC_QUEUE_CREATE	_IOW(IBS_IOC_TYPE, 0x03, struct ibs_queue_create)
#define IBS_IOC_QUEUE_ATTACH	_IOW(IBS_IOC_TYPE, 0x04, struct ibs_queue_attach)
#define IBS_IOC_SUBMIT		_IOWR(IBS_IOC_TYPE, 0x05, struct ibs_submit)
#define IBS_IOC_FLUSH		_IOW(IBS_IOC_TYPE, 0x06, struct ibs_flush_args)
#define IBS_IOC_CANCEL		_IO(IBS_IOC_TYPE, 0x07)	/* returns how many batches */
#define IBS_IOC_ABORT		_IO(IBS_IOC_TYPE, 0x08)
#define IBS_IOC_CHECK		_IOW(IBS_IOC_TYPE, 0x09, struct ibs_check_args)
#define IBS_IOC_CANCEL_ONE	_IOW(IBS_IOC_TYPE, 0x0A, struct ibs_cancel_args)

/* On a domain, or on a socket for the domain that it uses. */
#define IBS_IOC_REGISTER	_IOWR(IBS_IOC_TYPE, 0x20, struct ibs_region_register)
#define IBS_IOC_DEREGISTER	_IOW(IBS_IOC_TYPE, 0x21, struct ibs_region_deregister)
#define IBS_IOC_EXPORT		_IOWR(IBS_IOC_TYPE, 0x22, struct ibs_region_export)

/* On any socket: deregisters a region of any domain, whose descriptors may all be closed. */
#define IBS_IOC_REVOKE		_IOW(IBS_IOC_TYPE, 0x23, struct ibs_region_revoke)

/* On a domain: why it last refused a registration. */
#define IBS_IOC_REASON		_IOR(IBS_IOC_TYPE, 0x24, struct ibs_reason_args)

/* On a queue. Each returns how many records. */
#define IBS_IOC_REAP		_IOW(IBS_IOC_TYPE, 0x40, struct ibs_reap_args)
#define IBS_IOC_RUN		_IOWR(IBS_IOC_TYPE, 0x41, struct ibs_run_args)

/* A cmd_op of io_uring. The CQE has 0, or the negative errno of a refusal or of a status. */
#define IBS_URING_SUBMIT	_IOW(IBS_IOC_TYPE, 0x42, struct ibs_uring_submit)

#endif /* _UAPI_LINUX_IBS_H */
