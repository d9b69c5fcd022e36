// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "netlink.h"

static const struct ibs_nl_field device_fields[] = {
	[IBS_A_DEVICE_NAME] = FIELD(device, STRING, name),
	[IBS_A_DEVICE_FIRMWARE] = FIELD(device, STRING, firmware),
	[IBS_A_DEVICE_GUID] = FIELD(device, U64, guid),
	[IBS_A_DEVICE_MAX_REGION_SIZE] = FIELD(device, U64, max_region_size),
	[IBS_A_DEVICE_INDEX] = FIELD(device, U32, index),
	[IBS_A_DEVICE_DRIVER] = FIELD(device, U32, driver),
	[IBS_A_DEVICE_PORTS] = FIELD(device, U32, ports),
	[IBS_A_DEVICE_VECTORS] = FIELD(device, U32, vectors),
	[IBS_A_DEVICE_MAX_QUEUE_PAIRS] = FIELD(device, U32, max_queue_pairs),
	[IBS_A_DEVICE_MAX_QUEUE_DEPTH] = FIELD(device, U32, max_queue_depth),
	[IBS_A_DEVICE_MAX_COMPLETIONS] = FIELD(device, U32, max_completions),
	[IBS_A_DEVICE_MAX_SEGMENTS] = FIELD(device, U32, max_segments),
	[IBS_A_DEVICE_MAX_READ_DEPTH] = FIELD(device, U32, max_read_depth),
	[IBS_A_DEVICE_MAX_DOMAINS] = FIELD(device, U32, max_domains),
	[IBS_A_DEVICE_MAX_REGIONS] = FIELD(device, U32, max_regions),
	[IBS_A_DEVICE_ALLOWED] = FIELD(device, FLAG, allowed),
	[IBS_A_DEVICE_REGIONS] = FIELD(device, FLAG, regions),
	[IBS_A_DEVICE_ON_DEMAND] = FIELD(device, FLAG, on_demand),
};

static const struct ibs_nl_field port_fields[] = {
	[IBS_A_PORT_DEVICE] = FIELD(port, STRING, device),
	[IBS_A_PORT_IFNAME] = FIELD(port, STRING, ifname),
	[IBS_A_PORT_DEVICE_INDEX] = FIELD(port, U32, device_index),
	[IBS_A_PORT_NUMBER] = FIELD(port, U32, number),
	[IBS_A_PORT_STATE] = FIELD(port, U32, state),
	[IBS_A_PORT_PHYSICAL_STATE] = FIELD(port, U32, physical_state),
	[IBS_A_PORT_TRANSPORT] = FIELD(port, U32, transport),
	[IBS_A_PORT_LINK_LAYER] = FIELD(port, U32, link_layer),
	[IBS_A_PORT_MTU] = FIELD(port, U32, mtu),
	[IBS_A_PORT_RATE] = FIELD(port, U32, rate),
	[IBS_A_PORT_MAX_MESSAGE] = FIELD(port, U32, max_message),
	[IBS_A_PORT_IFINDEX] = FIELD(port, U32, ifindex),
	[IBS_A_PORT_USABLE] = FIELD(port, FLAG, usable),
};

static const struct ibs_nl_field address_fields[] = {
	[IBS_A_ADDRESS_IP] = FIELD(address, IP, ip),
	[IBS_A_ADDRESS_PREFIX] = FIELD(address, U32, prefix),
	[IBS_A_ADDRESS_IFINDEX] = FIELD(address, U32, ifindex),
	[IBS_A_ADDRESS_IFNAME] = FIELD(address, STRING, ifname),
};

static const struct ibs_nl_field gid_fields[] = {
	[IBS_A_GID_VALUE] = FIELD(gid, IP, value),
	[IBS_A_GID_INDEX] = FIELD(gid, U32, index),
	[IBS_A_GID_TYPE] = FIELD(gid, U32, type),
	[IBS_A_GID_IFINDEX] = FIELD(gid, U32, ifindex),
	[IBS_A_GID_IFNAME] = FIELD(gid, STRING, ifname),
};

int ibs_nl_decode_device(struct ibs_device_entry *device, const struct nlmsghdr *message)
{
	*device = (struct ibs_device_entry) {};
	return decode_message(device, device_fields, message);
}

static int decode_lists(struct ibs_nl_port *port, const struct nlmsghdr *message)
{
	const struct ibs_address_entry **next_address = &port->entry.addresses;
	const struct ibs_gid_entry **next_gid = &port->entry.gids;
	struct ibs_address_entry *address = port->addresses;
	struct ibs_gid_entry *gid = port->gids;
	const struct nlattr *attr;
	bool bad = false;

	mnl_attr_for_each(attr, message, GENL_HDRLEN) {
		switch (mnl_attr_get_type(attr)) {
		case IBS_A_PORT_ADDRESS:
			bad = decode_nest(address, address_fields, attr);
			*next_address = address;
			next_address = &address++->next;
			break;
		case IBS_A_PORT_GID:
			bad = decode_nest(gid, gid_fields, attr);
			*next_gid = gid;
			next_gid = &gid++->next;
			break;
		case IBS_A_PORT_PKEY:
			bad = mnl_attr_validate(attr, MNL_TYPE_U32);
			port->pkeys[port->entry.nr_pkeys++] = bad ? 0 : mnl_attr_get_u32(attr);
			break;
		case IBS_A_PORT_ZONE:
			bad = mnl_attr_validate(attr, MNL_TYPE_NUL_STRING);
			port->zones[port->entry.nr_zones++] = mnl_attr_get_str(attr);
			break;
		}
		if (bad)
			return -EBADMSG;
	}
	return 0;
}

static void *room_for(const struct nlmsghdr *message, uint16_t type, size_t size)
{
	return calloc(ibs_nl_count(message, type) + 1, size);
}

/* The caller calls ibs_nl_free_port() whether this succeeds or not. */
int ibs_nl_decode_port(struct ibs_nl_port *port, const struct nlmsghdr *message)
{
	*port = (struct ibs_nl_port) {
		.addresses = room_for(message, IBS_A_PORT_ADDRESS, sizeof(*port->addresses)),
		.gids = room_for(message, IBS_A_PORT_GID, sizeof(*port->gids)),
		.pkeys = room_for(message, IBS_A_PORT_PKEY, sizeof(*port->pkeys)),
		.zones = room_for(message, IBS_A_PORT_ZONE, sizeof(*port->zones)),
	};
	if (!port->addresses || !port->gids || !port->pkeys || !port->zones)
		return -ENOMEM;

	port->entry.pkeys = port->pkeys;
	port->entry.zones = port->zones;
	return decode_message(&port->entry, port_fields, message) ?: decode_lists(port, message);
}

void ibs_nl_free_port(struct ibs_nl_port *port)
{
	free(port->addresses);
	free(port->gids);
	free(port->pkeys);
	free(port->zones);
	*port = (struct ibs_nl_port) {};
}

static int read_device(const struct nlmsghdr *message, const struct ibs_nl_visitor *visitor)
{
	struct ibs_device_entry device;

	return ibs_nl_decode_device(&device, message) ?: visitor->device(&device, visitor->context);
}

static int read_port(const struct nlmsghdr *message, const struct ibs_nl_visitor *visitor)
{
	struct ibs_nl_port port;
	int ret = ibs_nl_decode_port(&port, message) ?:
		  visitor->port(&port.entry, visitor->context);

	ibs_nl_free_port(&port);
	return ret;
}

int ibs_list_devices(int (*visit)(const struct ibs_device_entry *, void *), void *context)
{
	return ibs_nl_dump(IBS_CMD_DEVICE_GET, read_device,
			   &(struct ibs_nl_visitor) { .device = visit, .context = context });
}

int ibs_list_ports(const char *device, int (*visit)(const struct ibs_port_entry *, void *),
		   void *context)
{
	uint32_t buffer[32] = {};
	struct nlmsghdr *request = ibs_nl_begin(buffer, IBS_CMD_PORT_GET);

	if (device && !mnl_attr_put_strz_check(request, sizeof(buffer), IBS_A_PORT_DEVICE, device))
		return -EINVAL;
	return ibs_nl_dump_for(request, read_port,
			       &(struct ibs_nl_visitor) { .port = visit, .context = context });
}
