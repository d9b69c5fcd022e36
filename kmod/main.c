// SPDX-License-Identifier: GPL-2.0
/* AF_IBS: stream sockets over RDMA. docs/architecture.md is the map. */
#include <linux/module.h>

#include "io.h"
#include "ioctl.h"
#include "sock.h"
#include "socket.h"
#include "sockopt.h"

static const struct proto_ops ibs_stream_ops = {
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
	IBS_SPLICE_EOF_OP(ibs_splice_eof)
};

static int ibs_create(struct net *net, struct socket *sock, int protocol, int kern)
{
	if (sock->type != SOCK_STREAM)
		return -ESOCKTNOSUPPORT;
	if (protocol && protocol != AF_INET && protocol != AF_INET6 && protocol != IPPROTO_TCP)
		return -EPROTONOSUPPORT;

	sock->ops = &ibs_stream_ops;
	sock->state = SS_UNCONNECTED;
	return ibs_sock_alloc(net, sock, protocol, kern) ? 0 : -ENOMEM;
}

static const struct net_proto_family ibs_family = {
	.family	= PF_IBS,
	.owner	= THIS_MODULE,
	.create	= ibs_create,
};

static int __init ibs_init(void)
{
	int err;

	err = ibs_conns_init();
	if (err)
		return err;
	err = ibs_devices_init();
	if (err)
		goto exit_conns;
	err = ibs_ports_init(ibs_listen_handler);
	if (err)
		goto exit_devices;
	err = proto_register(&ibs_proto, 1);
	if (err)
		goto exit_ports;
	err = sock_register(&ibs_family);
	if (err)
		goto unregister_proto;
	return 0;

unregister_proto:
	proto_unregister(&ibs_proto);
exit_ports:
	ibs_ports_exit();
exit_devices:
	ibs_devices_exit();
exit_conns:
	ibs_conns_exit();
	return err;
}

/* Open sockets pin the module. Closed connections do not, and are evicted here. */
static void __exit ibs_exit(void)
{
	sock_unregister(PF_IBS);
	proto_unregister(&ibs_proto);
	ibs_ports_exit();
	ibs_devices_exit();
	ibs_conns_exit();
}

module_init(ibs_init);
module_exit(ibs_exit);

MODULE_DESCRIPTION("Stream sockets over RDMA");
MODULE_LICENSE("GPL");
