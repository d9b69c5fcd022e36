// SPDX-License-Identifier: GPL-2.0
/*
 * The system calls that name, make and end connections.
 *
 * sk_state is TCP_LISTEN or TCP_CLOSE; a connection keeps its own state.
 * sock->state records how far the program's connect() calls have got.
 */
#include "cm/connect.h"
#include "cm/id.h"
#include "cm/path.h"
#include "socket/sock.h"

/* Checks a user's address as TCP does, and returns its family. */
static int ibs_parse_address(struct ibs_sock *isk, struct ibs_addr *addr,
			     const struct sockaddr *sa, int len)
{
	int family = isk->family;
	union ibs_sockaddr copy = {};

	if (len < offsetofend(struct sockaddr, sa_family))
		return -EINVAL;
	if (family == AF_UNSPEC)
		family = sa->sa_family == AF_INET6 ? AF_INET6 : AF_INET;
	if (len < (family == AF_INET ? sizeof(struct sockaddr_in) : SIN6_LEN_RFC2133))
		return -EINVAL;

	memcpy(&copy, sa, min_t(size_t, len, sizeof(copy)));
	ibs_addr_import(addr, &copy.sa, family);
	if (sa->sa_family != family &&
	    !(sa->sa_family == AF_UNSPEC && family == AF_INET && ibs_addr_is_any(addr)))
		return -EAFNOSUPPORT;

	if (ibs_addr_needs_scope(addr) && !addr->scope)
		addr->scope = READ_ONCE(isk->sk.sk_bound_dev_if);
	return ibs_addr_needs_scope(addr) && !addr->scope ? -EINVAL : family;
}

static struct ibs_claim ibs_claim_of(struct ibs_sock *isk, const struct ibs_addr *addr)
{
	struct sock *sk = &isk->sk;

	return (struct ibs_claim) {
		.addr = *addr,
		.ifindex = READ_ONCE(sk->sk_bound_dev_if),
		.uid = SOCK_INODE(sk->sk_socket)->i_uid,
		.v6only = isk->v6only,
		.reuse_addr = sk->sk_reuse,
		.reuse_port = sk->sk_reuseport,
	};
}

static int ibs_take_binding(struct ibs_sock *isk, const struct ibs_addr *addr)
{
	struct ibs_claim claim = ibs_claim_of(isk, addr);
	struct ibs_binding *binding = ibs_bind(sock_net(&isk->sk), &claim);

	if (IS_ERR(binding))
		return PTR_ERR(binding);
	isk->binding = binding;
	isk->local = binding->claim.addr;
	isk->keeps_binding = addr->port;
	return 0;
}

static void ibs_drop_binding(struct ibs_sock *isk)
{
	if (isk->binding)
		ibs_binding_put(isk->binding);
	isk->binding = NULL;
}

static int ibs_check_bindable(struct ibs_sock *isk, const struct ibs_addr *addr, int family)
{
	struct net *net = sock_net(&isk->sk);
	int err;

	if (family == AF_INET6 &&
	    (ipv6_addr_is_multicast(&addr->ip) || (isk->v6only && ibs_addr_is_v4(addr))))
		return -EINVAL;
	if (ibs_addr_is_any(addr) || isk->freebind ||
	    (ibs_addr_is_v4(addr) && READ_ONCE(net->ipv4.sysctl_ip_nonlocal_bind)))
		return 0;
	if (!ibs_addr_is_local(net, addr))
		return -EADDRNOTAVAIL;
	if (ibs_addr_is_loopback(addr))
		return 0;

	err = ibs_check_rdma_address(net, addr);
	if (err != -ENODEV)
		return err;
	ibs_failure_set(&isk->failure, IBS_REASON_NO_DEVICE);
	return -EADDRNOTAVAIL;
}

static int ibs_bind_locked(struct ibs_sock *isk, const struct sockaddr *sa, int len)
{
	struct ibs_addr addr;
	int family = ibs_parse_address(isk, &addr, sa, len);
	int err;

	sock_owned_by_me(&isk->sk);

	if (family < 0)
		return family;
	err = ibs_check_bindable(isk, &addr, family);
	if (err)
		return err;
	if (isk->binding || ibs_sock_conn(isk))
		return -EINVAL;

	err = ibs_take_binding(isk, &addr);
	if (!err)
		isk->family = family;
	return err;
}

int ibs_socket_bind(struct socket *sock, struct IBS_CALLER_SOCKADDR *sa, int len)
{
	int err;

	lock_sock(sock->sk);
	err = ibs_bind_locked(ibs_sk(sock->sk), (struct sockaddr *)sa, len);
	release_sock(sock->sk);
	return err;
}

static void ibs_stop_listening(struct ibs_sock *isk)
{
	sock_owned_by_me(&isk->sk);

	WRITE_ONCE(isk->sk.sk_state, TCP_CLOSE);
	ibs_listener_stop(&isk->listener, isk->binding);
}

/* Ends the connection at once, for the calls that still sleep on it too. */
static void ibs_abandon_conn(struct ibs_sock *isk, struct ibs_conn *conn)
{
	ibs_conn_lock(conn);
	ibs_conn_fail(conn, IBS_REASON_ABORTED);
	if (!ibs_conn_failed(conn))
		ibs_conn_write_to_closed(conn);
	isk->failure = conn->failure;
	ibs_conn_unlock(conn);
	ibs_conn_put(ibs_sock_disown(isk, true));
}

/* Makes the socket as it was before listen() or connect(). */
static void ibs_disconnect(struct socket *sock)
{
	struct sock *sk = sock->sk;
	struct ibs_sock *isk = ibs_sk(sk);
	struct ibs_conn *conn = ibs_sock_conn(isk);

	if (sk->sk_state == TCP_LISTEN)
		ibs_stop_listening(isk);
	if (conn)
		ibs_abandon_conn(isk, conn);
	if (!isk->keeps_binding)
		ibs_drop_binding(isk);

	WRITE_ONCE(sk->sk_shutdown, 0);
	sock->state = SS_UNCONNECTED;
	sk->sk_state_change(sk);
}

/* Completes @local and @peer as TCP would, but for a wildcard source. */
static int ibs_choose_addresses(struct ibs_sock *isk, struct ibs_addr *local,
				struct ibs_addr *peer, int family)
{
	int version = ibs_addr_family(peer);

	if (family == AF_INET6 && version == AF_INET && isk->v6only)
		return -ENETUNREACH;
	if (ibs_addr_is_any(&isk->local))
		*local = ibs_addr_any(version);
	else if (ibs_addr_family(&isk->local) == version)
		*local = isk->local;
	else
		return version == AF_INET ? -ENETUNREACH : -EAFNOSUPPORT;
	local->port = isk->binding ? isk->local.port : 0;

	if (ibs_addr_is_any(peer))
		peer->ip = ibs_addr_is_any(local) ? ibs_addr_loopback(version).ip : local->ip;
	if (ibs_addr_is_loopback(local) && !ibs_addr_is_local(sock_net(&isk->sk), peer))
		return -EINVAL;
	return 0;
}

/* Finds the path and makes the connection, which is locked. An error comes with isk->failure. */
static struct ibs_conn *ibs_create_conn(struct ibs_sock *isk, struct ibs_path *path)
{
	struct ibs_conn_params params = { .handshake = IBS_STATE_CONNECTING };
	struct ibs_account account;
	struct ibs_conn *conn;
	int err;

	path->key.net = sock_net(&isk->sk);
	path->key.ifindex = READ_ONCE(isk->sk.sk_bound_dev_if);
	path->key.mark = READ_ONCE(isk->sk.sk_mark);
	path->may_spread = !isk->domain;
	err = ibs_path_choose(path, &isk->settings, &isk->failure);
	if (err)
		return ERR_PTR(err);
	if (ibs_account_open(&account, sock_net(&isk->sk))) {
		ibs_failure_set(&isk->failure, IBS_REASON_NO_RESOURCES);
		return ERR_PTR(-ENOMEM);
	}

	ibs_sock_sync_options(isk);
	params.local = path->local;
	params.peer = path->peer;
	params.settings = isk->settings;
	params.options = isk->options;
	params.domain = isk->domain;
	params.account = &account;
	if (ibs_setting(&params.settings, IBS_TRAFFIC_CLASS) == IBS_AUTO)
		ibs_settings_set(&params.settings, IBS_TRAFFIC_CLASS,
				 ibs_addr_is_v4(&path->peer) ? isk->tos : isk->tclass,
				 &isk->failure);

	conn = ibs_conn_create(&params, &isk->failure);
	ibs_account_close(&account);
	return conn ?: ERR_PTR(-ibs_reason_errno(isk->failure.reason));
}

static int ibs_start_connect(struct ibs_sock *isk, const struct sockaddr *sa, int len)
{
	struct net *net = sock_net(&isk->sk);
	struct ibs_conn *conn;
	struct ibs_path path;
	int family, err;

	sock_owned_by_me(&isk->sk);

	family = ibs_parse_address(isk, &path.peer, sa, len);
	if (family < 0)
		return family;
	err = ibs_choose_addresses(isk, &path.local, &path.peer, family);
	if (err)
		return err;

	isk->last_peer = path.peer;
	conn = ibs_create_conn(isk, &path);
	if (IS_ERR(conn)) {
		ibs_count_failure(net, 0, false, &path.local, &path.peer, &isk->failure);
		return PTR_ERR(conn);
	}

	if (isk->family == AF_UNSPEC)
		isk->local = ibs_addr_any(family);
	isk->family = family;
	WRITE_ONCE(isk->sk.sk_err, 0);
	ibs_failure_set(&isk->failure, IBS_REASON_NONE);

	ibs_sock_adopt(isk, conn);
	ibs_connect(conn, &path);
	ibs_sock_hold_domain(isk, conn);
	if (ibs_conn_failed(conn))
		err = sock_error(&isk->sk) ?: -ECONNABORTED;
	ibs_conn_unlock(conn);
	return err;
}

/* Returns 0 once the handshake is over either way, or @unfinished, or an error. */
static int ibs_await_handshake(struct sock *sk, struct ibs_conn *conn, long timeout,
			       int unfinished)
{
	int err = 0;

	release_sock(sk);
	ibs_conn_lock(conn);
	while (conn->state == IBS_STATE_CONNECTING) {
		err = ibs_may_sleep(timeout, unfinished);
		if (err)
			break;
		timeout = ibs_stream_sleep(&ibs_sk(sk)->stream, conn, NULL, timeout);
	}
	ibs_conn_unlock(conn);
	lock_sock(sk);
	return err;
}

static int ibs_finish_connect(struct socket *sock, long timeout, int unfinished)
{
	struct sock *sk = sock->sk;
	struct ibs_conn *conn = ibs_stream_get_conn(&ibs_sk(sk)->stream);
	int err = ibs_await_handshake(sk, conn, timeout, unfinished);

	if (conn != ibs_sock_conn(ibs_sk(sk))) {
		/* Another thread disconnected the socket, or saw the failure first. */
		err = sock_error(sk) ?: -ECONNABORTED;
	} else if (!err && conn->was_established) {
		sock->state = SS_CONNECTED;
	} else if (!err) {
		err = sock_error(sk) ?: -ECONNABORTED;
		ibs_disconnect(sock);
	}
	ibs_conn_put(conn);
	return err;
}

static int ibs_connect_locked(struct socket *sock, const struct sockaddr *sa, int len, int flags)
{
	long timeout = sock_sndtimeo(sock->sk, flags & O_NONBLOCK);
	struct ibs_sock *isk = ibs_sk(sock->sk);
	int err;

	if (len < offsetofend(struct sockaddr, sa_family))
		return -EINVAL;
	if (sa->sa_family == AF_UNSPEC) {
		ibs_disconnect(sock);
		return 0;
	}
	if (sock->state == SS_CONNECTED || isk->sk.sk_state == TCP_LISTEN)
		return -EISCONN;
	if (sock->state == SS_CONNECTING)
		return ibs_finish_connect(sock, timeout, -EALREADY);

	err = ibs_start_connect(isk, sa, len);
	if (err) {
		/* Like a missing route, what fails at once is the call's own error. */
		if (ibs_sock_conn(isk))
			ibs_disconnect(sock);
		return err;
	}
	sock->state = SS_CONNECTING;
	return timeout ? ibs_finish_connect(sock, timeout, -EINPROGRESS) : -EINPROGRESS;
}

int ibs_socket_connect(struct socket *sock, struct IBS_CALLER_SOCKADDR *sa, int len, int flags)
{
	int err;

	lock_sock(sock->sk);
	err = ibs_connect_locked(sock, (struct sockaddr *)sa, len, flags);
	release_sock(sock->sk);
	return err;
}

static int ibs_listen_locked(struct ibs_sock *isk, int backlog)
{
	struct sock *sk = &isk->sk;
	struct ibs_claim claim;
	int err;

	sock_owned_by_me(&isk->sk);

	WRITE_ONCE(sk->sk_max_ack_backlog, backlog);
	ibs_sock_sync_options(isk);
	if (sk->sk_state == TCP_LISTEN)
		return 0;

	if (!ibs_net_may_listen(sock_net(sk))) {
		ibs_failure_explain(&isk->failure, IBS_REASON_NO_DEVICE,
				    "this namespace has no address on an RDMA port");
		return -EADDRNOTAVAIL;
	}
	ibs_failure_set(&isk->failure, IBS_REASON_NONE);
	if (!isk->binding) {
		isk->local.port = 0;
		err = ibs_take_binding(isk, &isk->local);
		if (err)
			return err;
		isk->family = isk->family ?: AF_INET;
	}

	ibs_listener_configure(&isk->listener, backlog, &isk->settings, &isk->options);
	claim = ibs_claim_of(isk, &isk->local);
	err = ibs_listener_start(&isk->listener, sock_net(sk), isk->binding, &claim, isk->domain);
	if (err)
		return err;

	WRITE_ONCE(sk->sk_state, TCP_LISTEN);
	/* A connection may have come before poll() could see that this is a listener. */
	sk->sk_state_change(sk);
	return 0;
}

int ibs_socket_listen(struct socket *sock, int backlog)
{
	int err = -EINVAL;

	lock_sock(sock->sk);
	if (sock->state == SS_UNCONNECTED)
		err = ibs_listen_locked(ibs_sk(sock->sk), backlog);
	release_sock(sock->sk);
	return err;
}

/* Returns 0 with a connection ready and lock_sock() still held. */
static int ibs_await_child(struct sock *sk, long timeout)
{
	DEFINE_WAIT(wait);
	int err;

	for (;;) {
		prepare_to_wait_exclusive(sk_sleep(sk), &wait, TASK_INTERRUPTIBLE);
		if (sk->sk_state != TCP_LISTEN)
			err = -EINVAL;
		else if (ibs_listener_is_ready(&ibs_sk(sk)->listener))
			err = 0;
		else
			err = ibs_may_sleep(timeout, -EAGAIN) ?: 1;
		if (err <= 0)
			break;

		release_sock(sk);
		timeout = schedule_timeout(timeout);
		lock_sock(sk);
	}
	finish_wait(sk_sleep(sk), &wait);
	return err;
}

int ibs_socket_accept(struct socket *sock, struct socket *new, IBS_ACCEPT_PARAMS)
{
	struct sock *sk = sock->sk, *child;
	struct ibs_conn *conn;
	int err;

	lock_sock(sk);
	err = ibs_await_child(sk, sock_rcvtimeo(sk, IBS_ACCEPT_FLAGS & O_NONBLOCK));
	if (err)
		goto unlock;

	/* The socket comes first, so that a lack of memory loses no connection. */
	child = ibs_sock_alloc(sock_net(sk), new, sk->sk_protocol, IBS_ACCEPT_KERN);
	if (!child) {
		err = -ENOMEM;
		goto unlock;
	}
	ibs_sock_sync_options(ibs_sk(sk));
	/* A netlink dump can see the child already. */
	lock_sock_nested(child, SINGLE_DEPTH_NESTING);
	ibs_sock_inherit(ibs_sk(child), ibs_sk(sk));

	/* Only holders of lock_sock() take established connections. */
	conn = ibs_listener_take(&ibs_sk(sk)->listener);
	ibs_conn_lock(conn);
	ibs_sock_adopt(ibs_sk(child), conn);
	ibs_sock_hold_domain(ibs_sk(child), conn);
	ibs_conn_unlock(conn);
	ibs_sk(child)->local = ibs_sk(sk)->local;
	new->state = SS_CONNECTED;
	release_sock(child);
unlock:
	release_sock(sk);
	return err;
}

/* A @peer of 2 is SO_PEERNAME, which answers in any state. */
int ibs_socket_getname(struct socket *sock, struct sockaddr *sa, int peer)
{
	const unsigned long peerless = TCPF_CLOSE | TCPF_SYN_SENT;
	struct ibs_sock *isk = ibs_sk(sock->sk);
	struct ibs_conn *conn;
	int ret;

	lock_sock(sock->sk);
	conn = ibs_sock_conn(isk);
	if (!peer)
		ret = ibs_addr_export(conn ? &conn->local : &isk->local, sa, isk->family);
	else if (!conn || (peer == 1 && (BIT(ibs_sock_tcp_state(isk)) & peerless)))
		ret = -ENOTCONN;
	else
		ret = ibs_addr_export(&conn->peer, sa, isk->family);
	release_sock(sock->sk);
	return ret;
}

static void ibs_shutdown_conn(struct sock *sk, struct ibs_conn *conn)
{
	ibs_conn_lock(conn);
	ibs_conn_shutdown(conn, sk->sk_shutdown);
	ibs_conn_unlock(conn);
}

int ibs_socket_shutdown(struct socket *sock, int how)
{
	struct sock *sk = sock->sk;
	int mask, state;

	if (how < SHUT_RD || how > SHUT_RDWR)
		return -EINVAL;
	mask = how + 1;

	lock_sock(sk);
	state = ibs_sock_tcp_state(ibs_sk(sk));
	if (state == TCP_SYN_SENT || (state == TCP_LISTEN && (mask & RCV_SHUTDOWN))) {
		ibs_disconnect(sock);
	} else if (state != TCP_LISTEN) {
		WRITE_ONCE(sk->sk_shutdown, sk->sk_shutdown | mask);
		if (ibs_sock_conn(ibs_sk(sk)))
			ibs_shutdown_conn(sk, ibs_sock_conn(ibs_sk(sk)));
		sk->sk_state_change(sk);
	}
	release_sock(sk);
	return state == TCP_CLOSE ? -ENOTCONN : 0;
}

int ibs_socket_release(struct socket *sock)
{
	struct sock *sk = sock->sk;
	struct ibs_conn *conn;
	bool lingers;

	if (!sk)
		return 0;

	ibs_sock_unlist(ibs_sk(sk));
	ibs_interrupted_abort(&ibs_sk(sk)->interrupted);
	lock_sock(sk);
	lingers = sock_flag(sk, SOCK_LINGER);
	if (sk->sk_state == TCP_LISTEN)
		ibs_stop_listening(ibs_sk(sk));
	conn = ibs_sock_disown(ibs_sk(sk), lingers && !sk->sk_lingertime);
	ibs_drop_binding(ibs_sk(sk));
	ibs_domain_put(ibs_sk(sk)->domain);
	sock_orphan(sk);
	release_sock(sk);

	if (conn) {
		ibs_conn_lock_to_look(conn);
		ibs_tx_drop_socket_receipts(&conn->tx);
		ibs_conn_unlock(conn);
		if (lingers && sk->sk_lingertime && !(current->flags & PF_EXITING)) {
			ibs_conn_hurry_teardown(conn);
			wait_for_completion_interruptible_timeout(&conn->torn_down,
								  sk->sk_lingertime);
		}
		ibs_conn_put(conn);
	}
	sock->sk = NULL;
	sock_put(sk);
	return 0;
}
