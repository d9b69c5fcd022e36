// SPDX-License-Identifier: GPL-2.0
/*
 * The real switch and return, between two connections of resume_model.h and over a TCP that
 * is two slow pipes. One random schedule is run again and again, and each run kills the lane
 * one step later. Every byte must arrive once and in order, and then the end of the stream.
 */
#include "random.h"
#include "resume_model.h"

#include "../kmod/upgrade/inbound.h"
#include "../kmod/upgrade/outbound.h"

#define STREAM		9000
#define MAX_PIECE	2500
/* Less than a return may have to send again. */
#define TCP_BUFFER	3000
#define MAX_STEPS	100000

/* One direction of TCP. Positions count from its first byte. */
struct pipe {
	u8 bytes[2 * STREAM + sizeof(struct ibs_wire_return)];
	u32 first_sequence;
	u32 written, arrived, read;
	bool is_shut, fin_has_arrived;
};

/* The layer takes a pointer to this for its struct sock. */
struct host {
	struct run *run;
	struct model_end *end;
	struct pipe *to_peer, *from_peer;
	struct ibs_inbound in;
	struct ibs_outbound out;
	bool has_probed, has_switched, has_seen_end;
	u32 early;			/* the bytes that it writes without waiting for the lane */
	u32 written, read;
};

struct run {
	struct model model;
	struct pipe pipes[2];
	struct host hosts[2];
	bool is_killed;
	u8 piece[MAX_PIECE];
};

static u32 pick(struct run *run, u32 low, u32 high)
{
	return random_between(&run->model.random, low, high);
}

/* A third of the bytes are a marker for their neighbours. */
static u8 byte_at(u32 position)
{
	return position % 3 ? position / 3 * 7 : ~(position / 3 * 7);
}

static struct host *host_of(const struct sock *sk)
{
	return (struct host *)sk;
}

struct ibs_tcp_queue ibs_tcp_look(const struct sock *sk)
{
	const struct pipe *pipe = host_of(sk)->from_peer;

	return (struct ibs_tcp_queue) {
		.read = pipe->first_sequence + pipe->read +
			(pipe->fin_has_arrived && pipe->read == pipe->arrived),
		.end = pipe->first_sequence + pipe->arrived,
		.is_stopped = pipe->fin_has_arrived,
		.is_over = pipe->fin_has_arrived,
	};
}

int ibs_tcp_peek(struct sock *sk, u32 sequence, struct iov_iter *to, size_t len)
{
	const struct pipe *pipe = host_of(sk)->from_peer;
	u32 position = sequence - pipe->first_sequence;

	KUNIT_EXPECT_TRUE(host_of(sk)->run->model.test,
			  position >= pipe->read && position < pipe->arrived);
	return copy_to_iter(pipe->bytes + position, min_t(u32, len, pipe->arrived - position), to);
}

u32 ibs_tcp_drop(struct sock *sk, u32 len)
{
	struct pipe *pipe = host_of(sk)->from_peer;

	pipe->read += len;
	KUNIT_EXPECT_LE(host_of(sk)->run->model.test, pipe->read, pipe->arrived);
	return len;
}

bool ibs_tcp_may_write(const struct sock *sk)
{
	return !host_of(sk)->to_peer->is_shut;
}

bool ibs_tcp_has_peers_fin(const struct sock *sk)
{
	return host_of(sk)->from_peer->fin_has_arrived;
}

u32 ibs_tcp_next_sequence(const struct sock *sk)
{
	return host_of(sk)->to_peer->first_sequence + host_of(sk)->to_peer->written;
}

u32 ibs_tcp_write(struct sock *sk, const void *data, u32 len, bool more)
{
	struct pipe *pipe = host_of(sk)->to_peer;

	KUNIT_EXPECT_FALSE(host_of(sk)->run->model.test, pipe->is_shut);
	len = min3(len, TCP_BUFFER - (pipe->written - pipe->read),
		   pick(host_of(sk)->run, 0, 3) ? len : pick(host_of(sk)->run, 0, 4));
	memcpy(pipe->bytes + pipe->written, data, len);
	pipe->written += len;
	return len;
}

void ibs_tcp_shutdown(struct sock *sk, int mask)
{
	host_of(sk)->to_peer->is_shut = true;
}

void ibs_tcp_abort(struct sock *sk, int error)
{
	KUNIT_FAIL(host_of(sk)->run->model.test, "a true record was taken for a false one");
}

static bool carry(struct run *run, struct pipe *pipe)
{
	u32 on_its_way = pipe->written - pipe->arrived;

	if (!on_its_way && pipe->is_shut == pipe->fin_has_arrived)
		return false;
	pipe->fin_has_arrived = !on_its_way;
	pipe->arrived += min(on_its_way, pick(run, 0, 3) ? on_its_way : pick(run, 1, 5));
	return true;
}

static bool write_piece(struct host *host)
{
	struct ibs_outbound *out = &host->out;
	struct kvec piece = { host->run->piece, pick(host->run, 1, MAX_PIECE) };
	struct iov_iter from;
	u32 i, len = 0;

	if (host->written == STREAM && !out->is_shut) {
		ibs_outbound_shutdown(out);
		return true;
	}
	if (out->is_shut ||
	    (host->written >= host->early && !out->is_trusted && out->phase == IBS_PHASE_TCP))
		return false;

	piece.iov_len = min_t(u32, piece.iov_len, STREAM - host->written);
	for (i = 0; i < piece.iov_len; i++)
		host->run->piece[i] = byte_at(host->written + i);
	iov_iter_kvec(&from, WRITE, &piece, 1, piece.iov_len);

	len = ibs_outbound_switch(out, &from);
	host->has_switched |= len;
	if (out->phase == IBS_PHASE_LANE)
		len += max(ibs_outbound_write(out, &from, &(struct ibs_lending) {}, false), 0);
	if (!len)
		ibs_outbound_advance(out, true);
	if (!len && !ibs_has_left_tcp(out->phase))
		len = ibs_tcp_write(out->sk, piece.iov_base, piece.iov_len, false);
	host->written += len;
	return len;
}

static void check_bytes(struct host *host, const u8 *bytes, u32 len)
{
	while (len && *bytes++ == byte_at(host->read)) {
		host->read++;
		len--;
	}
	KUNIT_EXPECT_EQ_MSG(host->run->model.test, len, 0, "wrong byte at %u", host->read);
}

static bool read_piece(struct host *host)
{
	struct ibs_view view = { .tcp = ibs_tcp_look(host->in.sk) };
	u32 len = pick(host->run, 1, MAX_PIECE);
	struct ibs_conn *conn = host->in.conn;
	struct pipe *pipe = host->from_peer;
	const void *data;

	ibs_inbound_advance(&host->in, &view);
	KUNIT_EXPECT_LE(host->run->model.test, host->read + ibs_view_length(&view), STREAM);
	if (!view.before && view.lane) {
		ibs_conn_lock(conn);
		len = min(len, ibs_rx_peek(&conn->rx, 0, &data));
		check_bytes(host, data, len);
		ibs_rx_consume(&conn->rx, len);
		ibs_conn_unlock(conn);
		return true;
	}

	len = min(len, view.before ?: view.after);
	check_bytes(host, pipe->bytes + pipe->read, len);
	pipe->read += len;
	host->has_seen_end = !len && view.tcp.is_over;
	return len;
}

/* Does what the review does. */
static bool review(struct host *host)
{
	enum ibs_phase phase = host->out.phase;
	struct ibs_conn *conn = host->in.conn;
	bool did = !host->has_probed;

	ibs_conn_lock(conn);
	if (ibs_conn_is_up(conn) && !host->has_probed)
		KUNIT_EXPECT_EQ(host->run->model.test, ibs_outbound_send_probe(&host->out), 0);
	host->has_probed = true;
	ibs_conn_catch_up(conn);
	ibs_conn_touch(conn);
	did |= ibs_conn_is_up(conn) && ibs_outbound_review_trust(&host->out);
	ibs_conn_unlock(conn);
	ibs_outbound_advance(&host->out, false);
	return did || host->out.phase != phase;
}

static void lock_both(struct run *run)
{
	mutex_lock(&run->model.ends[0].conn.lock);
	mutex_lock(&run->model.ends[1].conn.lock);
}

static void unlock_both(struct run *run)
{
	mutex_unlock(&run->model.ends[1].conn.lock);
	mutex_unlock(&run->model.ends[0].conn.lock);
}

static bool move_device(struct host *host, u32 action)
{
	struct model_end *end = host->end;
	bool did = false;

	lock_both(host->run);
	if (action == 0) {
		did = model_execute(end);
	} else if (action == 1) {
		did = model_complete(end);
	} else if (action == 2) {
		did = end->lane && end->lane->cqes_polled != end->lane->cqes_made;
		model_poll(end);
	} else if (host->run->is_killed && !pick(host->run, 0, 5)) {
		/* An end may go on for a while before it finds that the lane is dead. */
		did = model_lose_lane(end);
	}
	unlock_both(host->run);
	return did;
}

/* False if the step that it chose had nothing to do. */
static bool step(struct run *run)
{
	struct host *host = &run->hosts[pick(run, 0, 1)];
	u32 action = pick(run, 0, 7);

	switch (action) {
	case 4:
		return carry(run, host->to_peer);
	case 5:
		return write_piece(host);
	case 6:
		return read_piece(host);
	case 7:
		return review(host);
	default:
		return move_device(host, action);
	}
}

/* Either end may be the first to know, or neither. */
static void kill_lane(struct run *run, u32 how)
{
	run->is_killed = true;
	lock_both(run);
	if (how == 2)
		model_cut(&run->model);
	else
		model_lose_lane(&run->model.ends[how]);
	unlock_both(run);
}

static void start(struct run *run)
{
	int i;

	mutex_init(&run->model.ends[0].conn.lock);
	mutex_init(&run->model.ends[1].conn.lock);
	lock_both(run);
	model_connect(&run->model, &account);
	unlock_both(run);

	for (i = 0; i < 2; i++) {
		struct host *host = &run->hosts[i];
		struct ibs_conn *conn = &run->model.ends[i].conn;

		conn->is_upgrade = true;
		conn->options.resume = 0;
		run->pipes[i].first_sequence = -pick(run, 0, STREAM);
		*host = (struct host) {
			.run = run, .end = &run->model.ends[i], .early = pick(run, 0, STREAM / 4),
			.to_peer = &run->pipes[i], .from_peer = &run->pipes[!i],
			.in = { .sk = (struct sock *)host, .conn = conn },
			.out = { .sk = (struct sock *)host, .conn = conn },
		};
	}
}

/* Kills the lane after so many steps that did something. False if the streams ended first. */
static bool run_once(struct run *run, u32 kill_at)
{
	struct kunit *test = run->model.test;
	u32 done = 0, steps;
	int i;

	start(run);
	for (steps = 0; steps < MAX_STEPS && test->status != KUNIT_FAILURE &&
	     !(run->hosts[0].has_seen_end && run->hosts[1].has_seen_end); steps++) {
		if (done == kill_at && !run->is_killed)
			kill_lane(run, kill_at % 3);
		done += step(run);
	}

	for (i = 0; i < 2; i++) {
		KUNIT_EXPECT_TRUE(test, run->hosts[i].has_seen_end);
		KUNIT_EXPECT_EQ(test, run->hosts[i].read, STREAM);
		KUNIT_EXPECT_EQ(test, run->hosts[i].in.phase, IBS_PHASE_OVER);
		KUNIT_EXPECT_TRUE(test, run->is_killed || run->hosts[i].has_switched);
	}
	lock_both(run);
	model_destroy(&run->model);
	unlock_both(run);
	return run->is_killed;
}

static void run_schedules(struct kunit *test, bool is_iwarp)
{
	struct run *run = kvmalloc(sizeof(*run), GFP_KERNEL);
	u32 seed, kill_at = 0;

	KUNIT_ASSERT_NOT_NULL(test, run);
	for (seed = first_seed; seed < first_seed + DIV_ROUND_UP(seeds, 10); seed++) {
		kill_at = 0;
		do {
			memset(run, 0, sizeof(*run));
			run->model.test = test;
			run->model.is_iwarp = is_iwarp;
			prandom_seed_state(&run->model.random, seed);
			cond_resched();
		} while (run_once(run, kill_at++) && test->status != KUNIT_FAILURE);
		kunit_info(test, "seed %u: the last run killed at step %u\n", seed, kill_at - 1);
		KUNIT_EXPECT_GT(test, kill_at, 50);
	}
	kvfree(run);
}

static void no_byte_is_lost_at_any_step(struct kunit *test)
{
	run_schedules(test, false);
}

static void nor_on_iwarp(struct kunit *test)
{
	run_schedules(test, true);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(no_byte_is_lost_at_any_step),
	KUNIT_CASE_SLOW(nor_on_iwarp),
	{}
};

static struct kunit_suite suite = {
	.name = "ibs_upgrade",
	.suite_init = start_model_suite,
	.suite_exit = end_model_suite,
	.test_cases = cases,
};

kunit_test_suite(suite);
