// SPDX-License-Identifier: GPL-2.0
/* Devices and ports that come, go and change. */
#include <sched.h>

#include "control.h"
#include "suite.h"

/* It counts from the end of the command that made the change. */
#define ANNOUNCED_WITHIN_MS	1000

static struct ibs_monitor *monitor;

static const struct ibs_event *next_event(void)
{
	const struct ibs_event *event;

	OK(ibs_monitor_next(monitor, &event, ANNOUNCED_WITHIN_MS));
	return event;
}

static const struct ibs_event *event_of(uint32_t type, const char *name)
{
	for (;;) {
		const struct ibs_event *event = next_event();

		if (event->type == type &&
		    !strcmp(event->port ? event->port->device : event->device->name, name))
			return event;
	}
}

/* Reads the second device's changes until its port meets @condition, and so does a query. */
#define EXPECT_PORT(condition) \
	do { \
		struct port port; \
		do { \
			port = port_from(event_of(IBS_CMD_PORT_CHANGE_NTF, device(1))->port); \
		} while (!(condition)); \
		port = port_of_device(device(1)); \
		CHECK(condition); \
	} while (0)

static void start_monitor(void)
{
	const struct ibs_event *event;

	OK(ibs_monitor_open(&monitor));
	while (!ibs_monitor_next(monitor, &event, 5 * QUIET_MS))
		continue;
}

IBS_TEST(a_device_comes_is_renamed_and_goes)
{
	start_monitor();
	shell("ip link add " LINK2 " up type dummy");
	add_device(1, LINK2);
	CHECK_EQ(event_of(IBS_CMD_DEVICE_ADD_NTF, device(1))->device->ports, 1);
	CHECK(!strcmp(event_of(IBS_CMD_PORT_ADD_NTF, device(1))->port->ifname, LINK2));

	shell(text("rdma dev set %s name renamed", device(1)));
	event_of(IBS_CMD_DEVICE_CHANGE_NTF, "renamed");
	CHECK(port_of_device("renamed").found && !port_of_device(device(1)).found);

	shell("rdma link delete renamed");
	CHECK(!port_of_device("renamed").found);
	CHECK_EQ(event_of(IBS_CMD_PORT_DEL_NTF, "renamed")->port->number, 1);
	CHECK_EQ(next_event()->type, IBS_CMD_DEVICE_DEL_NTF);
	shell("ip link delete " LINK2);
}

IBS_TEST(a_link_goes_down_and_up)
{
	static const char *const ways[][2] = { { "down", "up" }, { "carrier off", "carrier on" } };

	add_second_link();
	start_monitor();
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		shell(text("ip link set " LINK2 " %s", ways[i][0]));
		EXPECT_PORT(port.entry.state == IBS_PORT_STATE_DOWN && !port.entry.usable);
		shell(text("ip link set " LINK2 " %s", ways[i][1]));
		EXPECT_PORT(port.entry.state == IBS_PORT_STATE_ACTIVE && port.entry.usable);
	}
	remove_second_link();
}

IBS_TEST(addresses_names_sizes_zones_and_the_filter)
{
	const char *first = device(0);

	add_second_link();
	start_monitor();
	shell("ip address add 2001:db8:1::1/64 dev " LINK2 " nodad");
	EXPECT_PORT(has_word(port.addresses, "2001:db8:1::1/64@" LINK2));
	set_zone("six", "2001:db8:1::", 48);
	EXPECT_PORT(has_word(port.zones, "six"));
	shell("ip address del 2001:db8:1::1/64 dev " LINK2);
	CHECK(!strstr(port_of_device(device(1)).addresses, "2001"));
	EXPECT_PORT(!strstr(port.addresses, "2001") && !port.entry.nr_zones);
	set_zone("six", NULL, 0);

	shell("ip link set " LINK2 " mtu 1500");
	EXPECT_PORT(port.entry.mtu == 1024);
	shell("ip link set " LINK2 " down; ip link set " LINK2 " name other up");
	EXPECT_PORT(!strcmp(port.ifname, "other") && port.entry.usable);

	OK(ibs_set_filter(&first, 1, NULL));
	CHECK(!event_of(IBS_CMD_DEVICE_CHANGE_NTF, device(1))->device->allowed);
	EXPECT_PORT(!port.entry.usable);
	OK(ibs_set_filter(NULL, 0, NULL));
	EXPECT_PORT(port.entry.usable);

	shell("ip address del " HOST2 "/24 dev other");
	EXPECT_PORT(!port.entry.usable && port.entry.state == IBS_PORT_STATE_ACTIVE);
	shell("ip link delete other");
	event_of(IBS_CMD_DEVICE_DEL_NTF, device(1));
}

IBS_TEST(what_touches_no_port_is_not_announced)
{
	const struct ibs_event *event;

	start_monitor();
	shell("ip link add other up type dummy; ip address add " HOST2 " dev other; "
	      "ip link del other");
	check_talks(new_pair());
	CHECK_EQ(ibs_monitor_next(monitor, &event, 5 * QUIET_MS), -ETIMEDOUT);
	CHECK_EQ(events_within(ibs_monitor_fd(monitor), POLLIN, 0), 0);
}

IBS_TEST(a_slow_reader_is_told_that_it_lost_some)
{
	const struct ibs_event *event;

	start_monitor();
	set_option(ibs_monitor_fd(monitor), SOL_SOCKET, SO_RCVBUF, 0);
	add_second_link();
	remove_second_link();
	CHECK_EQ(ibs_monitor_next(monitor, &event, 0), -ENOBUFS);
	OK(ibs_monitor_next(monitor, &event, 0));
}

IBS_TEST(another_namespace_hears_nothing_of_our_addresses)
{
	int home = MUST(open("/proc/self/ns/net", O_RDONLY));
	const struct ibs_port_entry *port;

	MUST(unshare(CLONE_NEWNET));
	start_monitor();
	MUST(setns(home, CLONE_NEWNET));
	add_second_link();
	port = event_of(IBS_CMD_PORT_ADD_NTF, device(1))->port;
	CHECK(!port->addresses && !port->gids && !port->ifname[0] && !port->usable);
	remove_second_link();
	event_of(IBS_CMD_DEVICE_DEL_NTF, device(1));
}

IBS_TEST(unloading_ends_a_monitor_and_removes_no_device)
{
	const struct ibs_event *event;

	start_monitor();
	shell("rmmod ibs");
	CHECK_EQ(ibs_monitor_next(monitor, &event, PATIENCE_MS), -EAFNOSUPPORT);
	CHECK_EQ(ibs_monitor_open(&monitor), -EAFNOSUPPORT);
	shell("insmod \"$IBS_MODULE\"");
	CHECK_EQ(ibs_monitor_next(monitor, &event, 0), -EAFNOSUPPORT);
	ibs_monitor_close(monitor);
}

TEST_HARNESS_MAIN
