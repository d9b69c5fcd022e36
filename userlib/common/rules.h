/* SPDX-License-Identifier: MIT */
/* The rules of "ibs run": the command checks them, and the preload library applies them. */
#ifndef RULES_H
#define RULES_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define PORTS_VARIABLE	"IBS_RUN_PORTS"
#define NETS_VARIABLE	"IBS_RUN_NETS"
#define MAX_NETS	256

struct rules {
	bool has_ports;
	uint8_t ports[(UINT16_MAX + 1) / 8];
	size_t nr_nets;
	struct net {
		struct in6_addr ip;	/* IPv4 is mapped */
		unsigned int prefix;
	} nets[MAX_NETS];
};

/* Each adds a list with commas, and returns its first bad entry, or NULL. */
const char *rules_add_ports(struct rules *rules, const char *list);
const char *rules_add_nets(struct rules *rules, const char *list);

/* An address must meet each kind of rule that there is. */
bool rules_match(const struct rules *rules, const struct sockaddr *address, socklen_t len);

#endif
