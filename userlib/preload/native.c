// SPDX-License-Identifier: MIT
#include <netinet/in.h>
#include <stdatomic.h>
#include <string.h>

#include "preload.h"

int open_ibs_socket(int family, int type)
{
	static atomic_flag has_said = ATOMIC_FLAG_INIT;
	int fd = next.socket(AF_IBS, type, family);

	if (fd < 0 && errno == EAFNOSUPPORT && !atomic_flag_test_and_set(&has_said))
		complain("the ibs module is not loaded; see 'ibs doctor'");
	return fd;
}

/* Returns an integer option's value, or -1 if it cannot be read. Leaves errno alone. */
int int_option(int fd, int level, int name)
{
	socklen_t len = sizeof(int);
	int value = -1, error = errno;

	next.getsockopt(fd, level, name, &value, &len);
	errno = error;
	return value;
}

static bool is_ibs(int fd)
{
	return int_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_IBS;
}

/* Linux 6.1 refuses these two before the module can see them. */
int set_option(int fd, int level, int name, const void *value, socklen_t len)
{
	if (level == SOL_SOCKET && name == SO_REUSEPORT && is_ibs(fd))
		return next.setsockopt(fd, SOL_IBS, IBS_REUSEPORT, value, len);
	if (level == SOL_SOCKET && name == SO_ZEROCOPY && is_ibs(fd))
		return next.setsockopt(fd, SOL_IBS, IBS_ZEROCOPY, value, len);
	return next.setsockopt(fd, level, name, value, len);
}

/*
 * The kernel answers SO_DOMAIN and SO_PROTOCOL without asking the module. A
 * program expects them to fit the socket's IP addresses, so the answers are
 * replaced here.
 */
int get_option(int fd, int level, int name, void *value, socklen_t *len)
{
	int ret = next.getsockopt(fd, level, name, value, len), family, answer;

	if (ret || level != SOL_SOCKET || (name != SO_DOMAIN && name != SO_PROTOCOL) || !is_ibs(fd))
		return ret;

	/* The protocol is the IP family, or 0 if the program asked for AF_IBS itself. */
	family = int_option(fd, SOL_SOCKET, SO_PROTOCOL);
	answer = name == SO_DOMAIN ? family : IPPROTO_TCP;
	if (family && *len)
		memcpy(value, &answer, *len);
	return 0;
}
