// SPDX-License-Identifier: GPL-2.0
/* Who may change a setting, and what the family makes of a bad request. */
#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <sched.h>

#include "control.h"
#include "suite.h"

static char buffer[65536], why[256];
static struct mnl_socket *netlink;
static uint16_t family;

static struct nlmsghdr *begin(uint8_t command, uint16_t flags)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(memset(buffer, 0, sizeof(buffer)));
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = family;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	header->cmd = command;
	return request;
}

/* Returns the length of the first datagram of the answer, which replaces the request. */
static size_t ask(const struct nlmsghdr *request)
{
	MUST(mnl_socket_sendto(netlink, request, request->nlmsg_len));
	return MUST(mnl_socket_recvfrom(netlink, buffer, sizeof(buffer)));
}

static void open_family(void)
{
	family = ibs_netlink_family();
	netlink = mnl_socket_open(NETLINK_GENERIC);
	CHECK(netlink);
	set_option(mnl_socket_get_fd(netlink), SOL_NETLINK, NETLINK_EXT_ACK, 1);
	set_option(mnl_socket_get_fd(netlink), SOL_NETLINK, NETLINK_CAP_ACK, 1);
}

static void check_refused(const struct nlmsghdr *message, int error, const char *words)
{
	const struct nlattr *attr;

	ask(message);
	CHECK_EQ(message->nlmsg_type, NLMSG_ERROR);
	CHECK_EQ(*(int *)mnl_nlmsg_get_payload(message), -error);
	why[0] = '\0';
	mnl_attr_for_each(attr, message, sizeof(struct nlmsgerr))
		if (mnl_attr_get_type(attr) == NLMSGERR_ATTR_MSG)
			snprintf(why, sizeof(why), "%s", mnl_attr_get_str(attr));
	CHECK(strstr(why, words));
}

static struct nlmsghdr *with(struct nlmsghdr *request, uint16_t type, const void *data, size_t len)
{
	mnl_attr_put(request, type, len, data);
	return request;
}

IBS_TEST(policies_are_strict)
{
	static const uint8_t dumps[] = {
		IBS_CMD_DEVICE_GET, IBS_CMD_PORT_GET, IBS_CMD_SOCKET_GET, IBS_CMD_COUNTERS_GET,
		IBS_CMD_FILTER_GET, IBS_CMD_ZONE_GET, IBS_CMD_LIMITS_GET,
	};
	static const char zeros[128];

	open_family();
	for (size_t i = 0; i < ARRAY_SIZE(dumps); i++) {
		check_refused(with(begin(dumps[i], NLM_F_DUMP), 1, zeros, 4), EINVAL, "ttribute");
		check_refused(begin(dumps[i], 0), EOPNOTSUPP, "");
	}
	check_refused(begin(IBS_CMD_MAX + 1, 0), EOPNOTSUPP, "");
	check_refused(begin(IBS_CMD_PORT_ADD_NTF, NLM_F_DUMP), EOPNOTSUPP, "");
	check_refused(with(begin(IBS_CMD_LIMITS_SET, 0), 99, zeros, 8), EINVAL,
		      "Unknown attribute");
	check_refused(with(begin(IBS_CMD_LIMITS_SET, 0), IBS_A_LIMITS_DOMAINS, zeros, 12), EINVAL,
		      "length");
	check_refused(with(begin(IBS_CMD_FILTER_SET, 0), IBS_A_FILTER_DEVICE, "ab", 2), EINVAL,
		      "policy");
	check_refused(with(begin(IBS_CMD_FILTER_SET, 0), IBS_A_FILTER_DEVICE, "a\0b", 4), EINVAL,
		      "zero byte");
	check_refused(with(begin(IBS_CMD_ZONE_SET, 0), IBS_A_ZONE_NAME, "", 1), EINVAL, "empty");
	check_refused(begin(IBS_CMD_ZONE_SET, 0), EINVAL, "needs a name");
}

static struct nlmsghdr *zone_request(const char *ip, size_t len, int prefix)
{
	struct nlmsghdr *request = with(begin(IBS_CMD_ZONE_SET, 0), IBS_A_ZONE_NAME, "z", 2);
	struct nlattr *nest = mnl_attr_nest_start(request, IBS_A_ZONE_SUBNET);

	mnl_attr_put(request, IBS_A_SUBNET_IP, len, ip);
	if (prefix >= 0)
		mnl_attr_put_u32(request, IBS_A_SUBNET_PREFIX, prefix);
	mnl_attr_nest_end(request, nest);
	return request;
}

static int count_subnets(const struct ibs_zone_entry *zone, void *count)
{
	*(size_t *)count += zone->nr_subnets;
	return 0;
}

static size_t subnets_in_zones(void)
{
	size_t count = 0;

	OK(ibs_list_zones(count_subnets, &count));
	return count;
}

IBS_TEST(a_bad_subnet_changes_nothing)
{
	set_zone("z", "10.0.0.0", 8);
	open_family();
	check_refused(zone_request("\12\0\0", 3, 8), EINVAL, "4 or 16 bytes");
	check_refused(zone_request("\12\0\0\0", 4, -1), EINVAL, "needs a prefix");
	check_refused(zone_request("\12\0\0\0", 4, 33), EINVAL, "too long");
	check_refused(zone_request("\12\0\0\0", 4, 256 + 8), ERANGE, "range");
	check_refused(zone_request("\12\0\0\1", 4, 8), EINVAL, "bits are set");
	CHECK_EQ(subnets_in_zones(), 1);
	set_zone("z", NULL, 0);
	CHECK_EQ(ibs_set_zone("z", NULL, 0, why), -ENOENT);
	CHECK(!strcmp(why, "no zone has that name"));
}

static int count_names(const char *name, void *count)
{
	++*(int *)count;
	return 0;
}

IBS_TEST(the_filter_and_the_zones_have_a_size)
{
	static struct ibs_subnet subnets[IBS_MAX_SUBNETS + 1];
	const char *names[IBS_MAX_FILTER + 1];
	int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		names[i] = text("%063zu", i);
	OK(ibs_set_filter(names, IBS_MAX_FILTER, why));
	CHECK_EQ(ibs_set_filter(names, IBS_MAX_FILTER + 1, why), -E2BIG);
	CHECK(strstr(why, "at most 64"));
	OK(ibs_list_filter(count_names, &count));
	CHECK_EQ(count, IBS_MAX_FILTER);
	OK(ibs_set_filter(NULL, 0, why));

	for (size_t i = 0; i < ARRAY_SIZE(subnets); i++)
		subnets[i] = (struct ibs_subnet) { { AF_INET6, { 0xfd, i >> 8, i } }, 24 };
	CHECK_EQ(ibs_set_zone("a", subnets, IBS_MAX_SUBNETS + 1, why), -ENOSPC);
	OK(ibs_set_zone("a", subnets, IBS_MAX_SUBNETS, why));
	OK(ibs_set_zone("a", subnets + 1, IBS_MAX_SUBNETS, why));
	CHECK_EQ(ibs_set_zone("b", subnets, 1, why), -ENOSPC);
	CHECK_EQ(subnets_in_zones(), IBS_MAX_SUBNETS);
	set_zone("a", NULL, 0);
}

static void check_host_settings_are_closed(void)
{
	CHECK_EQ(ibs_set_filter(NULL, 0, why), -EPERM);
	CHECK_EQ(ibs_set_limit(IBS_A_LIMITS_DOMAINS, 1, why), -EPERM);
}

IBS_TEST(settings_need_privilege_and_reading_does_not)
{
	uint64_t limit;

	become_user(NOBODY, MIB);
	check_host_settings_are_closed();
	CHECK_EQ(ibs_set_zone("z", NULL, 0, why), -EPERM);
	OK(ibs_get_limit(IBS_A_LIMITS_DOMAINS, &limit));
	CHECK_EQ(limit, 1024);
	CHECK_EQ(ibs_get_limit(IBS_A_LIMITS_MAX + 1, &limit), -EINVAL);
	CHECK(port_of_device(device(0)).entry.usable);
}

IBS_TEST(a_namespace_has_its_own_zones_and_cannot_change_the_host)
{
	pid_t child;

	set_zone("outer", "10.0.0.0", 8);
	child = fork_child();
	if (!child) {
		MUST(unshare(CLONE_NEWNET));
		check_host_settings_are_closed();
		CHECK(strstr(why, "first namespace"));
		MUST(unshare(CLONE_NEWUSER | CLONE_NEWNET));
		check_host_settings_are_closed();
		CHECK_EQ(subnets_in_zones(), 0);
		set_zone("inner", "10.0.0.0", 8);
		_exit(0);
	}
	reap(child);
	CHECK_EQ(subnets_in_zones(), 1);
	set_zone("outer", NULL, 0);
}

/* A key is a small number that a counter may equal, so look for the random half of the secret. */
IBS_TEST(no_dump_holds_a_remote_buffer)
{
	struct rig rig = new_rig(4 * KIB);
	uint64_t host_order = be64toh(rig.remote.address);

	open_family();
	for (int command = IBS_CMD_SOCKET_GET; command <= IBS_CMD_COUNTERS_GET; command++) {
		size_t len = CHECK_RANGE(ask(begin(command, NLM_F_DUMP)), 200, sizeof(buffer));

		CHECK(!memmem(buffer, len, &rig.remote.address, 8));
		CHECK(!memmem(buffer, len, &host_order, 8));
		while (recv(mnl_socket_get_fd(netlink), buffer, sizeof(buffer), MSG_DONTWAIT) > 0)
			continue;
	}
}

TEST_HARNESS_MAIN
