// SPDX-License-Identifier: MIT
/* The calls that are one ioctl each. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "private.h"

/* For the calls that any socket takes, and that do not keep it. */
int ibs_call_on_new_socket(unsigned long request, void *argument)
{
	int sock = socket(AF_IBS, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int ret;

	if (sock < 0)
		return -errno;
	ret = call(sock, request, argument);
	close(sock);
	return ret;
}

int ibs_domain_open(const char *const *devices, size_t count)
{
	char names[IBS_MAX_DOMAIN_DEVICES][IBS_DEVICE_NAME_MAX] = {};
	struct ibs_domain_create request = { .devices = (uintptr_t)names, .nr_devices = count };

	if (count > IBS_MAX_DOMAIN_DEVICES)
		return -E2BIG;
	for (size_t i = 0; i < count; i++)
		if (!memccpy(names[i], devices[i], '\0', sizeof(names[i])))
			return -ENODEV;
	return ibs_call_on_new_socket(IBS_IOC_DOMAIN_CREATE, &request);
}

int ibs_domain_use(int sock, int domain)
{
	struct ibs_domain_attach request = { .fd = domain };

	return call(sock, IBS_IOC_DOMAIN_ATTACH, &request);
}

int ibs_queue_open(unsigned int depth, unsigned int flags)
{
	struct ibs_queue_create request = { .depth = depth, .flags = flags };

	return ibs_call_on_new_socket(IBS_IOC_QUEUE_CREATE, &request);
}

int ibs_queue_use(int sock, int queue, uint64_t cookie)
{
	struct ibs_queue_attach request = { .cookie = cookie, .fd = queue };

	return call(sock, IBS_IOC_QUEUE_ATTACH, &request);
}

int ibs_queue_reap(int queue, struct ibs_record *records, size_t count, int timeout_ms)
{
	struct ibs_reap_args request = reap_args(records, count, timeout_ms);

	return call(queue, IBS_IOC_REAP, &request);
}

int ibs_flush(int sock, int timeout_ms)
{
	struct ibs_flush_args request = {
		.timeout_ms = timeout_ms > 0 ? timeout_ms : 0,
		.flags = timeout_ms ? 0 : IBS_FLUSH_DONTWAIT,
	};

	return call(sock, IBS_IOC_FLUSH, &request);
}

int ibs_cancel(int sock)
{
	return call(sock, IBS_IOC_CANCEL, NULL);
}

int ibs_cancel_one(int sock, uint64_t id)
{
	return call(sock, IBS_IOC_CANCEL_ONE, &(struct ibs_cancel_args) { .id = id });
}

int ibs_abort(int sock)
{
	return call(sock, IBS_IOC_ABORT, NULL);
}

int ibs_check(int sock, int timeout_ms)
{
	struct ibs_check_args request = {
		.timeout_ms = timeout_ms > 0 ? timeout_ms : 0,
		.flags = timeout_ms ? 0 : IBS_CHECK_DONTWAIT,
	};

	return call(sock, IBS_IOC_CHECK, &request);
}
