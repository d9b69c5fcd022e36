// SPDX-License-Identifier: MIT
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "parse.h"

long read_decimal(const char **text, long max)
{
	size_t digits = strspn(*text, "0123456789");
	long value = digits && digits <= 5 ? atol(*text) : -1;

	*text += digits;
	return value <= max ? value : -1;
}

static bool read_ip(const char **text, struct ibs_ip *ip)
{
	size_t len = strcspn(*text, "/,");
	int family = memchr(*text, ':', len) ? AF_INET6 : AF_INET;
	char address[INET6_ADDRSTRLEN] = "";

	if (len >= sizeof(address))
		return false;
	memcpy(address, *text, len);
	if (inet_pton(family, address, ip->bytes) != 1)
		return false;
	ip->family = family;
	*text += len;
	return true;
}

bool read_subnet(const char **text, struct ibs_subnet *subnet)
{
	long prefix;

	*subnet = (struct ibs_subnet) {};
	if (!read_ip(text, &subnet->ip))
		return false;
	subnet->prefix = subnet->ip.family == AF_INET ? 32 : 128;
	if (**text != '/')
		return true;

	++*text;
	prefix = read_decimal(text, subnet->prefix);
	if (prefix < 0)
		return false;
	subnet->prefix = prefix;
	return true;
}
