// SPDX-License-Identifier: MIT
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "deadline.h"
#include "netlink.h"

struct ibs_monitor {
	struct ibs_nl nl;
	bool module_gone;
	struct ibs_event event;
	struct ibs_device_entry device;
	struct ibs_nl_port port;
};

static int join(struct ibs_nl *nl, uint32_t group)
{
	return mnl_socket_setsockopt(nl->socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)) ?
	       -errno : 0;
}

/* The controller's group, which has its family's number, says when the module goes. */
int ibs_monitor_open(struct ibs_monitor **monitor)
{
	struct ibs_monitor *new = calloc(1, sizeof(*new));
	int err = new ? ibs_nl_open(&new->nl, IBS_FAMILY_NAME) : -ENOMEM;

	if (err) {
		free(new);
		return err;
	}

	err = join(&new->nl, GENL_ID_CTRL) ?: join(&new->nl, new->nl.group);
	if (err)
		ibs_monitor_close(new);
	else
		*monitor = new;
	return err;
}

void ibs_monitor_close(struct ibs_monitor *monitor)
{
	if (!monitor)
		return;
	ibs_nl_free_port(&monitor->port);
	ibs_nl_close(&monitor->nl);
	free(monitor);
}

int ibs_monitor_fd(const struct ibs_monitor *monitor)
{
	return mnl_socket_get_fd(monitor->nl.socket);
}

static bool is_our_family(const struct nlmsghdr *message)
{
	static const struct ibs_nl_field fields[] = {
		[CTRL_ATTR_FAMILY_NAME] = { FIELD_STRING, 0 },
	};
	const char *name;

	return !decode_message(&name, fields, message) && !strcmp(name, IBS_FAMILY_NAME);
}

/* Each event is a datagram. -EAGAIN if there is none, or it is none that we know. */
static int read_event(struct ibs_monitor *monitor)
{
	int len = ibs_nl_receive(&monitor->nl, MSG_DONTWAIT);
	const struct nlmsghdr *message = monitor->nl.buffer;
	struct ibs_event *event = &monitor->event;

	if (len < 0)
		return len;
	if (!mnl_nlmsg_ok(message, len) || mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN)
		return -EBADMSG;

	*event = (struct ibs_event) {
		.type = ((const struct genlmsghdr *)mnl_nlmsg_get_payload(message))->cmd,
	};
	if (message->nlmsg_type != monitor->nl.family) {
		monitor->module_gone = event->type == CTRL_CMD_DELFAMILY && is_our_family(message);
		return monitor->module_gone ? -EAFNOSUPPORT : -EAGAIN;
	}

	switch (event->type) {
	case IBS_CMD_DEVICE_ADD_NTF ... IBS_CMD_DEVICE_CHANGE_NTF:
		event->device = &monitor->device;
		return ibs_nl_decode_device(&monitor->device, message);
	case IBS_CMD_PORT_ADD_NTF ... IBS_CMD_PORT_CHANGE_NTF:
		event->port = &monitor->port.entry;
		ibs_nl_free_port(&monitor->port);
		return ibs_nl_decode_port(&monitor->port, message);
	default:
		return -EAGAIN;
	}
}

int ibs_monitor_next(struct ibs_monitor *monitor, const struct ibs_event **event, int timeout_ms)
{
	struct pollfd ready = { .fd = ibs_monitor_fd(monitor), .events = POLLIN };
	int64_t deadline = now_ms() + timeout_ms;
	int ret = monitor->module_gone ? -EAFNOSUPPORT : -EAGAIN;

	while (ret == -EAGAIN) {
		int64_t left = deadline - now_ms();

		ret = poll(&ready, 1, timeout_ms < 0 ? -1 : left > 0 ? left : 0);
		if (ret <= 0)
			return ret ? -errno : -ETIMEDOUT;
		ret = read_event(monitor);
	}
	if (!ret)
		*event = &monitor->event;
	return ret;
}
