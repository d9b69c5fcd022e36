/* SPDX-License-Identifier: MIT */
/*
 * libibs: one-sided RDMA, rails and tagged messages on AF_IBS sockets, and the module's
 * devices, counters and settings. libibs(3) is the guide.
 *
 * A call returns 0 or a count, or a negative errno. Any call may be made from
 * any thread. Like a variable, one view or batch is for one thread at a time.
 */
#ifndef LIBIBS_H
#define LIBIBS_H

#include <linux/ibs.h>
#include <linux/ibs_netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For a timeout in milliseconds. 0 never waits. */
#define IBS_FOREVER	(-1)

/* Domains. Returns a descriptor; no @devices means all of them, now and later. */
int ibs_domain_open(const char *const *devices, size_t count);
int ibs_domain_use(int sock, int domain);

/*
 * Buffers. A buffer is a counted view of registered memory, which is
 * deregistered, freed or given back to its pool when its last view is released.
 * An @owner is a connected socket or a domain. All zero is an empty view.
 */
struct ibs_memory;

struct ibs_buffer {
	void *data;
	size_t length;
	struct ibs_memory *memory;	/* the library's */
};

int ibs_buffer_alloc(struct ibs_buffer *buffer, int owner, size_t length, unsigned int access);
int ibs_buffer_register(struct ibs_buffer *buffer, int owner, void *data, size_t length,
			unsigned int access, unsigned int flags);
/* The view's data must not be touched. The caller may close @fd. */
int ibs_buffer_register_dmabuf(struct ibs_buffer *buffer, int owner, int fd, uint64_t offset,
			       size_t length, unsigned int access, unsigned int flags);
/*
 * After the last, no peer has access, unless the memory is a pool's, which stays registered.
 * On an error, such as -EBUSY for a batch, the view stays.
 */
int ibs_buffer_release(struct ibs_buffer *buffer);

/* Each makes a new view in *@part, or gives -ERANGE. Take also advances @whole past it. */
int ibs_buffer_subrange(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t offset,
			size_t length);
int ibs_buffer_first(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t length);
int ibs_buffer_last(struct ibs_buffer *part, const struct ibs_buffer *whole, size_t length);
int ibs_buffer_take(struct ibs_buffer *part, struct ibs_buffer *whole, size_t length);
int ibs_buffer_advance(struct ibs_buffer *buffer, size_t length);

/* Remote buffers. The peer can reach all of the registered memory, not only the view. */
int ibs_buffer_export(struct ibs_remote *remote, const struct ibs_buffer *buffer, int sock);
/* For peers that connect through @device, before or after they have. */
int ibs_buffer_export_on(struct ibs_remote *remote, const struct ibs_buffer *buffer, int owner,
			 const char *device);
uint64_t ibs_remote_length(const struct ibs_remote *remote);
int ibs_remote_subrange(struct ibs_remote *part, const struct ibs_remote *whole, uint64_t offset,
			uint64_t length);

/* Pools: one registration, cut into @count buffers of @size bytes. */
struct ibs_pool;

int ibs_pool_create(struct ibs_pool **pool, int owner, size_t size, size_t count,
		    unsigned int access, unsigned int flags);
/* -ETIMEDOUT if none comes free. Keep the view until every batch on it has completed. */
int ibs_pool_get(struct ibs_pool *pool, struct ibs_buffer *buffer, int timeout_ms);
/* The memory goes when the last of its buffers is released. */
void ibs_pool_destroy(struct ibs_pool *pool);

/* One blocking read or write of all of @local, at the start of @remote. */
int ibs_read(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote);
int ibs_write(int sock, const struct ibs_buffer *local, const struct ibs_remote *remote);

/* Blocks, as three arrays of @count numbers. The offsets are from the start of a view. */
struct ibs_blocks {
	const uint64_t *local_offsets, *remote_offsets, *lengths;
	size_t count;
};

/* Batches. One can be run or submitted again and again, and changed as soon as that returns. */
struct ibs_batch;

int ibs_batch_create(struct ibs_batch **batch, uint32_t operation);
void ibs_batch_destroy(struct ibs_batch *batch);
/* Forgets the requests and all that was set. */
void ibs_batch_reset(struct ibs_batch *batch, uint32_t operation);
int ibs_batch_add(struct ibs_batch *batch, const struct ibs_remote *remote,
		  const struct ibs_buffer *pieces, size_t count);
/* Joins the blocks that follow each other. On an error it has added none. */
int ibs_batch_add_blocks(struct ibs_batch *batch, const struct ibs_buffer *local,
			 const struct ibs_remote *remote, const struct ibs_blocks *blocks);
/* @data is read when the batch is run or submitted. */
int ibs_batch_set_trailer(struct ibs_batch *batch, const void *data, size_t length);
void ibs_batch_set_notify(struct ibs_batch *batch, uint32_t immediate);
void ibs_batch_set_unordered(struct ibs_batch *batch);
void ibs_batch_set_repeatable(struct ibs_batch *batch);
/* IBS_FOREVER is none, and 0 is the shortest. */
void ibs_batch_set_deadline(struct ibs_batch *batch, int after_ms);
/* Blocks. @result may be NULL; its operation is 0 if the batch was refused. */
int ibs_batch_run(const struct ibs_batch *batch, int sock, struct ibs_record *result);
/* Returns at once. A record with @id will come on the socket's queue. */
int ibs_batch_submit(const struct ibs_batch *batch, int sock, uint64_t id);
/* For IBS_URING_SUBMIT. @size is that of *@submit, which holds until the batch is changed. */
void ibs_batch_describe(const struct ibs_batch *batch, struct ibs_submit *submit, size_t size);

/*
 * Completion queues. Open returns a descriptor, and reap the number of records. A release
 * that makes a record longer gives each call that takes one a new symbol version.
 */
int ibs_queue_open(unsigned int depth, unsigned int flags);
int ibs_queue_use(int sock, int queue, uint64_t cookie);
int ibs_queue_reap(int queue, struct ibs_record *records, size_t count, int timeout_ms);

/* These two never change. */
struct ibs_job {
	const struct ibs_batch *batch;
	uint64_t id;
	int sock;
};

struct ibs_jobs {
	const struct ibs_job *list;
	size_t count;
	size_t accepted;		/* out */
	int refusal;			/* out: why the next was not, or 0 */
};

/* Submits the @jobs in order until one is refused, and reaps. After a refusal it does not wait. */
int ibs_queue_run(int queue, struct ibs_jobs *jobs, struct ibs_record *records, size_t count,
		  int timeout_ms);

int ibs_flush(int sock, int timeout_ms);
int ibs_cancel(int sock);
/* -EALREADY if some of the batch is posted, and -ENOENT if it has completed. */
int ibs_cancel_one(int sock, uint64_t id);
int ibs_abort(int sock);
/* Waits for a sign of life from the peer's kernel. With a timeout of 0 it only asks. */
int ibs_check(int sock, int timeout_ms);

/*
 * Tagged messages. A name is "HOST:PORT" or "[IPV6]:PORT". An endpoint's own
 * may have port 0, or no host for every address.
 */
#define IBS_NAME_MAX		80		/* holds any numeric name */
#define IBS_MAX_MESSAGE		(1U << 30)	/* the most that max_message can be */

struct ibs_endpoint;

/* Grows at the end. Zero gives the default. */
struct ibs_endpoint_options {
	size_t size;			/* of this struct */
	const char *device;
	size_t max_message;		/* that it receives: 64 MiB */
	size_t max_unclaimed;		/* bytes kept while no receiver asks: 128 MiB */
	size_t max_queued;		/* bytes copied for one slow peer: 16 MiB */
	size_t max_peers;		/* that may connect to it: 4,096 */
};

/* Never changes. */
struct ibs_envelope {
	uint64_t tag;
	size_t length;
	char sender[IBS_NAME_MAX];	/* where it listens */
};

struct ibs_message {
	struct ibs_envelope envelope;
	void *data;
};

/* @options may be NULL. */
int ibs_endpoint_open(struct ibs_endpoint **endpoint, const char *name,
		      const struct ibs_endpoint_options *options);
/* From now on every call that sends or waits gives -ESHUTDOWN, those in progress too. */
void ibs_endpoint_shutdown(struct ibs_endpoint *endpoint);
/* Shuts down, waits for the calls in progress, and frees the endpoint. */
void ibs_endpoint_close(struct ibs_endpoint *endpoint);
/* Returns the port. */
int ibs_endpoint_name(const struct ibs_endpoint *endpoint, char name[IBS_NAME_MAX]);
/* For poll(): readable while a message is unclaimed. */
int ibs_endpoint_fd(struct ibs_endpoint *endpoint);

/*
 * Each waits until the kernel has the message. With a timeout of 0, or one that runs out
 * part way, it queues a copy instead. Closing discards copies, so flush first.
 */
int ibs_tagged_send(struct ibs_endpoint *endpoint, const char *peer, uint64_t tag,
		    const void *data, size_t length, int timeout_ms);
int ibs_tagged_sendv(struct ibs_endpoint *endpoint, const char *peer, uint64_t tag,
		     const struct iovec *pieces, size_t count, int timeout_ms);
/* Waits until no copy is queued. If one was lost, gives the error and @peer, which may be NULL. */
int ibs_tagged_flush(struct ibs_endpoint *endpoint, char peer[IBS_NAME_MAX], int timeout_ms);

/* -EMSGSIZE if the message was cut to @size. @envelope, which may be NULL, has its length. */
int ibs_tagged_recv(struct ibs_endpoint *endpoint, uint64_t tag, void *data, size_t size,
		    struct ibs_envelope *envelope, int timeout_ms);
int ibs_tagged_take(struct ibs_endpoint *endpoint, uint64_t tag, struct ibs_message **message,
		    int timeout_ms);
/* Describes the oldest unclaimed message of any tag, and leaves it. */
int ibs_tagged_peek(struct ibs_endpoint *endpoint, struct ibs_envelope *envelope, int timeout_ms);
/* A message may outlive its endpoint. */
void ibs_message_free(struct ibs_message *message);

/*
 * Rails: reads and writes over every pair of ports between two programs. One serves its memory,
 * and gives out tickets for it. The other opens rails to that server's name.
 */
#define IBS_MAX_RAILS		64
#define IBS_MAX_BLOCKS		(1U << 24)	/* in a transfer */

struct ibs_rail_server;
struct ibs_rails;

/* The same on every machine, so it can be sent as it is. It holds for every rail, now and later. */
struct ibs_ticket {
	uint8_t bytes[48];
};

/* Grows at the end. Zero gives the default. */
struct ibs_rail_options {
	size_t size;			/* of this struct */
	size_t max_rails;		/* that are up: 64, or at a server 16,384 */
	size_t max_transfers;		/* submitted and not yet reaped: 65,536 */
	size_t patience_ms;		/* with no rail, or no answer: 25,000 */
};

/* Never changes. */
struct ibs_transfer {
	const struct ibs_buffer *local;
	const struct ibs_ticket *remote;
	struct ibs_blocks blocks;
	uint32_t operation;		/* IBS_OP_READ or IBS_OP_WRITE */
	uint32_t deadline_ms;		/* 0 is none */
};

struct ibs_rail_entry {
	const char *device, *local_host, *peer_host;
	uint64_t bytes, failures;
	bool is_up;
};

/* @domain is a shared one, and @options may be NULL. */
int ibs_rail_server_open(struct ibs_rail_server **server, const char *name, int domain,
			 const struct ibs_rail_options *options);
/* After this, no peer has access through it. */
void ibs_rail_server_close(struct ibs_rail_server *server);
/* Returns the port. */
int ibs_rail_server_name(const struct ibs_rail_server *server, char name[IBS_NAME_MAX]);
/* The ticket holds until the server closes, or the memory is deregistered. */
int ibs_rail_server_export(struct ibs_rail_server *server, const struct ibs_buffer *buffer,
			   struct ibs_ticket *ticket);
/* Of a ticket from a peer, or -EBADMSG. */
int64_t ibs_ticket_length(const struct ibs_ticket *ticket);

/* Connects in the background, and again whenever it must. Transfers may follow at once. */
int ibs_rails_open(struct ibs_rails **rails, const char *name, int domain,
		   const struct ibs_rail_options *options);
/* Waits until a rail is up and the rest have been tried. Returns how many, or -EINPROGRESS. */
int ibs_rails_ready(struct ibs_rails *rails, int timeout_ms);
/* Ends every transfer. Their records can still be taken. */
void ibs_rails_shutdown(struct ibs_rails *rails);
/* Shuts down, waits for the calls in progress, and frees the rails. */
void ibs_rails_close(struct ibs_rails *rails);
int ibs_rails_list(struct ibs_rails *rails, int (*visit)(const struct ibs_rail_entry *, void *),
		   void *context);
/* Why a rail last failed or refused something, or "". */
const char *ibs_rails_reason(struct ibs_rails *rails, char text[IBS_REASON_TEXT_MAX]);

/* Each has copied @transfer and its lists when it returns. Run blocks. */
int ibs_rails_run(struct ibs_rails *rails, const struct ibs_transfer *transfer);
int ibs_rails_submit(struct ibs_rails *rails, const struct ibs_transfer *transfer, uint64_t id);
/* A record's vendor_error is the errno that ibs_rails_run() would have given. */
int ibs_rails_reap(struct ibs_rails *rails, struct ibs_record *records, size_t count,
		   int timeout_ms);
/* Takes the record of one transfer, or gives -ETIMEDOUT. */
int ibs_rails_wait(struct ibs_rails *rails, uint64_t id, struct ibs_record *record, int timeout_ms);
/* Posts no more of it. Its record comes once the devices have let go of the rest. */
int ibs_rails_cancel(struct ibs_rails *rails, uint64_t id);
/* For poll(): readable while there is a record to reap. */
int ibs_rails_fd(struct ibs_rails *rails);

/*
 * Lists. Each calls @visit for every entry of the caller's network namespace,
 * until that returns anything but 0, which is then the result. An entry lasts
 * until @visit returns. netlink/ibs.yaml describes its fields; an absent string
 * is "". A release that makes an entry or an event longer gives its call a new
 * symbol version. ibs_ip, ibs_subnet and ibs_port_range never change.
 */
struct ibs_ip {
	int family;			/* AF_INET, AF_INET6, or 0 for none */
	uint8_t bytes[16];
};

struct ibs_device_entry {
	const char *name, *firmware;
	uint64_t guid, max_region_size;
	uint32_t index, driver, ports, vectors;
	uint32_t max_queue_pairs, max_queue_depth, max_completions, max_segments;
	uint32_t max_read_depth, max_domains, max_regions;
	bool allowed, regions, on_demand;
};

struct ibs_address_entry {
	const struct ibs_address_entry *next;
	const char *ifname;
	struct ibs_ip ip;
	uint32_t prefix, ifindex;
};

struct ibs_gid_entry {
	const struct ibs_gid_entry *next;
	const char *ifname;
	struct ibs_ip value;		/* in the form of an IPv6 address */
	uint32_t index, type, ifindex;
};

struct ibs_port_entry {
	const char *device, *ifname;
	const struct ibs_address_entry *addresses;
	const struct ibs_gid_entry *gids;
	const uint32_t *pkeys;
	const char *const *zones;
	size_t nr_pkeys, nr_zones;
	uint32_t device_index, number, state, physical_state, transport, link_layer;
	uint32_t mtu, rate, max_message, ifindex;
	bool usable;
};

struct ibs_socket_entry {
	const char *device, *reason_text;
	uint64_t inode, buffer_memory, bytes_sent, bytes_received;
	uint64_t rdma_bytes_written, rdma_bytes_read, credit_stalls;
	struct ibs_ip local_ip, peer_ip;
	uint32_t id, uid, state, reason, local_port, peer_port, scope, device_port;
	uint32_t backlog, pending, send_queued, recv_queued, batches_queued;
	uint32_t send_credits, send_window, recv_credits, recv_window;
	uint64_t resumes;
	uint32_t suspended;
	struct ibs_ip lane_local_ip, lane_peer_ip;
	uint32_t upgrade;		/* enum ibs_upgrade_state, or 0 for an AF_IBS socket */
	uint64_t upgrades, tcp_bytes_sent, tcp_bytes_received;
};

struct ibs_counter_entry {
	uint64_t value;
	uint32_t counter;		/* IBS_A_COUNTERS_* */
	uint32_t reason;		/* for a counter by cause, one at a time */
};

struct ibs_subnet {
	struct ibs_ip ip;
	uint32_t prefix;
};

struct ibs_zone_entry {
	const char *name;
	const struct ibs_subnet *subnets;
	size_t nr_subnets;
};

struct ibs_port_range {
	uint32_t first, last;
};

/* Which TCP connections are upgraded: those that meet each part that is not empty. */
struct ibs_rule_entry {
	const struct ibs_port_range *ranges;
	const struct ibs_subnet *subnets;
	size_t nr_ranges, nr_subnets;
	const char *cgroup;
	int32_t after;			/* when setting, IBS_AUTO is the default */
};

int ibs_list_devices(int (*visit)(const struct ibs_device_entry *, void *), void *context);
/* No @device means all. */
int ibs_list_ports(const char *device, int (*visit)(const struct ibs_port_entry *, void *),
		   void *context);
int ibs_list_sockets(int (*visit)(const struct ibs_socket_entry *, void *), void *context);
int ibs_list_counters(int (*visit)(const struct ibs_counter_entry *, void *), void *context);
int ibs_list_zones(int (*visit)(const struct ibs_zone_entry *, void *), void *context);
int ibs_list_filter(int (*visit)(const char *device, void *), void *context);
/* There is one rule or none. */
int ibs_list_rules(int (*visit)(const struct ibs_rule_entry *, void *), void *context);

/*
 * Settings. Setting needs CAP_NET_ADMIN, and leaves the kernel's words for a
 * refusal in @why, which may be NULL. A count of 0 lifts the filter or deletes
 * the zone, and no @rule lifts the rule. A @limit is an IBS_A_LIMITS_* attribute.
 */
#define IBS_UNLIMITED	UINT64_MAX

int ibs_set_filter(const char *const *devices, size_t count, char why[IBS_REASON_TEXT_MAX]);
int ibs_set_zone(const char *name, const struct ibs_subnet *subnets, size_t count,
		 char why[IBS_REASON_TEXT_MAX]);
int ibs_set_limit(uint32_t limit, uint64_t value, char why[IBS_REASON_TEXT_MAX]);
int ibs_set_rule(const struct ibs_rule_entry *rule, char why[IBS_REASON_TEXT_MAX]);
int ibs_get_limit(uint32_t limit, uint64_t *value);

/* Events. Open a monitor first and list second, so that no change falls between. */
struct ibs_monitor;

struct ibs_event {
	uint32_t type;				/* IBS_CMD_*_NTF */
	const struct ibs_device_entry *device;	/* one of these two is NULL */
	const struct ibs_port_entry *port;
};

int ibs_monitor_open(struct ibs_monitor **monitor);
void ibs_monitor_close(struct ibs_monitor *monitor);
/* For poll(). */
int ibs_monitor_fd(const struct ibs_monitor *monitor);
/*
 * Gives the next event, which lasts until the next call. -ETIMEDOUT if none
 * comes, -ENOBUFS if some were lost, and -EAFNOSUPPORT if the module has gone.
 */
int ibs_monitor_next(struct ibs_monitor *monitor, const struct ibs_event **event, int timeout_ms);

/* Names. An unknown value gets "unknown" or EIO. */
const char *ibs_status_name(uint32_t status);
int ibs_status_errno(uint32_t status);
const char *ibs_state_name(uint32_t state);
const char *ibs_reason_name(uint32_t reason);
const char *ibs_operation_name(uint32_t operation);
/* What an errno from this library means here, in a few words. Takes either sign. */
const char *ibs_strerror(int error);
/* Why a socket last failed, or why it or a domain last refused a registration, or "". */
const char *ibs_reason_text(int sock, char text[IBS_REASON_TEXT_MAX]);

#ifdef __cplusplus
}
#endif

#endif
