// SPDX-License-Identifier: MIT
#include <err.h>
#include <string.h>

#include "describe.h"

static const char usage[] =
	"Usage: ibs dev [DEVICE] [--json]\n"
	"\n"
	"Shows RDMA devices and their ports. A port is usable if it is active, the\n"
	"device filter allows it, and it has an IP address that is not link-local.\n";

struct listing {
	const char *wanted;
	int devices;
};

static int show_port(const struct ibs_port_entry *port, void *unused)
{
	open_object(NULL);
	put_text("\n   ");
	put_number("port", port->number);
	put_text(":");
	describe_port(port, "\n       ");
	close_group();
	return 0;
}

static int show_device(const struct ibs_device_entry *device, void *context)
{
	struct listing *listing = context;
	int err;

	if (listing->wanted && strcmp(listing->wanted, device->name))
		return 0;
	if (!listing->devices++)
		open_list(NULL);

	open_object(NULL);
	describe_device(device, "\n   ");
	open_list("ports");
	err = ibs_list_ports(device->name, show_port, NULL);
	close_group();
	close_group();
	put_text("\n");
	return err;
}

int dev_main(int argc, char **argv)
{
	struct listing listing = {};

	parse_common_options(argc, argv, usage, 1);
	listing.wanted = argv[optind];
	check_call(ibs_list_devices(show_device, &listing), "list the devices");
	if (!listing.devices && listing.wanted)
		errx(1, "no RDMA device is called '%s'", plain(listing.wanted));
	if (!listing.devices) {
		warnx("there is no RDMA device; see 'ibs doctor'");
		open_list(NULL);
	}
	close_group();
	return 0;
}
