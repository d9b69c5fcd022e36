// SPDX-License-Identifier: MIT
#include "describe.h"

/* By enum rdma_driver_id. */
const char *driver_name(uint32_t driver)
{
	static const char *const names[] = {
		"unknown", "mlx5", "mlx4", "cxgb3", "cxgb4", "mthca", "bnxt_re", "ocrdma", "nes",
		"irdma", "vmw_pvrdma", "qedr", "hns", "usnic", "rxe", "hfi1", "qib", "efa", "siw",
		"erdma", "mana",
	};

	return NAME_IN(names, driver);
}

const char *port_state_name(uint32_t state)
{
	static const char *const names[] = {
		"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER",
	};

	return NAME_IN(names, state);
}

static void describe_limits(const struct ibs_device_entry *device)
{
	open_object("limits");
	put_number("queue_pairs", device->max_queue_pairs);
	put_number("queue_depth", device->max_queue_depth);
	put_number("completions", device->max_completions);
	put_number("segments", device->max_segments);
	put_number("read_depth", device->max_read_depth);
	put_number("domains", device->max_domains);
	put_number("regions", device->max_regions);
	put_number("region_size", device->max_region_size);
	put_number("vectors", device->vectors);
	close_group();
}

void describe_device(const struct ibs_device_entry *device, const char *line_break)
{
	unsigned long long guid = device->guid;

	if (json)
		put_string("device", device->name);
	put_text("%s:", plain(device->name));
	put_number("index", device->index);
	put_string("driver", driver_name(device->driver));
	put_string("firmware", device->firmware);
	put_string("guid", text_of("%04llx:%04llx:%04llx:%04llx", guid >> 48, guid >> 32 & 0xffff,
				   guid >> 16 & 0xffff, guid & 0xffff));
	put_flag("allowed", device->allowed);
	put_flag("regions", device->regions);
	put_flag("on_demand", device->on_demand);
	if (!line_break)
		return;
	put_text("%s limits:", line_break);
	describe_limits(device);
}

static void describe_addresses(const struct ibs_address_entry *address, const char *line_break)
{
	open_list("addresses");
	for (; address; address = address->next) {
		open_object(NULL);
		put_text("%s address %s/%u", line_break ?: "", ip_text(&address->ip),
			 address->prefix);
		if (json) {
			put_string("address", ip_text(&address->ip));
			put_number("prefix", address->prefix);
		}
		if (line_break)
			put_string("netdev", address->ifname);
		close_group();
	}
	close_group();
}

static void describe_tables(const struct ibs_port_entry *port, const char *line_break)
{
	static const char *const types[] = { "IB", "RoCEv1", "RoCEv2" };

	open_list("gids");
	for (const struct ibs_gid_entry *gid = port->gids; gid; gid = gid->next) {
		open_object(NULL);
		put_text("%s", line_break);
		put_string("gid", ip_text(&gid->value));
		put_number("index", gid->index);
		put_string("type", NAME_IN(types, gid->type));
		put_string("netdev", gid->ifname);
		close_group();
	}
	close_group();

	put_text("%s", port->nr_pkeys ? line_break : "");
	open_list("pkeys");
	for (size_t i = 0; i < port->nr_pkeys; i++)
		put_string("pkey", text_of("0x%04x", port->pkeys[i]));
	close_group();
}

void describe_port(const struct ibs_port_entry *port, const char *line_break)
{
	static const char *const transports[] = { "other", "InfiniBand", "RoCE", "iWARP" };
	static const char *const link_layers[] = { "unspecified", "InfiniBand", "Ethernet" };
	static const char *const physical_states[] = {
		"NOP", "SLEEP", "POLLING", "DISABLED", "TRAINING", "LINK_UP", "LINK_ERROR_RECOVERY",
		"PHY_TEST",
	};

	put_flag("usable", port->usable);
	put_string("state", port_state_name(port->state));
	put_string("physical_state", NAME_IN(physical_states, port->physical_state));
	put_string("netdev", port->ifname);
	put_text("%s", line_break ?: "");
	put_string("transport", NAME_IN(transports, port->transport));
	put_string("link_layer", NAME_IN(link_layers, port->link_layer));
	put_number("mtu", port->mtu);
	put_number("rate_mbps", port->rate);
	put_number("max_message", port->max_message);

	put_text("%s", port->nr_zones && line_break ? line_break : "");
	open_list("zones");
	for (size_t i = 0; i < port->nr_zones; i++)
		put_string("zone", port->zones[i]);
	close_group();

	describe_addresses(port->addresses, line_break);
	if (line_break)
		describe_tables(port, line_break);
}
