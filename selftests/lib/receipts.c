// SPDX-License-Identifier: GPL-2.0
#include "receipts.h"

#include <linux/errqueue.h>

#define BUFFERS		12
#define BUFFER_SIZE	(160 * KIB)

/* Linux 6.1 refuses SO_ZEROCOPY before the module can see it. */
void allow_zero_copy(int fd)
{
	if (is_native() && !strcmp(getenv("IBS_KERNEL"), "6.1"))
		set_option(fd, SOL_IBS, IBS_ZEROCOPY, 1);
	else
		set_option(fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ZEROCOPY), 1);
}

struct receipt next_receipt(int fd)
{
	union { struct cmsghdr header; char room[128]; } control;
	struct msghdr msg = { .msg_control = &control, .msg_controllen = sizeof(control) };
	const struct sock_extended_err *error = (void *)CMSG_DATA(&control.header);
	bool is_ipv6 = local_name(fd).sa.sa_family == AF_INET6;

	AWAIT((await_events(fd, 0) & POLLERR) && !recvmsg(fd, &msg, MSG_ERRQUEUE));
	CHECK(msg.msg_flags & MSG_ERRQUEUE);
	CHECK_EQ(control.header.cmsg_level, is_ipv6 ? SOL_IPV6 : SOL_IP);
	CHECK_EQ(control.header.cmsg_type, is_ipv6 ? IPV6_RECVERR : IP_RECVERR);
	CHECK(error->ee_origin == SO_EE_ORIGIN_ZEROCOPY && !error->ee_errno);
	return (struct receipt) {
		error->ee_info, error->ee_data, error->ee_code & SO_EE_CODE_ZEROCOPY_COPIED
	};
}

struct lent {
	bool is_out;
	uint32_t call;
	char data[BUFFER_SIZE];
};

/* Only a move between TCP and a lane may take receipts out of order. */
static void await_buffer(int fd, struct lent *buffers, const struct lent *wanted, uint32_t *taken)
{
	while (wanted->is_out) {
		struct receipt receipt = next_receipt(fd);

		CHECK(!is_native() || receipt.first == *taken);
		for (uint32_t call = receipt.first; call <= receipt.last; call++, ++*taken) {
			struct lent *buffer = &buffers[call % BUFFERS];

			CHECK(buffer->is_out && buffer->call == call);
			buffer->is_out = false;
			memset(buffer->data, 0xee, BUFFER_SIZE);
		}
	}
}

void lend_pattern(int fd, size_t len)
{
	struct lent *buffers = calloc(BUFFERS, sizeof(*buffers));
	uint64_t random = random_start(fd);
	uint32_t calls = 0, taken = 0;

	allow_zero_copy(fd);
	for (size_t sent = 0, size; sent < len; sent += size) {
		struct lent *buffer = &buffers[calls % BUFFERS];

		size = 1 + next_random(&random) % (next_random(&random) % 4 ? BUFFER_SIZE : 100);
		size = size < len - sent ? size : len - sent;
		await_buffer(fd, buffers, buffer, &taken);
		fill_pattern(buffer->data, size, sent);
		CHECK_EQ(send(fd, buffer->data, size, MSG_ZEROCOPY), size);
		buffer->is_out = true;
		buffer->call = calls++;
	}
	for (int i = 0; i < BUFFERS; i++)
		await_buffer(fd, buffers, &buffers[i], &taken);
	CHECK_EQ(taken, calls);
	free(buffers);
}

void lend_across(struct pair pair, size_t len)
{
	pid_t reader = fork_child();

	if (!reader) {
		recv_pattern(pair.server, len, 0);
		_exit(0);
	}
	lend_pattern(pair.client, len);
	reap(reader);
}
