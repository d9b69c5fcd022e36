// SPDX-License-Identifier: MIT
#include <errno.h>

#include "describe.h"

static const char usage[] =
	"Usage: ibs monitor [--json]\n"
	"\n"
	"Prints a line for each device or port that comes, goes or changes, until it\n"
	"is stopped. 'lost' means that events were missed; 'ibs dev' shows the present.\n";

static void begin_event(const char *name)
{
	open_object(NULL);
	if (json)
		put_string("event", name);
	put_text("%s", name);
}

static void describe_event(const struct ibs_event *event)
{
	static const char *const names[] = {
		[IBS_CMD_DEVICE_ADD_NTF] = "device-added",
		[IBS_CMD_DEVICE_DEL_NTF] = "device-removed",
		[IBS_CMD_DEVICE_CHANGE_NTF] = "device-changed",
		[IBS_CMD_PORT_ADD_NTF] = "port-added",
		[IBS_CMD_PORT_DEL_NTF] = "port-removed",
		[IBS_CMD_PORT_CHANGE_NTF] = "port-changed",
	};
	const char *line_break = json ? "" : NULL;

	begin_event(NAME_IN(names, event->type));
	put_text(" ");
	if (event->device) {
		describe_device(event->device, line_break);
		return;
	}

	put_text("%s/%u:", plain(event->port->device), event->port->number);
	if (json) {
		put_string("device", event->port->device);
		put_number("port", event->port->number);
	}
	if (event->type != IBS_CMD_PORT_DEL_NTF)
		describe_port(event->port, line_break);
}

int monitor_main(int argc, char **argv)
{
	const struct ibs_event *event;
	struct ibs_monitor *monitor;

	parse_common_options(argc, argv, usage, 0);
	check_call(ibs_monitor_open(&monitor), "listen for events");
	while (!fflush(stdout)) {
		int err = ibs_monitor_next(monitor, &event, IBS_FOREVER);

		if (err == -EINTR)
			continue;
		if (err == -ENOBUFS) {
			begin_event("lost");
		} else {
			check_call(err, "read an event");
			describe_event(event);
		}
		close_group();
		put_text("\n");
	}
	ibs_monitor_close(monitor);
	return 1;
}
