// SPDX-License-Identifier: GPL-2.0
#include <linux/security.h>

#include "memory/region_table.h"
#include "socket/sock.h"

/* By number, until they are released. */
static DEFINE_XARRAY_ALLOC1(ibs_socks);
static u32 ibs_next_sock;

/* The program can go on deregistering after the connection has let its domain go. */
void ibs_sock_hold_domain(struct ibs_sock *isk, struct ibs_conn *conn)
{
	lockdep_assert_held(&conn->lock);

	if (!isk->domain)
		isk->domain = ibs_domain_get(conn->domain);
}

/* The program will take its memory back, though the connection may outlive the socket. */
static void ibs_sock_drop_private_domain(struct ibs_sock *isk, struct ibs_conn *conn)
{
	if (!isk->domain || !isk->domain->is_private)
		return;

	if (!ibs_regions_revoke(isk->domain))
		ibs_conn_abort(conn);
	ibs_domain_put(isk->domain);
	isk->domain = NULL;
}

/* Takes over the owner's reference. The caller holds the connection's lock. */
void ibs_sock_adopt(struct ibs_sock *isk, struct ibs_conn *conn)
{
	ibs_conn_set_options(conn, &isk->options);
	ibs_stream_adopt(&isk->stream, conn);
}

/* Closes the connection, if there is one, and returns the owner's reference. */
struct ibs_conn *ibs_sock_disown(struct ibs_sock *isk, bool reset)
{
	struct ibs_conn *conn = ibs_stream_disown(&isk->stream);

	if (!conn)
		return NULL;

	ibs_sock_drop_private_domain(isk, conn);
	ibs_conn_close(conn, reset);
	return conn;
}

/* Collects the options that the core keeps, and passes all to whoever acts on them. */
void ibs_sock_sync_options(struct ibs_sock *isk)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);
	struct sock *sk = &isk->sk;

	isk->options.keepalive = sock_flag(sk, SOCK_KEEPOPEN);
	isk->options.send_limit = ibs_send_limit(sk);
	isk->options.recv_limit = ibs_recv_limit(sk);

	if (sk->sk_state == TCP_LISTEN)
		ibs_listener_configure(&isk->listener, sk->sk_max_ack_backlog, &isk->settings,
				       &isk->options);
	if (!conn)
		return;

	ibs_conn_lock(conn);
	ibs_conn_set_options(conn, &isk->options);
	ibs_conn_unlock(conn);
}

/* The core calls this before it sets the flag. */
static void ibs_sock_set_keepalive(struct sock *sk, int on)
{
	sock_valbool_flag(sk, SOCK_KEEPOPEN, on);
	ibs_sock_sync_options(ibs_sk(sk));
}

static void ibs_sock_child_ready(struct ibs_listener *listener)
{
	struct sock *sk = &container_of(listener, struct ibs_sock, listener)->sk;

	sk->sk_data_ready(sk);
}

static void ibs_sock_destruct(struct sock *sk)
{
	skb_queue_purge(&sk->sk_error_queue);
}

struct proto ibs_proto = {
	.name		= "IBS",
	.owner		= THIS_MODULE,
	.obj_size	= sizeof(struct ibs_sock),
	.keepalive	= ibs_sock_set_keepalive,
};

struct sock *ibs_sock_alloc(struct net *net, struct socket *sock, int protocol, bool kern)
{
	struct sock *sk = sk_alloc(net, PF_IBS, GFP_KERNEL_ACCOUNT, &ibs_proto, kern);
	struct ibs_sock *isk;

	if (!sk)
		return NULL;

	sock_init_data(sock, sk);
	ibs_claim_sol_socket(sock);
	ibs_allow_zero_copy(sock);
	sk->sk_destruct = ibs_sock_destruct;
	/* Never IPPROTO_TCP: BPF helpers would take this for a struct tcp_sock. */
	sk->sk_protocol = protocol == IPPROTO_TCP ? 0 : protocol;
	/* The kernel keeps these doubled. */
	sk->sk_sndbuf = 2 * IBS_DEFAULT_SEND_LIMIT;
	sk->sk_rcvbuf = 2 * IBS_DEFAULT_RECV_LIMIT;
	sk->sk_state_change = ibs_wake_sock;
	/* Called when SO_SNDBUF is set. The core's own would claim that there is room. */
	sk->sk_write_space = ibs_wake_sock;
	sock_set_flag(sk, SOCK_KEEPOPEN);
	/* A filter would see no packet. The lock makes the core refuse one, on every kernel. */
	sock_set_flag(sk, SOCK_FILTER_LOCKED);

	isk = ibs_sk(sk);
	ibs_stream_init(&isk->stream, sk);
	ibs_interrupted_init(&isk->interrupted);
	isk->family = sk->sk_protocol;
	isk->local = ibs_addr_any(isk->family);
	ibs_listener_init(&isk->listener, ibs_sock_child_ready);
	ibs_settings_init(&isk->settings);
	ibs_timer_default_options(&isk->options);
	isk->options.resume = 1;
	isk->quickack = 1;
#if IS_ENABLED(CONFIG_IPV6)
	isk->v6only = READ_ONCE(net->ipv6.sysctl.bindv6only);
#endif

	if (xa_alloc_cyclic(&ibs_socks, &isk->number, isk, xa_limit_32b, &ibs_next_sock,
			    GFP_KERNEL) < 0) {
		sock->sk = NULL;
		sock_orphan(sk);
		sock_put(sk);
		return NULL;
	}
	return sk;
}

/* Before the socket's own reference goes. */
void ibs_sock_unlist(struct ibs_sock *isk)
{
	xa_erase(&ibs_socks, isk->number);
}

/* The first socket of @net from *@index on, which is moved to it. For sock_put(). */
struct ibs_sock *ibs_sock_get_next(const struct net *net, unsigned long *index)
{
	struct ibs_sock *isk;

	for (;; (*index)++) {
		bool ours;

		xa_lock(&ibs_socks);
		isk = xa_find(&ibs_socks, index, ULONG_MAX, XA_PRESENT);
		ours = isk && net_eq(sock_net(&isk->sk), net);
		if (ours)
			sock_hold(&isk->sk);
		xa_unlock(&ibs_socks);
		if (ours || !isk)
			return isk;
		cond_resched();
	}
}

/* Gives an accepted socket what it would inherit from a TCP listener. */
void ibs_sock_inherit(struct ibs_sock *child, struct ibs_sock *parent)
{
	static const enum sock_flags flags[] = {
		SOCK_KEEPOPEN, SOCK_LINGER, SOCK_URGINLINE, SOCK_ZEROCOPY,
	};
	struct sock *to = &child->sk, *from = &parent->sk;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(flags); i++)
		sock_valbool_flag(to, flags[i], sock_flag(from, flags[i]));
	to->sk_reuse = from->sk_reuse;
	to->sk_reuseport = from->sk_reuseport;
	to->sk_bound_dev_if = from->sk_bound_dev_if;
	to->sk_userlocks = from->sk_userlocks;
	to->sk_sndbuf = from->sk_sndbuf;
	to->sk_rcvbuf = from->sk_rcvbuf;
	to->sk_rcvlowat = from->sk_rcvlowat;
	to->sk_sndtimeo = READ_ONCE(from->sk_sndtimeo);
	to->sk_rcvtimeo = READ_ONCE(from->sk_rcvtimeo);
	to->sk_lingertime = READ_ONCE(from->sk_lingertime);
	to->sk_priority = READ_ONCE(from->sk_priority);
	to->sk_mark = READ_ONCE(from->sk_mark);
#ifdef CONFIG_NET_RX_BUSY_POLL
	to->sk_ll_usec = READ_ONCE(from->sk_ll_usec);
#endif
	security_sk_clone(from, to);

	child->family = parent->family;
	child->binding = ibs_binding_get(parent->binding);
	child->keeps_binding = true;
	child->domain = ibs_domain_get(parent->domain);
	child->settings = parent->settings;
	child->options = parent->options;
	child->v6only = parent->v6only;
	child->freebind = parent->freebind;
	child->tos = parent->tos;
	child->tclass = parent->tclass;
	child->hints = parent->hints;
}
