// SPDX-License-Identifier: GPL-2.0
/* Which port a connection takes: two devices, the filter, zones, VLANs and bonds. */
#include <sched.h>
#include <sys/wait.h>

#include "control.h"
#include "suite.h"

static void check_runs_on(int client, const char *ip, const char *name)
{
	struct pair pair = pair_from(listen_at("0.0.0.0", 0), client, ip);

	check_talks(pair);
	CHECK(!strcmp(info_of(pair.client).device, name));
	CHECK(!strcmp(info_of(pair.server).device, name));
	close_pair(pair);
}

/* Nobody answers, so only the choice of port is seen. */
static void check_leaves_by(int fd, const char *ip, const char *name, const char *source)
{
	set_nonblocking(fd);
	CHECK_FAILS(try_connect(fd, ip, 7), EINPROGRESS);
	CHECK(!strcmp(info_of(fd).device, name));
	CHECK(same_address(local_name(fd), address(source, port_of(fd))));
	MUST(close(fd));
}

IBS_TEST(a_socket_asks_for_a_device_or_a_zone)
{
	int fd = socket_asking(IBS_DEVICE, device(1));

	add_second_link();
	set_zone("storage", "198.51.100.0", 24);
	check_runs_on(new_socket(AF_INET), HOST, device(0));
	check_runs_on(new_socket(AF_INET), HOST2, device(1));
	check_runs_on(socket_asking(IBS_DEVICE, device(1)), "127.0.0.1", device(1));
	check_runs_on(socket_asking(IBS_ZONE, "storage"), "127.0.0.1", device(1));
	check_runs_on(socket_asking(IBS_ZONE, "storage"), HOST2, device(1));

	check_connect_fails(fd, HOST, 7, ENETUNREACH, IBS_REASON_NO_MATCH);
	CHECK(!strcmp(reason_of(fd), text("no usable port of %s reaches the peer", device(1))));
	MUST(try_bind(fd, HOST, 0));
	check_connect_fails(fd, HOST, 7, ENETUNREACH, IBS_REASON_NO_MATCH);
	check_connect_fails(socket_asking(IBS_ZONE, "storage"), ON_LINK_NOBODY, 7, ENETUNREACH,
			    IBS_REASON_NO_MATCH);
	check_connect_fails(socket_asking(IBS_ZONE, "unknown"), "127.0.0.1", 7, ENETUNREACH,
			    IBS_REASON_NO_MATCH);
	set_zone("storage", NULL, 0);
	remove_second_link();
}

IBS_TEST(the_second_best_route_is_taken_when_the_best_will_not_do)
{
	const char *second = device(1);
	int fd = new_socket(AF_INET6);

	add_second_link();
	shell("printf '%s\\n' 'route add 192.0.2.0/24 dev " LINK2 " metric 9' "
	      "'address add 2001:db8::2/64 dev " LINK2 " nodad metric 999' | ip -batch -");
	AWAIT(strstr(port_of_device(second).addresses, "2001"));
	check_leaves_by(new_socket(AF_INET), ON_LINK_NOBODY, device(0), HOST);
	check_leaves_by(socket_asking(IBS_DEVICE, second), ON_LINK_NOBODY, second, HOST2);
	MUST(setsockopt(fd, SOL_IBS, IBS_DEVICE, second, strlen(second) + 1));
	check_leaves_by(fd, "2001:db8::99", second, "2001:db8::2");

	OK(ibs_set_filter(&second, 1, NULL));
	check_leaves_by(new_socket(AF_INET), ON_LINK_NOBODY, second, HOST2);
	OK(ibs_set_filter(NULL, 0, NULL));
	remove_second_link();
}

IBS_TEST(a_listener_refuses_what_comes_by_another_port)
{
	int listener = socket_asking(IBS_DEVICE, device(1));

	add_second_link();
	MUST(listen(listener, 1));
	check_connect_fails(new_socket(AF_INET), HOST, port_of(listener), ECONNREFUSED,
			    IBS_REASON_POLICY);
	CHECK_EQ(info_of(listener).reason, IBS_REASON_NO_MATCH);
	check_talks(pair_from(listener, new_socket(AF_INET), HOST2));
	check_talks(pair_from(listener, new_socket(AF_INET), "127.0.0.1"));
	remove_second_link();
}

IBS_TEST(names_are_checked_and_read_back)
{
	char name[IBS_DEVICE_NAME_MAX + 1] = {};
	int fd = socket_asking(IBS_ZONE, "abc");
	socklen_t len = sizeof(name);

	memset(name, 'x', IBS_DEVICE_NAME_MAX);
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_DEVICE, name, IBS_DEVICE_NAME_MAX), EINVAL);
	MUST(setsockopt(fd, SOL_IBS, IBS_DEVICE, name, IBS_DEVICE_NAME_MAX - 1));
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_ZONE, name, IBS_ZONE_NAME_MAX), EINVAL);
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_ZONE, unmapped_after(0), 1), EFAULT);
	MUST(getsockopt(fd, SOL_IBS, IBS_ZONE, name, &len));
	CHECK(len == 4 && !strcmp(name, "abc"));

	MUST(setsockopt(fd, SOL_IBS, IBS_DEVICE, NULL, 0));
	MUST(setsockopt(fd, SOL_IBS, IBS_ZONE, "", 1));
	check_talks(pair_from(listen_at(HOST, 0), fd, HOST));
	CHECK_FAILS(setsockopt(fd, SOL_IBS, IBS_DEVICE, "x", 1), EISCONN);
}

IBS_TEST(the_filter_stops_what_is_new)
{
	const char *first = device(0), *names[] = { "absent", device(1) };
	struct pair old = new_pair();

	add_second_link();
	OK(ibs_set_filter(names, 2, NULL));
	check_connect_fails(new_socket(AF_INET), HOST, 7, ENETUNREACH, IBS_REASON_FILTERED);
	check_runs_on(new_socket(AF_INET), "127.0.0.1", device(1));
	CHECK_EQ(ibs_domain_open(&first, 1), -ENODEV);
	check_talks(old);

	OK(ibs_set_filter(names, 1, NULL));
	check_connect_fails(new_socket(AF_INET), "127.0.0.1", 7, ENETUNREACH, IBS_REASON_NO_DEVICE);
	CHECK_EQ(ibs_domain_open(NULL, 0), -ENODEV);
	OK(ibs_set_filter(NULL, 0, NULL));
	check_talks(new_pair());
	remove_second_link();
}

IBS_TEST(a_port_that_is_down_stops_no_other)
{
	int fd = new_socket(AF_INET);

	add_second_link();
	shell("ip link set " LINK " carrier off");
	AWAIT(port_of_device(device(0)).entry.state == IBS_PORT_STATE_DOWN);
	AWAIT(try_connect(fd, HOST, 7) && errno == ENETDOWN);
	CHECK(!strcmp(reason_of(fd), text("port 1 of %s is down", device(0))));
	check_runs_on(new_socket(AF_INET), HOST2, device(1));
	check_runs_on(new_socket(AF_INET), "127.0.0.1", device(1));
	shell("ip link set " LINK " carrier on");
	AWAIT(port_of_device(device(0)).entry.usable);
	remove_second_link();
}

IBS_TEST(a_vlan_belongs_to_the_port_below_it)
{
	shell("printf '%s\\n' 'link add link " LINK " name tagged up type vlan id 7' "
	      "'address add " HOST2 "/24 dev tagged' | ip -batch -");
	set_zone("seven", HOST2, 32);
	AWAIT(has_word(port_of_device(device(0)).addresses, HOST2 "/24@tagged"));
	CHECK(has_word(port_of_device(device(0)).zones, "seven"));
	check_runs_on(socket_asking(IBS_ZONE, "seven"), HOST2, device(0));

	shell("ip link delete tagged");
	CHECK(!port_of_device(device(0)).entry.nr_zones);
	set_zone("seven", NULL, 0);
}

static void add_bond(void)
{
	shell("printf '%s\\n' 'link add team type bond mode active-backup' "
	      "'link add left master team type dummy' 'link add right master team type dummy' "
	      "'link set team up' 'address add " HOST2 "/24 dev team' | ip -batch -");
}

static void remove_bond(void)
{
	shell("printf 'link delete %s\\n' team left right | ip -batch -");
	AWAIT(!port_of_device(device(1)).found && !port_of_device(device(2)).found);
}

static int find_ipv4_gid(const struct ibs_port_entry *port, void *unused)
{
	for (const struct ibs_gid_entry *gid = port->gids; gid; gid = gid->next)
		if (IN6_IS_ADDR_V4MAPPED(gid->value.bytes))
			return gid->index + 1;
	return 0;
}

static int gid_of_the_bond(void)
{
	return ibs_list_ports(device(1), find_ipv4_gid, NULL);
}

/* A failover renumbers the GIDs, which on rxe ends the connections that there were. */
IBS_TEST(a_device_on_a_bond_serves_before_and_after_a_failover)
{
	struct pair old;
	int before;

	add_bond();
	add_device(1, "team");
	AWAIT(has_word(port_of_device(device(1)).addresses, HOST2 "/24@team"));
	old = pair_from(listen_at(HOST2, 0), socket_asking(IBS_DEVICE, device(1)), HOST2);
	check_talks(old);

	before = gid_of_the_bond();
	shell("ip link set team type bond active_slave right");
	AWAIT(gid_of_the_bond() && gid_of_the_bond() != before);
	check_runs_on(socket_asking(IBS_DEVICE, device(1)), HOST2, device(1));
	CHECK(ibs_check(old.client, PATIENCE_MS) != -ETIME);
	remove_bond();
}

IBS_TEST(a_bonds_address_follows_its_active_port)
{
	add_bond();
	add_device(1, "left");
	add_device(2, "right");
	AWAIT(has_word(port_of_device(device(1)).addresses, HOST2 "/24@team"));
	CHECK(!port_of_device(device(2)).entry.usable);
	check_leaves_by(new_socket(AF_INET), LINK2_NOBODY, device(1), HOST2);

	shell("ip link set team type bond active_slave right");
	AWAIT(port_of_device(device(2)).entry.usable && !port_of_device(device(1)).entry.usable);
	check_leaves_by(new_socket(AF_INET), LINK2_NOBODY, device(2), HOST2);
	remove_bond();
}

static int count_addresses(const struct ibs_port_entry *port, void *unused)
{
	int count = 0;

	for (const struct ibs_address_entry *each = port->addresses; each; each = each->next)
		count += each->ip.family == AF_INET && each->ip.bytes[0] == 10;
	return count;
}

/* Its message is larger than any buffer that a dump would get unasked. */
IBS_TEST(a_port_with_hundreds_of_addresses)
{
	int count = getenv("IBS_BRIEF") ? 60 : 400;

	add_second_link();
	shell(text("for n in $(seq %d); do echo address add 10.$((n / 250)).$((n %% 250)).1/24 "
		   "dev " LINK2 "; done | ip -batch -", count));
	AWAIT(ibs_list_ports(NULL, count_addresses, NULL) == count);
	remove_second_link();
}

/* Returns a stopped task that holds them. */
static pid_t new_user_and_network_namespace(void)
{
	pid_t holder = fork_child();

	if (!holder) {
		MUST(unshare(CLONE_NEWUSER | CLONE_NEWNET));
		_exit(raise(SIGSTOP));
	}
	CHECK_EQ(waitpid(holder, NULL, WUNTRACED), holder);
	return holder;
}

IBS_TEST(a_users_namespace_listens_only_once_it_is_on_a_port)
{
	pid_t holder = new_user_and_network_namespace();
	int fd;

	shell(text("ip link add link " LINK " name lent netns %d type vlan id 9", holder));
	MUST(setns(MUST(open(text("/proc/%d/ns/net", holder), O_RDONLY)), CLONE_NEWNET));
	shell("ip link set lo up");

	fd = new_socket(AF_INET);
	CHECK_FAILS(listen(fd, 1), EADDRNOTAVAIL);
	CHECK_EQ(info_of(fd).reason, IBS_REASON_NO_DEVICE);
	CHECK_EQ(port_of(fd), 0);

	shell("ip address add 10.9.0.1/24 dev lent && ip link set lent up");
	AWAIT(has_word(port_of_device(device(0)).addresses, "10.9.0.1/24@lent"));
	MUST(listen(fd, 1));
	CHECK_EQ(info_of(fd).reason, IBS_REASON_NONE);
	shell("ip link delete lent");
}

/* Its interface may come later. */
IBS_TEST(the_administrators_namespace_listens_at_once)
{
	MUST(unshare(CLONE_NEWNET));
	MUST(listen(new_socket(AF_INET), 1));
}

static int count_devices(const struct ibs_device_entry *entry, void *count)
{
	++*(int *)count;
	return 0;
}

static int devices_here(void)
{
	int count = 0;

	OK(ibs_list_devices(count_devices, &count));
	return count;
}

static int is_hidden(const char *name, void *unused)
{
	return !*name;
}

IBS_TEST(a_namespace_sees_only_its_own_devices)
{
	int home = MUST(open("/proc/self/ns/net", O_RDONLY));
	const char *first = device(0);

	/* The core refuses this until the namespaces of earlier tests have gone. */
	AWAIT(!system("rdma system set netns exclusive 2>/dev/null"));
	OK(ibs_set_filter(&first, 1, NULL));
	CHECK_EQ(devices_here(), 1);

	MUST(unshare(CLONE_NEWNET));
	CHECK_EQ(devices_here(), 0);
	CHECK(!port_of_device(first).found);
	CHECK_EQ(ibs_list_filter(is_hidden, NULL), 1);
	CHECK_EQ(ibs_domain_open(NULL, 0), -ENODEV);

	MUST(setns(home, CLONE_NEWNET));
	OK(ibs_set_filter(NULL, 0, NULL));
	AWAIT(!system("rdma system set netns shared 2>/dev/null"));
}

TEST_HARNESS_MAIN
