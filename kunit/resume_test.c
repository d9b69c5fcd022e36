// SPDX-License-Identifier: GPL-2.0
/*
 * Programs at both ends of resume_model.h, under random schedules in which any step may be
 * the one that cuts the wire or loses a lane. Whatever arrives is right and comes once. If
 * every write may be repeated, all of it arrives.
 */
#include "random.h"
#include "resume_model.h"

#define PIECES		60
#define MAX_PIECE	3000
/* Of lanes that are up. A handshake may break any number of times. */
#define BREAKS		20
#define MAX_STEPS	200000

/* What a program has done in one call: a write to the stream, or a batch with its trailer. */
struct piece {
	u32 length;
	struct ibs_batch *batch;
	u64 landed, executed;		/* the batch's bytes, from its start and in all */
};

struct program {
	struct piece pieces[PIECES];
	u32 nr_pieces;
	/* How far the peer has got with them. */
	u32 reading, offset, notifying;
};

struct run {
	struct model model;
	struct program programs[2];
	bool all_repeatable, closes;
	u32 breaks;
};

static struct run *run_of(const struct model_end *end)
{
	return container_of(end->model, struct run, model);
}

static struct program *program_of(const struct model_end *end)
{
	return &run_of(end)->programs[end->conn.is_incoming];
}

static u32 pick(struct run *run, u32 low, u32 high)
{
	return random_between(&run->model.random, low, high);
}

static u8 byte_of(u32 piece, u32 offset)
{
	return piece * 37 + offset % 251;
}

static void fill(u8 *bytes, u32 length, u32 piece)
{
	while (length--)
		bytes[length] = byte_of(piece, length);
}

static bool is_cancelled(const struct piece *piece)
{
	return piece->batch && piece->batch->entry.record.status == IBS_STATUS_CANCELLED;
}

static bool has_flag(const struct piece *piece, u32 flag)
{
	return piece->batch && (piece->batch->flags & flag);
}

static void on_rdma(struct model_end *from, const struct ib_rdma_wr *wr, u32 length)
{
	struct piece *piece = &program_of(from)->pieces[wr->rkey];
	bool is_read = wr->wr.opcode == IB_WR_RDMA_READ;
	struct kunit *test = from->model->test;

	KUNIT_EXPECT_LE(test, wr->remote_addr, piece->landed);
	KUNIT_EXPECT_FALSE(test, is_cancelled(piece));
	piece->landed = max(piece->landed, wr->remote_addr + length);
	piece->executed += length;
	if (!is_read && !has_flag(piece, IBS_BATCH_REPEATABLE))
		KUNIT_EXPECT_EQ(test, piece->executed, piece->landed);
	else
		KUNIT_EXPECT_FALSE(test, piece->batch->completed);
}

static void write_bytes(struct model_end *end, struct piece *piece, u32 number)
{
	struct ibs_tx *tx = &end->conn.tx;
	void *room;

	piece->length = ibs_tx_reserve(tx, pick(run_of(end), 1, MAX_PIECE), &room);
	if (!piece->length)
		return;
	fill(room, piece->length, number);
	ibs_tx_commit(tx, piece->length);
	ibs_tx_end_write(tx, false);
}

static void submit(struct model_end *end, struct piece *piece, u32 number)
{
	struct run *run = run_of(end);
	struct ibs_submit request = { .operation = pick(run, IBS_OP_WRITE, IBS_OP_READ) };
	u32 count = pick(run, 0, 4), i;
	struct ibs_batch *batch;
	u8 trailer[20];

	if (request.operation == IBS_OP_WRITE && pick(run, 0, 1)) {
		request.flags = IBS_BATCH_NOTIFY;
		request.immediate = number;
	}
	if (run->all_repeatable || pick(run, 0, 3))
		request.flags |= IBS_BATCH_REPEATABLE;
	batch = ibs_batch_build(&request, NULL, &end->conn.account);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(run->model.test, batch);
	batch->spans = kcalloc(count + 1, sizeof(*batch->spans), GFP_KERNEL | __GFP_NOFAIL);
	for (i = 0; i < count; i++) {
		batch->spans[i].remote = batch->bytes;
		batch->spans[i].length = pick(run, 1, SZ_1M);
		batch->spans[i].rkey = number;
		batch->bytes += batch->spans[i].length;
	}
	batch->split = (struct ibs_split) { batch->spans, batch->spans + count };

	piece->batch = batch;
	piece->length = pick(run, 0, 1) * sizeof(trailer);
	fill(trailer, piece->length, number);
	batch->trailer = trailer;
	batch->trailer_length = piece->length;
	KUNIT_EXPECT_EQ(run->model.test, ibs_onesided_accept(&end->conn.onesided, batch), 0);
}

/* A program that closes has first had all that its peer will send, or it would reset. */
static bool has_read_all(struct model_end *end)
{
	return ibs_rx_has_fin(&end->conn.rx) && !ibs_rx_unread(&end->conn.rx) &&
	       !ibs_onesided_busy(&end->peer->conn.onesided);
}

static void produce(struct model_end *end)
{
	struct program *program = program_of(end);
	struct ibs_conn *conn = &end->conn;
	u32 number = program->nr_pieces;
	struct run *run = run_of(end);

	if (conn->state != IBS_STATE_ESTABLISHED)
		return;

	if (number < PIECES) {
		struct piece *piece = &program->pieces[number];

		if (pick(run, 0, 2) || !ibs_tx_space(&conn->tx))
			write_bytes(end, piece, number);
		else
			submit(end, piece, number);
		program->nr_pieces += piece->length || piece->batch;
	} else if (!run->closes || conn->is_incoming) {
		ibs_control_shutdown(&conn->control);
	} else if (has_read_all(end) && ibs_conn_move(conn, IBS_STATE_CLOSING)) {
		ibs_control_close(&conn->control, ibs_rx_received(&conn->rx));
	}
	ibs_conn_catch_up(conn);
}

/* Passes over the pieces that have no bytes to come. Bytes never pass a write. */
static struct piece *next_piece(struct kunit *test, struct program *program)
{
	for (; program->reading < program->nr_pieces; program->reading++, program->offset = 0) {
		struct piece *piece = &program->pieces[program->reading];

		if (is_cancelled(piece))
			continue;
		if (piece->batch && (piece->length || !ibs_batch_is_read(piece->batch)))
			KUNIT_EXPECT_EQ(test, piece->landed, piece->batch->bytes);
		if (program->offset < piece->length)
			return piece;
	}
	return NULL;
}

static void read_bytes(struct model_end *end, u32 wanted)
{
	struct program *program = program_of(end->peer);
	struct kunit *test = end->model->test;
	const void *data;
	u32 length, i;

	while ((length = min(ibs_rx_peek(&end->conn.rx, 0, &data), wanted))) {
		const struct piece *piece = next_piece(test, program);
		const u8 *bytes = data;

		if (!piece) {
			KUNIT_FAIL(test, "bytes have come that were never written");
			return;
		}
		length = min(length, piece->length - program->offset);
		for (i = 0; i < length; i++)
			if (bytes[i] != byte_of(program->reading, program->offset++))
				break;
		KUNIT_EXPECT_EQ(test, i, length);
		ibs_rx_consume(&end->conn.rx, length);
		wanted -= length;
	}
}

static u32 next_notifier(const struct program *program)
{
	u32 number = program->notifying;

	while (number < program->nr_pieces &&
	       (!has_flag(&program->pieces[number], IBS_BATCH_NOTIFY) ||
		is_cancelled(&program->pieces[number])))
		number++;
	return number;
}

static void take_notifications(struct model_end *end)
{
	struct program *program = program_of(end->peer);
	struct ibs_conn *conn = &end->conn;
	struct ibs_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &conn->notify.held, node) {
		u32 number = next_notifier(program);

		KUNIT_EXPECT_EQ(end->model->test, entry->record.immediate, number);
		KUNIT_EXPECT_EQ(end->model->test, program->pieces[number % PIECES].landed,
				entry->record.bytes);
		program->notifying = number + 1;
		list_del(&entry->node);
		kfree(entry);
		ibs_control_grant_notifies(&conn->control, ibs_notify_reaped(&conn->notify));
	}
}

static void consume(struct model_end *end, u32 wanted)
{
	read_bytes(end, wanted);
	take_notifications(end);
	ibs_conn_catch_up(&end->conn);
}

static bool has_ended(const struct model_end *end)
{
	return end->conn.state == IBS_STATE_ENDED;
}

/* What a timer, a disconnect or a reject would tell an end whose lane leads nowhere. */
static void notice_loss(struct model_end *end)
{
	struct ibs_conn *conn = &end->conn;

	if (model_is_joined(end->model) && !has_ended(end))
		return;
	if (ibs_conn_is_opening(conn) && !conn->is_incoming &&
	    (end->has_hello || end->peer->has_hello))
		return;
	model_lose_lane(end);
	if (has_ended(end->peer) && !has_ended(end))
		ibs_conn_disowned(conn);
}

static void do_harm(struct run *run, struct model_end *end)
{
	bool is_up = (ibs_conn_is_up(&end->conn) || ibs_conn_is_up(&end->peer->conn)) &&
		     model_is_joined(&run->model);
	int i;

	if (run->breaks == BREAKS || (is_up && pick(run, 0, 9)))
		return;

	/* So many breaks in a row would pass the limit on running a batch again. */
	for (i = 0; i < 2 * PIECES; i++)
		if (run->programs[i % 2].pieces[i / 2].batch)
			run->programs[i % 2].pieces[i / 2].batch->reruns = 0;
	run->breaks += is_up;
	if (pick(run, 0, 1))
		model_cut(&run->model);
	else
		model_lose_lane(end);
}

static void take_step(struct run *run)
{
	struct model_end *end = &run->model.ends[pick(run, 0, 1)];
	u32 choice = pick(run, 0, 99);

	if (choice < 10) {
		produce(end);
	} else if (choice < 35) {
		model_execute(end);
	} else if (choice < 55) {
		model_complete(end);
	} else if (choice < 73) {
		model_poll(end);
	} else if (choice < 85) {
		consume(end, pick(run, 1, 3 * MAX_PIECE));
	} else if (choice < 93) {
		model_shake_hands(end);
	} else if (choice < 95) {
		notice_loss(end);
	} else if (choice < 99) {
		do_harm(run, end);
	} else if (ibs_conn_is_up(&end->conn) && pick(run, 0, 3)) {
		ibs_tx_wind_down(&end->conn.tx);
		ibs_tx_trim(&end->conn.tx);
	} else if (!has_ended(end)) {
		ibs_onesided_cancel(&end->conn.onesided);
	}
}

static bool is_over(struct run *run)
{
	struct model_end *a = &run->model.ends[0], *b = &run->model.ends[1];

	if (has_ended(a) && has_ended(b))
		return true;
	return !run->closes && has_read_all(a) && has_read_all(b);
}

static void check_all_arrived(struct model_end *end)
{
	struct program *program = program_of(end);
	struct kunit *test = end->model->test;
	u32 i;

	KUNIT_EXPECT_NULL(test, next_piece(test, program));
	KUNIT_EXPECT_TRUE(test, ibs_rx_has_fin(&end->peer->conn.rx));
	KUNIT_EXPECT_EQ(test, program->nr_pieces, PIECES);
	KUNIT_EXPECT_EQ(test, next_notifier(program), PIECES);
	for (i = 0; i < program->nr_pieces; i++)
		if (program->pieces[i].batch && !is_cancelled(&program->pieces[i]))
			KUNIT_EXPECT_EQ(test, program->pieces[i].batch->entry.record.status, 0);
}

/* On iWARP, a write that may not be repeated succeeds once it is sent. */
static void check_and_put_batches(struct run *run, struct program *program)
{
	u32 i;

	for (i = 0; i < program->nr_pieces; i++) {
		struct piece *piece = &program->pieces[i];

		if (!piece->batch)
			continue;
		KUNIT_EXPECT_TRUE(run->model.test, piece->batch->completed);
		if (piece->batch->entry.record.status == IBS_STATUS_SUCCESS &&
		    (!run->model.is_iwarp || has_flag(piece, IBS_BATCH_REPEATABLE)))
			KUNIT_EXPECT_EQ(run->model.test, piece->landed, piece->batch->bytes);
		ibs_batch_put(piece->batch);
	}
}

/* Returns how many times the connecting end has resumed. */
static u32 run_seed(struct run *run)
{
	struct model_end *ends = run->model.ends;
	struct kunit *test = run->model.test;
	u32 steps = 0, i;

	model_connect(&run->model, &account);
	while (++steps < MAX_STEPS && !is_over(run) && test->status == KUNIT_SUCCESS)
		take_step(run);
	KUNIT_EXPECT_LT_MSG(test, steps, MAX_STEPS, "the two ends wait for each other");

	/* A NOTIFY may follow a FIN, and still be in a CQ. */
	for (i = 0; i < 2; i++) {
		while (model_execute(&ends[!i]))
			;
		model_poll(&ends[i]);
		consume(&ends[i], U32_MAX);
	}
	for (i = 0; i < 2; i++) {
		enum ibs_reason reason = ends[i].conn.failure.reason;

		if (run->all_repeatable) {
			KUNIT_EXPECT_EQ(test, reason, IBS_REASON_NONE);
			check_all_arrived(&ends[i]);
		}
		KUNIT_EXPECT_TRUE(test, !reason || ibs_reason_is_of_the_path(reason));
	}

	model_destroy(&run->model);
	for (i = 0; i < 2; i++)
		check_and_put_batches(run, &run->programs[i]);
	return ibs_resume_count(&ends[0].conn.resume);
}

static void run_seeds(struct kunit *test, bool is_iwarp, bool all_repeatable)
{
	struct run *run = kunit_kmalloc(test, sizeof(*run), GFP_KERNEL);
	struct mutex *first, *second;
	u32 seed, resumes = 0;

	KUNIT_ASSERT_NOT_NULL(test, run);
	first = &run->model.ends[0].conn.lock;
	second = &run->model.ends[1].conn.lock;
	for (seed = first_seed; seed - first_seed < seeds && test->status == KUNIT_SUCCESS;
	     seed++) {
		memset(run, 0, sizeof(*run));
		run->model.test = test;
		run->model.is_iwarp = is_iwarp;
		run->model.on_rdma = on_rdma;
		run->all_repeatable = all_repeatable;
		run->closes = seed % 2;
		prandom_seed_state(&run->model.random, seed);

		mutex_init(first);
		mutex_init(second);
		mutex_lock(first);
		mutex_lock(second);
		resumes += run_seed(run);
		mutex_unlock(second);
		mutex_unlock(first);
		cond_resched();
	}
	KUNIT_EXPECT_EQ_MSG(test, seed, first_seed + seeds, "the seed before this one failed");
	KUNIT_EXPECT_GT(test, resumes, seeds / 2);
	kunit_info(test, "%u resumes\n", resumes);
}

static void nothing_is_lost_or_doubled(struct kunit *test)
{
	run_seeds(test, false, true);
}

static void nor_is_it_on_iwarp(struct kunit *test)
{
	run_seeds(test, true, true);
}

static void a_write_that_may_not_be_repeated_never_is(struct kunit *test)
{
	run_seeds(test, false, false);
	run_seeds(test, true, false);
}

static void more_holds_back_no_earlier_write(struct kunit *test)
{
	struct model *model = kunit_kzalloc(test, sizeof(*model), GFP_KERNEL);
	struct ibs_conn *conn, *peer;
	void *room;
	int i;

	KUNIT_ASSERT_NOT_NULL(test, model);
	model->test = test;
	prandom_seed_state(&model->random, first_seed);
	conn = &model->ends[0].conn;
	peer = &model->ends[1].conn;
	mutex_init(&conn->lock);
	mutex_init(&peer->lock);
	mutex_lock(&conn->lock);
	mutex_lock(&peer->lock);
	model_connect(model, &account);

	for (i = 0; i < 2; i++) {
		ibs_tx_commit(&conn->tx, ibs_tx_reserve(&conn->tx, 1, &room));
		ibs_tx_end_write(&conn->tx, i);
	}
	ibs_tx_transmit(&conn->tx, conn->lane);
	KUNIT_EXPECT_GE(test, ibs_tx_sent(&conn->tx), 1);

	model_destroy(model);
	mutex_unlock(&peer->lock);
	mutex_unlock(&conn->lock);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(more_holds_back_no_earlier_write),
	KUNIT_CASE_SLOW(nothing_is_lost_or_doubled),
	KUNIT_CASE_SLOW(nor_is_it_on_iwarp),
	KUNIT_CASE_SLOW(a_write_that_may_not_be_repeated_never_is),
	{}
};

static struct kunit_suite suite = {
	.name = "ibs_resume",
	.suite_init = start_model_suite,
	.suite_exit = end_model_suite,
	.test_cases = cases,
};

kunit_test_suite(suite);
