// SPDX-License-Identifier: GPL-2.0
/* Puts a program's IPv4 TCP sockets on SMC. Debian 12 has no package that does. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int family, int type, int protocol)
{
	if (family == AF_INET && (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM)
		return syscall(SYS_socket, AF_SMC, type, 0);
	return syscall(SYS_socket, family, type, protocol);
}
