// SPDX-License-Identifier: GPL-2.0
/* The address family, and the socket's entry points on the data path. */
#include <linux/module.h>

#include "socket/sock.h"
#include "stream/lend.h"

static int ibs_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	return ibs_stream_sendmsg(&ibs_sk(sock->sk)->stream, msg, len);
}

/* The error queue has only receipts. They come as they do on TCP of the socket's family. */
static noinline int ibs_recv_receipt(struct sock *sk, struct msghdr *msg, size_t len)
{
	if (READ_ONCE(ibs_sk(sk)->family) == AF_INET6)
		return sock_recv_errqueue(sk, msg, len, SOL_IPV6, IPV6_RECVERR);
	return sock_recv_errqueue(sk, msg, len, SOL_IP, IP_RECVERR);
}

static int ibs_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags)
{
	if (unlikely(flags & MSG_ERRQUEUE))
		return ibs_recv_receipt(sock->sk, msg, len);
	return ibs_stream_recvmsg(&ibs_sk(sock->sk)->stream, msg, len, flags);
}

static void __maybe_unused ibs_splice_eof(struct socket *sock)
{
	ibs_stream_splice_eof(&ibs_sk(sock->sk)->stream);
}

static __poll_t ibs_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct ibs_sock *isk = ibs_sk(sock->sk);

	sock_poll_wait(file, sock, wait);
	if (READ_ONCE(isk->sk.sk_state) == TCP_LISTEN)
		return ibs_listener_is_ready(&isk->listener) ? EPOLLIN | EPOLLRDNORM : 0;
	return ibs_stream_poll(&isk->stream);
}

/* As for TCP, the mark is capped at what the window can deliver. */
static int ibs_set_rcvlowat(struct sock *sk, int bytes)
{
	WRITE_ONCE(sk->sk_rcvlowat, clamp(bytes, 1, ibs_recv_limit(sk) / 2));
	sk->sk_state_change(sk);
	return 0;
}

static const struct proto_ops ibs_socket_ops = {
	.family		= PF_IBS,
	.owner		= THIS_MODULE,
	.release	= ibs_socket_release,
	.bind		= ibs_socket_bind,
	.connect	= ibs_socket_connect,
	.socketpair	= sock_no_socketpair,
	.accept		= ibs_socket_accept,
	.getname	= ibs_socket_getname,
	.poll		= ibs_poll,
	.ioctl		= ibs_ioctl,
#ifdef CONFIG_COMPAT
	.compat_ioctl	= ibs_compat_ioctl,
#endif
	.listen		= ibs_socket_listen,
	.shutdown	= ibs_socket_shutdown,
	.setsockopt	= ibs_setsockopt,
	.getsockopt	= ibs_getsockopt,
	.sendmsg	= ibs_sendmsg,
	.recvmsg	= ibs_recvmsg,
	.mmap		= sock_no_mmap,
	.set_rcvlowat	= ibs_set_rcvlowat,
	IBS_SENDPAGE_OP(ibs_lend_page)
	IBS_SPLICE_EOF_OP(ibs_splice_eof)
};

static int ibs_create(struct net *net, struct socket *sock, int protocol, int kern)
{
	if (sock->type != SOCK_STREAM)
		return -ESOCKTNOSUPPORT;
	if (protocol && protocol != AF_INET && protocol != AF_INET6 && protocol != IPPROTO_TCP)
		return -EPROTONOSUPPORT;

	sock->ops = &ibs_socket_ops;
	sock->state = SS_UNCONNECTED;
	return ibs_sock_alloc(net, sock, protocol, kern) ? 0 : -ENOMEM;
}

static const struct net_proto_family ibs_family = {
	.family	= PF_IBS,
	.owner	= THIS_MODULE,
	.create	= ibs_create,
};

int ibs_family_init(void)
{
	int err = proto_register(&ibs_proto, 1);

	if (err)
		return err;
	err = sock_register(&ibs_family);
	if (err)
		proto_unregister(&ibs_proto);
	return err;
}

void ibs_family_exit(void)
{
	sock_unregister(PF_IBS);
	proto_unregister(&ibs_proto);
}
