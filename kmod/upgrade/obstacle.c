// SPDX-License-Identifier: GPL-2.0
#include <net/rtnetlink.h>

#include "device/device.h"
#include "upgrade/obstacle.h"
#include "upgrade/tcp.h"

/* Nothing tells an upper layer when these are set, so every call looks. Takes no lock. */
const struct ibs_obstacle *ibs_obstacle_at_a_glance(const struct sock *sk)
{
	if (rcu_access_pointer(sk->sk_filter))
		return IBS_OBSTACLE(PROTECTED, "it has a socket filter");
	if (READ_ONCE(tcp_sk(sk)->urg_data))
		return IBS_OBSTACLE(NEEDS_TCP, "it uses urgent data");
	if (READ_ONCE(sk->sk_tsflags) || sock_flag(sk, SOCK_RCVTSTAMP))
		return IBS_OBSTACLE(NEEDS_TCP, "it uses timestamps");
	if (READ_ONCE(sk->sk_max_pacing_rate) != ~0UL)
		return IBS_OBSTACLE(NEEDS_TCP, "it uses SO_MAX_PACING_RATE");
	if (READ_ONCE(sk->sk_peek_off) >= 0)
		return IBS_OBSTACLE(NEEDS_TCP, "it uses SO_PEEK_OFF");
	if (tcp_sk(sk)->fastopen_connect)
		return IBS_OBSTACLE(NEEDS_TCP, "it uses fast open");
	if (READ_ONCE(sk->sk_user_data) || READ_ONCE(sk->sk_allocation) != GFP_KERNEL)
		return IBS_OBSTACLE(NEEDS_TCP, "a part of the kernel has taken it over");
	return NULL;
}

/* For a message that is being sent. */
const struct ibs_obstacle *ibs_obstacle_in_message(const struct sock *sk, const struct msghdr *msg)
{
	if (msg->msg_flags & MSG_OOB)
		return IBS_OBSTACLE(NEEDS_TCP, "it uses urgent data");
	if (msg->msg_flags & MSG_FASTOPEN)
		return IBS_OBSTACLE(NEEDS_TCP, "it uses fast open");
	if (!IBS_HAS_RECEIPTS && (msg->msg_flags & MSG_ZEROCOPY) && sock_flag(sk, SOCK_ZEROCOPY))
		return IBS_OBSTACLE(NEEDS_TCP, "it uses MSG_ZEROCOPY");
	if (msg->msg_controllen)
		return IBS_OBSTACLE(NEEDS_TCP, "it sends control messages");
	return NULL;
}

const struct ibs_obstacle *ibs_obstacle_in_names(const struct sock *sk)
{
	struct ibs_addr local, peer;

	ibs_tcp_names(sk, &local, &peer);
	if (peer.port && (ibs_addr_is_loopback(&local) || ibs_addr_is_loopback(&peer)))
		return IBS_OBSTACLE(LOOPBACK, NULL);
	return NULL;
}

static bool ibs_tcp_has_key(const struct tcp_sock *tp)
{
#ifdef CONFIG_TCP_MD5SIG
	const struct tcp_md5sig_info *md5 = rcu_dereference_protected(tp->md5sig_info, true);

	if (md5 && !hlist_empty(&md5->head))
		return true;
#endif
#ifdef CONFIG_TCP_AO
	if (rcu_access_pointer(tp->ao_info))
		return true;
#endif
	return false;
}

static const struct ibs_obstacle *ibs_obstacle_in_options(const struct sock *sk)
{
	const struct ipv6_pinfo *ipv6 = sk->sk_family == AF_INET6 ? inet6_sk(sk) : NULL;

	sock_owned_by_me(sk);

	if (ibs_tcp_has_key(tcp_sk(sk)))
		return IBS_OBSTACLE(PROTECTED, "it has a TCP key");
	if (inet_sk(sk)->min_ttl || (ipv6 && ipv6->min_hopcount))
		return IBS_OBSTACLE(PROTECTED, "it asks for a minimum TTL");
#ifdef CONFIG_XFRM
	if (rcu_access_pointer(sk->sk_policy[0]) || rcu_access_pointer(sk->sk_policy[1]))
		return IBS_OBSTACLE(TUNNEL, "it has an IPsec policy");
#endif
	if (rcu_access_pointer(inet_sk(sk)->inet_opt) || (ipv6 && rcu_access_pointer(ipv6->opt)))
		return IBS_OBSTACLE(NEEDS_TCP, "it uses IP options");
	/* With both halves shut down, TCP would take a return's copies for new data, and reset. */
	if ((sk->sk_shutdown & RCV_SHUTDOWN) && !ibs_tcp_look(sk).is_over)
		return IBS_OBSTACLE(NEEDS_TCP, "it is shut down for reading");
	return NULL;
}

/* RoCE has addresses on every interface above its own, but does not encapsulate as they do. */
static bool ibs_is_tunnel(const struct net_device *dev)
{
	static const char *const kinds[] = {
		"erspan", "geneve", "gretap", "ip6erspan", "ip6gretap", "macsec", "vxlan",
	};

	if (dev->type != ARPHRD_ETHER && dev->type != ARPHRD_INFINIBAND &&
	    dev->type != ARPHRD_LOOPBACK)
		return true;
	return dev->rtnl_link_ops &&
	       match_string(kinds, ARRAY_SIZE(kinds), dev->rtnl_link_ops->kind) >= 0;
}

static const struct ibs_obstacle *ibs_obstacle_in_route(struct sock *sk, int *ifindex)
{
	const struct dst_entry *route;
	bool is_tunnel = false;

	/* This replaces a route that a change of routes or of IPsec policies has made stale. */
	if (inet_csk(sk)->icsk_af_ops->rebuild_header(sk))
		return NULL;

	rcu_read_lock();
	route = __sk_dst_get(sk);
	if (route) {
		is_tunnel = dst_xfrm(route) || route->lwtstate || ibs_is_tunnel(route->dev);
		*ifindex = route->dev->ifindex;
	}
	rcu_read_unlock();
	return is_tunnel ? IBS_OBSTACLE(TUNNEL, NULL) : NULL;
}

/* Looks at everything. If there is none, *@ifindex is where TCP's packets leave, or 0. */
const struct ibs_obstacle *ibs_obstacle_find(struct sock *sk, int *ifindex)
{
	const struct ibs_obstacle *obstacle = NULL;

	*ifindex = 0;
	lock_sock(sk);
	if (sk->sk_state != TCP_CLOSE)
		obstacle = ibs_obstacle_at_a_glance(sk) ?: ibs_obstacle_in_names(sk) ?:
			   ibs_obstacle_in_options(sk) ?: ibs_obstacle_in_route(sk, ifindex);
	release_sock(sk);
	return obstacle;
}

struct ibs_port_check {
	struct ibs_addr local;
	int ifindex;
	enum ibs_reason reason;
};

static int ibs_check_address(const struct ibs_port_address *address, void *context)
{
	struct ibs_port_check *check = context;

	if (!ipv6_addr_equal(&address->addr.ip, &check->local.ip))
		return 0;

	/* A connection to the host's own address leaves by the loopback interface. */
	if (check->ifindex == address->dev->ifindex || check->ifindex == LOOPBACK_IFINDEX)
		check->reason = IBS_REASON_NONE;
	else
		check->reason = IBS_REASON_NO_MATCH;
	return !check->reason;
}

static int ibs_check_addresses(const struct ibs_port *port, void *check)
{
	return port->number && ibs_port_walk_addresses(port, ibs_check_address, check);
}

/* A lane must go the way that TCP does, by @ifindex. Returns the reason if it cannot for now. */
enum ibs_reason ibs_check_port(const struct sock *sk, int ifindex)
{
	struct ibs_port_check check = { .ifindex = ifindex, .reason = IBS_REASON_NO_DEVICE };
	struct ibs_addr peer;

	if (!ifindex)
		return IBS_REASON_NO_ROUTE;

	ibs_tcp_names(sk, &check.local, &peer);
	ibs_devices_walk(sock_net(sk), ibs_check_addresses, &check);
	return check.reason;
}
