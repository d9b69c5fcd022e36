// SPDX-License-Identifier: GPL-2.0
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/route.h>
#include <rdma/ib_cache.h>

#include "route.h"

struct rdma_cm_id *ibs_id_create(struct net *net, rdma_cm_event_handler handler, void *context)
{
	return rdma_create_id(net, handler, context, RDMA_PS_TCP, IB_QPT_RC);
}

int ibs_id_bind(struct rdma_cm_id *id, const struct ibs_addr *addr)
{
	union ibs_sockaddr sa;

	ibs_addr_export(addr, &sa.sa, ibs_addr_family(addr));
	return rdma_bind_addr(id, &sa.sa);
}

u16 ibs_id_port(const struct rdma_cm_id *id)
{
	const struct sockaddr *sa = (const struct sockaddr *)&id->route.addr.src_addr;
	struct ibs_addr addr;

	ibs_addr_import(&addr, sa, sa->sa_family);
	return addr.port;
}

static bool ibs_has_ipv6(void)
{
	return IS_REACHABLE(CONFIG_IPV6) && ipv6_mod_enabled();
}

bool ibs_route_is_local(struct net *net, const struct ibs_addr *addr)
{
	struct net_device *dev;
	bool local;

	if (ibs_addr_is_v4(addr))
		return inet_addr_type(net, ibs_addr_v4(addr)) == RTN_LOCAL;
	if (!ibs_has_ipv6())
		return false;

	rcu_read_lock();
	dev = dev_get_by_index_rcu(net, addr->scope);
	local = (dev || !addr->scope) && ipv6_chk_addr(net, &addr->ip, dev, false);
	rcu_read_unlock();
	return local;
}

static int ibs_route_source_v4(const struct sock *sk, struct ibs_addr *source,
			       const struct ibs_addr *peer)
{
	struct flowi4 flow = {
		.flowi4_oif = READ_ONCE(sk->sk_bound_dev_if),
		.flowi4_mark = READ_ONCE(sk->sk_mark),
		.saddr = ibs_addr_v4(source),
		.daddr = ibs_addr_v4(peer),
	};
	struct rtable *route = ip_route_output_key(sock_net(sk), &flow);
	bool unicast;

	if (IS_ERR(route))
		return PTR_ERR(route);
	unicast = !(route->rt_flags & (RTCF_MULTICAST | RTCF_BROADCAST));
	ip_rt_put(route);

	ipv6_addr_set_v4mapped(flow.saddr, &source->ip);
	return unicast && flow.saddr ? 0 : -ENETUNREACH;
}

static int ibs_route_source_v6(const struct sock *sk, struct ibs_addr *source,
			       const struct ibs_addr *peer)
{
	struct flowi6 flow = {
		.flowi6_oif = peer->scope ?: READ_ONCE(sk->sk_bound_dev_if),
		.flowi6_mark = READ_ONCE(sk->sk_mark),
		.saddr = source->ip,
		.daddr = peer->ip,
	};
	struct dst_entry *route;

	if (!ibs_has_ipv6() || ipv6_addr_is_multicast(&peer->ip))
		return -ENETUNREACH;

	route = ip6_dst_lookup_flow(sock_net(sk), NULL, &flow, NULL);
	if (IS_ERR(route))
		return PTR_ERR(route);

	source->ip = flow.saddr;
	if (ibs_addr_needs_scope(source) && !source->scope)
		source->scope = flow.flowi6_oif ?: route->dev->ifindex;
	dst_release(route);
	return 0;
}

/*
 * Checks that there is a route to @peer, and replaces a wildcard @source with
 * the address that TCP would use. The two are of one family.
 */
int ibs_route_source(const struct sock *sk, struct ibs_addr *source, const struct ibs_addr *peer)
{
	if (ibs_addr_is_v4(peer))
		return ibs_route_source_v4(sk, source, peer);
	return ibs_route_source_v6(sk, source, peer);
}

static int ibs_ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

static bool ibs_port_is_active(const struct rdma_cm_id *id)
{
	enum ib_port_state state;

	return !ib_get_cached_port_state(id->device, id->port_num, &state) &&
	       state == IB_PORT_ACTIVE;
}

/* -ENODEV unless an RDMA port has the local address @addr. */
int ibs_route_check_device(struct net *net, const struct ibs_addr *addr, bool must_be_active)
{
	struct rdma_cm_id *id = ibs_id_create(net, ibs_ignore_event, NULL);
	struct ibs_addr probe = *addr;
	int err;

	if (IS_ERR(id))
		return PTR_ERR(id);

	probe.port = 0;
	err = ibs_id_bind(id, &probe);
	if (!err && (!id->device || (must_be_active && !ibs_port_is_active(id))))
		err = -ENODEV;
	rdma_destroy_id(id);
	return err && err != -ENOMEM ? -ENODEV : err;
}

static bool ibs_nth_v4(struct net_device *dev, unsigned int *n, struct ibs_addr *addr)
{
	struct in_device *in_dev = __in_dev_get_rcu(dev);
	const struct in_ifaddr *ifa;

	if (!in_dev)
		return false;

	in_dev_for_each_ifa_rcu(ifa, in_dev) {
		if (!ipv4_is_loopback(ifa->ifa_local) && !(*n)--) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &addr->ip);
			return true;
		}
	}
	return false;
}

static bool ibs_nth_v6(struct net_device *dev, unsigned int *n, struct ibs_addr *addr)
{
	struct inet6_dev *in6_dev = __in6_dev_get(dev);
	struct inet6_ifaddr *ifa;
	bool found = false;

	if (!in6_dev)
		return false;

	read_lock_bh(&in6_dev->lock);
	list_for_each_entry(ifa, &in6_dev->addr_list, if_list) {
		if (!ipv6_addr_loopback(&ifa->addr) && !(ifa->flags & IFA_F_TENTATIVE) && !(*n)--) {
			addr->ip = ifa->addr;
			addr->scope = ibs_addr_needs_scope(addr) ? dev->ifindex : 0;
			found = true;
			break;
		}
	}
	read_unlock_bh(&in6_dev->lock);
	return found;
}

/* By index, because trying an address sleeps and so cannot hold a place in the list. */
static bool ibs_nth_address(struct net *net, int family, unsigned int n, struct ibs_addr *addr)
{
	struct net_device *dev;
	bool found = false;

	*addr = (struct ibs_addr) {};
	rcu_read_lock();
	for_each_netdev_rcu(net, dev) {
		if (!netif_running(dev))
			continue;
		found = family == AF_INET ? ibs_nth_v4(dev, &n, addr) : ibs_nth_v6(dev, &n, addr);
		if (found)
			break;
	}
	rcu_read_unlock();
	return found;
}

/* Finds a local address on an active RDMA port, to carry a loopback connection. */
int ibs_route_find_carrier(struct net *net, struct ibs_addr *carrier)
{
	static const int families[] = { AF_INET, AF_INET6 };
	unsigned int i, n;
	int err;

	for (i = 0; i < ARRAY_SIZE(families); i++) {
		for (n = 0; ibs_nth_address(net, families[i], n, carrier); n++) {
			err = ibs_route_check_device(net, carrier, true);
			if (err != -ENODEV)
				return err;
		}
	}
	return -ENODEV;
}
