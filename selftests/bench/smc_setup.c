// SPDX-License-Identifier: GPL-2.0
/*
 * smc_setup LINK DEVICE
 *
 * Lets SMC-R use an RDMA device for peers on the same host: gives the link and
 * the device one physical network id, and the host an enterprise id.
 */
#include <err.h>
#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/smc.h>
#include <stdio.h>

#define NETWORK_ID	"BENCH"

static struct mnl_socket *netlink;
static char buffer[8192];

static struct nlmsghdr *begin(int family, int command)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	message->nlmsg_type = family;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	header->cmd = command;
	header->version = 1;
	return message;
}

static void transact(const struct nlmsghdr *message, mnl_cb_t on_reply, void *data)
{
	int ret = mnl_socket_sendto(netlink, message, message->nlmsg_len);

	while (ret > 0) {
		ret = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer));
		if (ret > 0)
			ret = mnl_cb_run(buffer, ret, 0, 0, on_reply, data);
	}
	if (ret < 0)
		err(1, "netlink");
}

static int on_family(const struct nlmsghdr *message, void *family)
{
	const struct nlattr *attr;

	mnl_attr_for_each(attr, message, sizeof(struct genlmsghdr))
		if (mnl_attr_get_type(attr) == CTRL_ATTR_FAMILY_ID)
			*(int *)family = mnl_attr_get_u16(attr);
	return MNL_CB_OK;
}

static int find_family(const char *name)
{
	struct nlmsghdr *message = begin(GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	int family = 0;

	mnl_attr_put_strz(message, CTRL_ATTR_FAMILY_NAME, name);
	transact(message, on_family, &family);
	return family;
}

int main(int argc, char **argv)
{
	char enterprise_id[SMC_MAX_EID_LEN + 1];
	struct nlmsghdr *message;

	if (argc != 3)
		errx(2, "usage: smc_setup LINK DEVICE");
	netlink = mnl_socket_open(NETLINK_GENERIC);
	if (!netlink)
		err(1, "netlink");

	message = begin(find_family(SMCR_GENL_FAMILY_NAME), SMC_PNETID_ADD);
	mnl_attr_put_strz(message, SMC_PNETID_NAME, NETWORK_ID);
	mnl_attr_put_strz(message, SMC_PNETID_ETHNAME, argv[1]);
	mnl_attr_put_strz(message, SMC_PNETID_IBNAME, argv[2]);
	mnl_attr_put_u8(message, SMC_PNETID_IBPORT, 1);
	transact(message, NULL, NULL);

	snprintf(enterprise_id, sizeof(enterprise_id), "%-*s", SMC_MAX_EID_LEN, NETWORK_ID);
	message = begin(find_family(SMC_GENL_FAMILY_NAME), SMC_NETLINK_ADD_UEID);
	mnl_attr_put_strz(message, SMC_NLA_EID_TABLE_ENTRY, enterprise_id);
	transact(message, NULL, NULL);
	return 0;
}
