// SPDX-License-Identifier: MIT
/*
 * Requests and replies. Each call opens its own socket, so it needs no lock,
 * is in the caller's present namespace, and survives a reload of the module.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"

/* The kernel fills a reader's buffer up to this, which makes a long dump a few calls. */
#define FIRST_BUFFER_SIZE	32768

/* Returns the length of the datagram, which is in nl->buffer. */
int ibs_nl_receive(struct ibs_nl *nl, int flags)
{
	int fd = mnl_socket_get_fd(nl->socket);
	struct sockaddr_nl from;
	ssize_t len;

	do {
		len = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC | flags);
		if (len < 0)
			return -errno;
		if ((size_t)len > nl->size) {
			size_t size = len > FIRST_BUFFER_SIZE ? len : FIRST_BUFFER_SIZE;
			void *buffer = realloc(nl->buffer, size);

			if (!buffer)
				return -ENOMEM;
			nl->buffer = buffer;
			nl->size = size;
		}
		len = recvfrom(fd, nl->buffer, nl->size, flags, (struct sockaddr *)&from,
			       &(socklen_t) { sizeof(from) });
	} while (len >= 0 && from.nl_pid);
	return len < 0 ? -errno : len;
}

/* An acknowledgment and the end of a dump both begin with the result. */
static int read_verdict(const struct nlmsghdr *message, char *why)
{
	size_t header = message->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int);
	const struct nlattr *attr;

	if (mnl_nlmsg_get_payload_len(message) < header)
		return -EBADMSG;
	mnl_attr_for_each(attr, message, header)
		if (why && mnl_attr_get_type(attr) == NLMSGERR_ATTR_MSG &&
		    !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING))
			snprintf(why, IBS_REASON_TEXT_MAX, "%s", mnl_attr_get_str(attr));
	return *(const int *)mnl_nlmsg_get_payload(message);
}

/* Not mnl_cb_run(), which drops the error of a dump and the kernel's words. */
static int exchange(struct ibs_nl *nl, struct nlmsghdr *request, ibs_nl_reader *read,
		    const struct ibs_nl_visitor *visitor, char *why)
{
	request->nlmsg_type = nl->family;
	request->nlmsg_seq = ++nl->sequence;
	if (mnl_socket_sendto(nl->socket, request, request->nlmsg_len) < 0)
		return -errno;

	for (;;) {
		int len = ibs_nl_receive(nl, 0), ret;

		if (len < 0 && len != -EINTR)
			return len;
		for (const struct nlmsghdr *message = nl->buffer;
		     len > 0 && mnl_nlmsg_ok(message, len);
		     message = mnl_nlmsg_next(message, &len)) {
			if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
				return read_verdict(message, why);
			if (mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN)
				return -EBADMSG;
			ret = read ? read(message, visitor) : 0;
			if (ret)
				return ret;
		}
	}
}

struct nlmsghdr *ibs_nl_begin(void *buffer, uint8_t command)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	header->cmd = command;
	header->version = IBS_FAMILY_VERSION;
	return request;
}

/* Both families that the library uses have the group that it wants first. */
static int read_family(const struct nlmsghdr *message, const struct ibs_nl_visitor *visitor)
{
	static const struct ibs_nl_field group_fields[] = {
		[CTRL_ATTR_MCAST_GRP_ID] = { FIELD_U32, offsetof(struct ibs_nl, group) },
	};
	struct ibs_nl *nl = visitor->context;
	const struct nlattr *attr, *group;

	mnl_attr_for_each(attr, message, GENL_HDRLEN) {
		if (mnl_attr_get_type(attr) == CTRL_ATTR_FAMILY_ID)
			nl->family = mnl_attr_get_u16(attr);
		if (mnl_attr_get_type(attr) != CTRL_ATTR_MCAST_GROUPS)
			continue;
		mnl_attr_for_each_nested(group, attr)
			if (!nl->group && decode_nest(nl, group_fields, group))
				return -EBADMSG;
	}
	return 0;
}

static int find_family(struct ibs_nl *nl, const char *family)
{
	uint32_t buffer[32] = {};
	struct nlmsghdr *request = ibs_nl_begin(buffer, CTRL_CMD_GETFAMILY);
	int on = 1, err;

	if (mnl_socket_bind(nl->socket, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_setsockopt(nl->socket, NETLINK_EXT_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(nl->socket, NETLINK_CAP_ACK, &on, sizeof(on)))
		return -errno;

	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, family);
	err = exchange(nl, request, read_family, &(struct ibs_nl_visitor) { .context = nl }, NULL);
	return err == -ENOENT ? -EAFNOSUPPORT : err;
}

int ibs_nl_open(struct ibs_nl *nl, const char *family)
{
	int err;

	*nl = (struct ibs_nl) { .family = GENL_ID_CTRL };
	nl->socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
	if (!nl->socket)
		return -errno;

	err = find_family(nl, family);
	if (err)
		ibs_nl_close(nl);
	return err;
}

void ibs_nl_close(struct ibs_nl *nl)
{
	mnl_socket_close(nl->socket);
	free(nl->buffer);
}

static int open_and_exchange(struct nlmsghdr *request, ibs_nl_reader *read,
			     const struct ibs_nl_visitor *visitor, char *why)
{
	struct ibs_nl nl;
	int ret = ibs_nl_open(&nl, IBS_FAMILY_NAME);

	if (ret)
		return ret;
	ret = exchange(&nl, request, read, visitor, why);
	ibs_nl_close(&nl);
	return ret;
}

int ibs_nl_request(struct nlmsghdr *request, char *why)
{
	return open_and_exchange(request, NULL, NULL, why);
}

int ibs_nl_dump_for(struct nlmsghdr *request, ibs_nl_reader *read,
		    const struct ibs_nl_visitor *visitor)
{
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	return open_and_exchange(request, read, visitor, NULL);
}

int ibs_nl_dump(uint8_t command, ibs_nl_reader *read, const struct ibs_nl_visitor *visitor)
{
	uint32_t buffer[8];

	return ibs_nl_dump_for(ibs_nl_begin(buffer, command), read, visitor);
}

static bool decode_ip(struct ibs_ip *ip, const struct nlattr *attr)
{
	size_t len = mnl_attr_get_payload_len(attr);

	if (len != 4 && len != 16)
		return false;
	ip->family = len == 4 ? AF_INET : AF_INET6;
	memcpy(ip->bytes, mnl_attr_get_payload(attr), len);
	return true;
}

static bool decode_field(void *entry, struct ibs_nl_field field, const struct nlattr *attr)
{
	void *to = (char *)entry + field.offset;

	switch (field.kind) {
	case FIELD_FLAG:
		*(bool *)to = true;
		return true;
	case FIELD_U32:
	case FIELD_U64:
		if (mnl_attr_validate(attr, field.kind == FIELD_U32 ? MNL_TYPE_U32 : MNL_TYPE_U64))
			return false;
		memcpy(to, mnl_attr_get_payload(attr), mnl_attr_get_payload_len(attr));
		return true;
	case FIELD_STRING:
		*(const char **)to = mnl_attr_get_str(attr);
		return !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING);
	case FIELD_IP:
		return decode_ip(to, attr);
	default:
		return true;
	}
}

/* Fills in a zeroed @entry. A newer module's attributes are passed over. */
int ibs_nl_decode(void *entry, const struct ibs_nl_field *fields, size_t nr_fields,
		  const void *attributes, size_t length)
{
	const struct nlattr *attr;

	for (size_t i = 0; i < nr_fields; i++)
		if (fields[i].kind == FIELD_STRING)
			*(const char **)((char *)entry + fields[i].offset) = "";

	mnl_attr_for_each_payload(attributes, length)
		if (mnl_attr_get_type(attr) < nr_fields &&
		    !decode_field(entry, fields[mnl_attr_get_type(attr)], attr))
			return -EBADMSG;
	return 0;
}

size_t ibs_nl_count(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *attr;
	size_t count = 0;

	mnl_attr_for_each(attr, message, GENL_HDRLEN)
		count += mnl_attr_get_type(attr) == type;
	return count;
}
