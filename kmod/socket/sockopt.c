// SPDX-License-Identifier: GPL-2.0
#include <net/inet_ecn.h>
#include <net/tcp.h>

#include "socket/sock.h"

#define FIELD(member)	offsetof(struct ibs_sock, member)

/* The options that are one int in the socket, and may change at any time. */
static const struct ibs_option {
	int level, name;
	size_t field;
	int min, max;		/* both 0 for a flag, which takes any value */
} ibs_int_options[] = {
	{ SOL_TCP,  TCP_NODELAY,	FIELD(options.nodelay) },
	{ SOL_TCP,  TCP_CORK,		FIELD(options.cork) },
	{ SOL_TCP,  TCP_KEEPIDLE,	FIELD(options.keepidle),	1, MAX_TCP_KEEPIDLE },
	{ SOL_TCP,  TCP_KEEPINTVL,	FIELD(options.keepintvl),	1, MAX_TCP_KEEPINTVL },
	{ SOL_TCP,  TCP_KEEPCNT,	FIELD(options.keepcnt),		1, MAX_TCP_KEEPCNT },
	{ SOL_TCP,  TCP_USER_TIMEOUT,	FIELD(options.user_timeout_ms),	0, INT_MAX },
	{ SOL_TCP,  TCP_MAXSEG,		FIELD(options.maxseg),		0, MAX_TCP_WINDOW },
	{ SOL_TCP,  TCP_NOTSENT_LOWAT,	FIELD(options.notsent_lowat),	INT_MIN, INT_MAX },
	{ SOL_IP,   IP_TOS,		FIELD(tos),			INT_MIN, INT_MAX },
	{ SOL_IP,   IP_FREEBIND,	FIELD(freebind) },
	{ SOL_IPV6, IPV6_FREEBIND,	FIELD(freebind) },
	{ SOL_IPV6, IPV6_TCLASS,	FIELD(tclass),			-1, 255 },
	{ SOL_IPV6, IPV6_V6ONLY,	FIELD(v6only) },
	{ SOL_IBS,  IBS_RESUME,		FIELD(options.resume) },
	/* Only a hint, but programs set it after every read, so it must be cheap. */
	{ SOL_TCP,  TCP_QUICKACK,	FIELD(quickack) },
};

static bool ibs_has_level(const struct ibs_sock *isk, int level)
{
	return level != SOL_IPV6 || READ_ONCE(isk->family) != AF_INET;
}

static bool ibs_is_congestion(int level, int name)
{
	return level == SOL_TCP && name == TCP_CONGESTION;
}

static const struct ibs_option *ibs_find_option(const struct ibs_sock *isk, int level, int name)
{
	size_t i;

	if (!ibs_has_level(isk, level))
		return NULL;
	for (i = 0; i < ARRAY_SIZE(ibs_int_options); i++)
		if (ibs_int_options[i].level == level && ibs_int_options[i].name == name)
			return &ibs_int_options[i];
	return NULL;
}

static int *ibs_option_field(struct ibs_sock *isk, const struct ibs_option *option)
{
	return (void *)isk + option->field;
}

static void ibs_push_written(struct ibs_sock *isk)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);

	if (!conn)
		return;
	ibs_conn_lock(conn);
	ibs_tx_push(&conn->tx);
	ibs_conn_unlock(conn);
}

static int ibs_set_int_option(struct ibs_sock *isk, const struct ibs_option *option, int value)
{
	int *field = ibs_option_field(isk, option);

	sock_owned_by_me(&isk->sk);

	if (!option->max)
		value = !!value;
	else if (value < option->min || value > option->max)
		return -EINVAL;

	if (field == &isk->v6only && (isk->binding || ibs_sock_conn(isk)))
		return -EINVAL;
	if (field == &isk->options.maxseg && value && value < TCP_MIN_MSS)
		return -EINVAL;
	if (field == &isk->tos || field == &isk->tclass)
		value = field == &isk->tclass && value < 0 ? 0 : (u8)value & ~INET_ECN_MASK;

	*field = value;
	ibs_sock_sync_options(isk);
	if (field == (value ? &isk->options.nodelay : &isk->options.cork))
		ibs_push_written(isk);
	if (field == &isk->options.notsent_lowat)
		isk->sk.sk_write_space(&isk->sk);
	return 0;
}

static int ibs_set_setting(struct ibs_sock *isk, int name, int value)
{
	sock_owned_by_me(&isk->sk);

	if (ibs_sock_conn(isk))
		return -EISCONN;
	if (!ibs_settings_set(&isk->settings, name, value, &isk->failure))
		return -EINVAL;
	ibs_sock_sync_options(isk);
	return 0;
}

/* The room for IBS_DEVICE or IBS_ZONE, or NULL for any other option. */
static char *ibs_name_option(struct ibs_sock *isk, int level, int name, size_t *size)
{
	if (level != SOL_IBS || (name != IBS_DEVICE && name != IBS_ZONE))
		return NULL;
	*size = name == IBS_DEVICE ? sizeof(isk->settings.device) : sizeof(isk->settings.zone);
	return name == IBS_DEVICE ? isk->settings.device : isk->settings.zone;
}

/* The name need not exist yet. It is never cut short, since it would then name another. */
static int ibs_set_name(struct ibs_sock *isk, char *field, size_t size, sockptr_t optval,
			unsigned int len)
{
	char name[IBS_DEVICE_NAME_MAX] = {};
	int err = 0;

	if (len && copy_from_sockptr(name, optval, min_t(size_t, len, size)))
		return -EFAULT;
	if (strnlen(name, size) == size)
		return -EINVAL;

	lock_sock(&isk->sk);
	if (ibs_sock_conn(isk)) {
		err = -EISCONN;
	} else {
		strscpy_pad(field, name, size);
		ibs_sock_sync_options(isk);
	}
	release_sock(&isk->sk);
	return err;
}

static bool ibs_is_reuseport(int level, int name)
{
	return (level == SOL_SOCKET && name == SO_REUSEPORT) ||
	       (level == SOL_IBS && name == IBS_REUSEPORT);
}

static bool ibs_is_zerocopy(int level, int name)
{
	return IBS_HAS_RECEIPTS && ((level == SOL_SOCKET && name == SO_ZEROCOPY) ||
				    (level == SOL_IBS && name == IBS_ZEROCOPY));
}

/* The IP level also takes a single byte, or none. */
static int ibs_read_int(int *value, int level, sockptr_t optval, unsigned int len)
{
	u8 byte = 0;

	if (len >= sizeof(*value))
		return copy_from_sockptr(value, optval, sizeof(*value)) ? -EFAULT : 0;
	if (level != SOL_IP)
		return -EINVAL;
	if (len && copy_from_sockptr(&byte, optval, sizeof(byte)))
		return -EFAULT;
	*value = byte;
	return 0;
}

static int ibs_set_core_option(struct socket *sock, int name, sockptr_t optval, unsigned int len)
{
	int err = sock_setsockopt(sock, SOL_SOCKET, name, optval, len);

	lock_sock(sock->sk);
	ibs_sock_sync_options(ibs_sk(sock->sk));
	release_sock(sock->sk);
	return err;
}

int ibs_setsockopt(struct socket *sock, int level, int name, sockptr_t optval, unsigned int len)
{
	struct ibs_sock *isk = ibs_sk(sock->sk);
	const struct ibs_option *option = ibs_find_option(isk, level, name);
	bool is_setting = level == SOL_IBS && ibs_is_setting(name);
	bool is_hint = !option && ibs_has_level(isk, level) && ibs_is_hint(level, name);
	int value, err;
	size_t size;
	char *text;

	text = ibs_name_option(isk, level, name, &size);
	if (text)
		return ibs_set_name(isk, text, size, optval, len);
	if (ibs_is_congestion(level, name))
		return ibs_hint_set_congestion(&isk->sk, &isk->hints, optval, len);
	if (!option && !is_setting && !is_hint && !ibs_is_reuseport(level, name) &&
	    !ibs_is_zerocopy(level, name))
		return level == SOL_SOCKET ? ibs_set_core_option(sock, name, optval, len) :
					     -ENOPROTOOPT;

	err = ibs_read_int(&value, level, optval, len);
	if (err)
		return err;
	if (is_hint)
		return ibs_hint_set(&isk->sk, &isk->hints, level, name, value);

	lock_sock(&isk->sk);
	if (option)
		err = ibs_set_int_option(isk, option, value);
	else if (is_setting)
		err = ibs_set_setting(isk, name, value);
	else if (ibs_is_reuseport(level, name))
		isk->sk.sk_reuseport = !!value;
	else if (value == 0 || value == 1)
		sock_valbool_flag(&isk->sk, SOCK_ZEROCOPY, value);
	else
		err = -EINVAL;
	release_sock(&isk->sk);
	return err;
}

union ibs_option_value {
	int number;
	char text[IBS_REASON_TEXT_MAX];
	struct ibs_info info;
	struct tcp_info tcp_info;
};

static int ibs_get_setting(struct ibs_sock *isk, int name)
{
	struct ibs_conn *conn = ibs_sock_conn(isk);
	int value;

	if (!conn)
		return ibs_setting(&isk->settings, name);

	/* The peer's hello can lower a setting. */
	ibs_conn_lock_to_look(conn);
	value = ibs_setting(&conn->settings, name);
	ibs_conn_unlock(conn);
	return value;
}

static int ibs_get_maxseg(struct ibs_sock *isk)
{
	struct tcp_info info;

	ibs_sock_get_tcp_info(isk, &info);
	return min_not_zero(info.tcpi_snd_mss, (u32)isk->options.maxseg) ?: TCP_MSS_DEFAULT;
}

static bool ibs_is_text_option(int level, int name)
{
	return level == SOL_IBS && (name == IBS_REASON || name == IBS_DEVICE || name == IBS_ZONE);
}

static int ibs_get_text(struct ibs_sock *isk, int name, union ibs_option_value *value)
{
	struct ibs_failure failure;
	size_t size;

	if (name == IBS_REASON)
		ibs_sock_get_failure(isk, &failure);
	return strscpy(value->text, ibs_name_option(isk, SOL_IBS, name, &size) ?: failure.text,
		       sizeof(value->text)) + 1;
}

/* Returns the size of the value. */
static int ibs_get_option(struct ibs_sock *isk, int level, int name, union ibs_option_value *value)
{
	const struct ibs_option *option = ibs_find_option(isk, level, name);

	sock_owned_by_me(&isk->sk);

	if (level == SOL_TCP && name == TCP_INFO) {
		ibs_sock_get_tcp_info(isk, &value->tcp_info);
		return sizeof(value->tcp_info);
	}
	if (level == SOL_IBS && name == IBS_INFO) {
		ibs_sock_get_info(isk, &value->info);
		return sizeof(value->info);
	}
	if (ibs_is_text_option(level, name))
		return ibs_get_text(isk, name, value);

	if (level == SOL_TCP && name == TCP_MAXSEG)
		value->number = ibs_get_maxseg(isk);
	else if (option)
		value->number = *ibs_option_field(isk, option);
	else if (level == SOL_IBS && ibs_is_setting(name))
		value->number = ibs_get_setting(isk, name);
	else if (ibs_is_reuseport(level, name))
		value->number = isk->sk.sk_reuseport;
	else if (ibs_is_zerocopy(level, name))
		value->number = sock_flag(&isk->sk, SOCK_ZEROCOPY);
	else
		return -ENOPROTOOPT;
	return sizeof(value->number);
}

/* The core answers SOL_SOCKET itself. */
int ibs_getsockopt(struct socket *sock, int level, int name, char __user *optval,
		   int __user *optlen)
{
	struct ibs_sock *isk = ibs_sk(sock->sk);
	union ibs_option_value value;
	int len, size;

	if (ibs_is_congestion(level, name) ||
	    (ibs_has_level(isk, level) && ibs_is_hint(level, name)))
		return ibs_hint_get(&isk->sk, &isk->hints, level, name, optval, optlen);

	if (get_user(len, optlen))
		return -EFAULT;
	if (len < 0)
		return -EINVAL;

	lock_sock(sock->sk);
	size = ibs_get_option(isk, level, name, &value);
	release_sock(sock->sk);
	if (size < 0)
		return size;

	if (ibs_is_text_option(level, name) && len && len < size)
		value.text[len - 1] = '\0';
	if (level == SOL_IP && len && len < size) {
		value.text[0] = value.number;
		size = 1;
	}
	len = min(len, size);
	return put_user(len, optlen) || copy_to_user(optval, &value, len) ? -EFAULT : 0;
}
