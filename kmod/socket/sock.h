/* SPDX-License-Identifier: GPL-2.0 */
/* struct ibs_sock, the AF_IBS socket, and what the files of this folder give each other. */
#ifndef IBS_SOCKET_SOCK_H
#define IBS_SOCKET_SOCK_H

#include <net/sock.h>
#include <net/tcp_states.h>

#include "cm/listen.h"
#include "compat.h"
#include "socket/hint.h"
#include "socket/interrupted.h"
#include "socket/ioctl_arg.h"
#include "stream/stream.h"

/* lock_sock() guards what is not marked otherwise. The data path does not take it. */
struct ibs_sock {
	struct sock sk;
	struct ibs_stream stream;
	struct ibs_interrupted interrupted;

	int family;			/* of its addresses; AF_UNSPEC until one is given */
	struct ibs_addr local;
	struct ibs_binding *binding;
	bool keeps_binding;		/* the program chose it, so it outlasts a shutdown */
	struct ibs_listener listener;
	struct ibs_domain *domain;	/* the attached one, or its connection's private one */

	struct ibs_settings settings;
	struct ibs_options options;	/* see ibs_sock_sync_options() */
	int v6only;
	int freebind;
	int tos;
	int tclass;
	int quickack;			/* it only reads back, like the hints */
	struct ibs_hints hints;
	struct ibs_failure failure;	/* the last one outside a connection */
	struct ibs_addr last_peer;	/* of its last connect(), for an operator */
	u32 number;
};

static inline struct ibs_sock *ibs_sk(struct sock *sk)
{
	return container_of(sk, struct ibs_sock, sk);
}

/* The caller holds lock_sock(). */
static inline struct ibs_conn *ibs_sock_conn(struct ibs_sock *isk)
{
	return ibs_stream_conn(&isk->stream);
}

/* family.c */
int ibs_family_init(void);
void ibs_family_exit(void);

/* sock.c: making a socket, and its hold on a connection and a domain. */
extern struct proto ibs_proto;

struct sock *ibs_sock_alloc(struct net *net, struct socket *sock, int protocol, bool kern);
void ibs_sock_unlist(struct ibs_sock *isk);
struct ibs_sock *ibs_sock_get_next(const struct net *net, unsigned long *index);
void ibs_sock_inherit(struct ibs_sock *child, struct ibs_sock *parent);
void ibs_sock_sync_options(struct ibs_sock *isk);
void ibs_sock_adopt(struct ibs_sock *isk, struct ibs_conn *conn);
void ibs_sock_hold_domain(struct ibs_sock *isk, struct ibs_conn *conn);
struct ibs_conn *ibs_sock_disown(struct ibs_sock *isk, bool reset);

/* calls.c: the system calls that name, make and end connections. */
int ibs_socket_bind(struct socket *sock, struct IBS_CALLER_SOCKADDR *sa, int len);
int ibs_socket_connect(struct socket *sock, struct IBS_CALLER_SOCKADDR *sa, int len, int flags);
int ibs_socket_listen(struct socket *sock, int backlog);
int ibs_socket_accept(struct socket *sock, struct socket *new, IBS_ACCEPT_PARAMS);
int ibs_socket_getname(struct socket *sock, struct sockaddr *sa, int peer);
int ibs_socket_shutdown(struct socket *sock, int how);
int ibs_socket_release(struct socket *sock);

/* info.c: what a socket tells about itself. The caller holds lock_sock(). */
void ibs_sock_get_failure(struct ibs_sock *isk, struct ibs_failure *failure);
void ibs_sock_get_info(struct ibs_sock *isk, struct ibs_info *info);
void ibs_sock_get_tcp_info(struct ibs_sock *isk, struct tcp_info *info);
int ibs_sock_tcp_state(struct ibs_sock *isk);
int ibs_sock_queue_length(struct ibs_sock *isk, unsigned int cmd);

/* sockopt.c */
int ibs_setsockopt(struct socket *sock, int level, int name, sockptr_t optval, unsigned int len);
int ibs_getsockopt(struct socket *sock, int level, int name, char __user *optval,
		   int __user *optlen);

/* ioctl.c */
int ibs_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);
int ibs_compat_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

/* submit.c: IBS_IOC_SUBMIT, and what the other ways to submit share with it. */
struct ibs_target {
	struct ibs_stream *stream;
	struct ibs_conn *conn;		/* these three are held */
	struct ibs_domain *domain;
	struct file *file;		/* NULL in a call on the socket itself */
};

int ibs_target_open(struct ibs_target *target, int fd);
void ibs_target_close(struct ibs_target *target);
struct ibs_batch *ibs_target_build(const struct ibs_target *target,
				   const struct ibs_submit *submit);
int ibs_accept_batch(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_batch *batch);
int ibs_call_submit(struct socket *sock, struct ibs_arg arg);

/* run.c: the first half of IBS_IOC_RUN. */
void ibs_run_submit(struct ibs_queue *queue, struct ibs_run_args *request);

/* uring.c */
struct io_uring_cmd;

int ibs_uring_command(struct io_uring_cmd *command, unsigned int flags);

/* await.c: IBS_IOC_FLUSH and IBS_IOC_CHECK. The caller holds a reference to @conn. */
int ibs_call_flush(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_arg arg);
int ibs_call_check(struct ibs_stream *stream, struct ibs_conn *conn, struct ibs_arg arg);

/* domain_file.c: a domain's descriptor, and the calls on regions, which sockets have too. */
int ibs_domain_open(struct net *net, struct ibs_arg arg);
struct ibs_domain *ibs_domain_from_fd(int fd);
int ibs_call_register(struct ibs_domain *domain, struct ibs_arg arg, struct ibs_failure *failure);
int ibs_call_revoke(struct ibs_arg arg);
int ibs_domain_call(struct ibs_domain *domain, struct ibs_pd *usual_pd, unsigned int cmd,
		    struct ibs_arg arg);

/* queue_file.c: a completion queue's descriptor. */
int ibs_queue_open(struct net *net, struct ibs_arg arg);
struct ibs_queue *ibs_queue_from_fd(int fd);

#endif
