// SPDX-License-Identifier: MIT
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "rules.h"

#define MAPPED_PREFIX	96

/* Reads a decimal number and moves *@text past it. -1 if there is none up to @max. */
static long read_number(const char **text, long max)
{
	size_t digits = strspn(*text, "0123456789");
	long value = digits && digits <= 5 ? atol(*text) : -1;

	*text += digits;
	return value <= max ? value : -1;
}

static bool add_ports(struct rules *rules, const char *text)
{
	long first = read_number(&text, UINT16_MAX), last = first;

	if (*text == '-') {
		text++;
		last = read_number(&text, UINT16_MAX);
	}
	if (first < 1 || last < first || (*text && *text != ','))
		return false;

	for (long port = first; port <= last; port++)
		rules->ports[port / 8] |= 1 << port % 8;
	rules->has_ports = true;
	return true;
}

static struct in6_addr mapped(struct in_addr ip)
{
	return (struct in6_addr) { .s6_addr32 = { 0, 0, htonl(0xffff), ip.s_addr } };
}

static bool add_net(struct rules *rules, const char *text)
{
	size_t len = strcspn(text, "/,");
	char ip[INET6_ADDRSTRLEN] = "";
	long skipped = 0, prefix;
	struct in_addr v4;
	struct net net;

	if (len >= sizeof(ip) || rules->nr_nets == MAX_NETS)
		return false;
	memcpy(ip, text, len);
	if (inet_pton(AF_INET, ip, &v4)) {
		net.ip = mapped(v4);
		skipped = MAPPED_PREFIX;
	} else if (!inet_pton(AF_INET6, ip, &net.ip)) {
		return false;
	}

	text += len;
	prefix = 128 - skipped;
	if (*text == '/') {
		text++;
		prefix = read_number(&text, prefix);
	}
	if (prefix < 0 || (*text && *text != ','))
		return false;

	net.prefix = skipped + prefix;
	rules->nets[rules->nr_nets++] = net;
	return true;
}

static const char *add_each(struct rules *rules, const char *list,
			    bool (*add)(struct rules *, const char *))
{
	while (add(rules, list)) {
		list = strchr(list, ',');
		if (!list)
			return NULL;
		list++;
	}
	return list;
}

const char *rules_add_ports(struct rules *rules, const char *list)
{
	return add_each(rules, list, add_ports);
}

const char *rules_add_nets(struct rules *rules, const char *list)
{
	return add_each(rules, list, add_net);
}

static bool net_covers(const struct net *net, const struct in6_addr *ip)
{
	unsigned int bytes = net->prefix / 8, bits = net->prefix % 8;

	/* ::/0 is all of IPv6, and none of IPv4. */
	if (IN6_IS_ADDR_V4MAPPED(ip) && net->prefix < MAPPED_PREFIX)
		return false;
	return !memcmp(ip, &net->ip, bytes) &&
	       (!bits || !((ip->s6_addr[bytes] ^ net->ip.s6_addr[bytes]) >> (8 - bits)));
}

bool rules_match(const struct rules *rules, const struct sockaddr *address, socklen_t len)
{
	union {
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} copy = {};
	struct in6_addr ip;
	uint16_t port;

	if (!address || len < sizeof(copy.in))
		return false;
	memcpy(&copy, address, len < sizeof(copy) ? len : sizeof(copy));
	if (copy.in.sin_family != AF_INET && copy.in.sin_family != AF_INET6)
		return false;
	ip = copy.in.sin_family == AF_INET ? mapped(copy.in.sin_addr) : copy.in6.sin6_addr;
	port = ntohs(copy.in.sin_port);

	if (rules->has_ports && !(rules->ports[port / 8] & 1 << port % 8))
		return false;
	for (size_t i = 0; i < rules->nr_nets; i++)
		if (net_covers(&rules->nets[i], &ip))
			return true;
	return !rules->nr_nets;
}
