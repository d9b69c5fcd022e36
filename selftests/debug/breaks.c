// SPDX-License-Identifier: GPL-2.0
/* Lanes that the module's fault injection loses at random moments, in their handshakes too. */
#include <stdio.h>

#define TEST_SECONDS	3600

#include "receipts.h"
#include "suite.h"
#include "traffic.h"

#define FAULTS	"/sys/kernel/debug/fail_ibs_lane/"
#define SIZE	(12 * KIB)

FIXTURE(breaking) {};

FIXTURE_SETUP(breaking)
{
	transport = IBS;
	write_file(FAULTS "verbose", "0");
	write_file(FAULTS "probability", "0");
}

FIXTURE_TEARDOWN(breaking)
{
	write_file(FAULTS "probability", "0");
}

#define BREAK_TEST(name)	TEST_F_TIMEOUT(breaking, name, TEST_SECONDS)

/* Each release of a connection's lock has that chance, until there have been @count breaks. */
static void break_lanes(int count, int percent)
{
	write_file(FAULTS "times", text("%d", count));
	write_file(FAULTS "probability", text("%d", percent));
}

static bool breaks_are_left(void)
{
	return read_number(FAULTS "times", "");
}

BREAK_TEST(a_thousand_lose_and_double_no_byte)
{
	struct pair pair = new_pair();
	struct traffic ends[2];

	start_both(ends, pair);
	break_lanes(volume(1000), 3);
	while (breaks_are_left())
		await_traffic(&ends[0]);
	finish_both(ends);
	printf("# %u resumes\n", info_of(pair.client).resumes);
	CHECK_RANGE(info_of(pair.client).resumes, 1, 2 * volume(1000));
}

/* Each loses a lane at any step of its handshake, its probes or its traffic. */
BREAK_TEST(upgraded_streams_return_and_move_back)
{
	struct traffic ends[2];
	uint64_t upgrades = 0;

	transport = SWITCHING;
	for (int i = 0; i < volume(60); i++) {
		struct pair pair = new_pair();

		start_both(ends, pair);
		break_lanes(4, 2);
		while (breaks_are_left())
			await_traffic(&ends[0]);
		await_lane(pair);
		/* The last may come while the two shut down. */
		break_lanes(1, 5);
		finish_both(ends);
		upgrades += upgrade_of(pair.client).upgrades;
		close_pair(pair);
	}
	CHECK_RANGE(upgrades, volume(60) + 1, 1000 * volume(60));
}

BREAK_TEST(an_upgraded_close_delivers_all_whenever_its_lane_goes)
{
	transport = UPGRADED;
	for (int i = 0; i < volume(200); i++) {
		struct pair pair = new_pair();
		size_t len = 1 + i * 7919 % (40 * KIB);

		break_lanes(1, 1 + i % 12);
		send_text(pair.client, "request");
		recv_text(pair.server, "request");
		send_pattern(pair.server, len, i);
		MUST(close(pair.server));
		recv_pattern(pair.client, len, i);
		recv_eof(pair.client);
		MUST(close(pair.client));
		break_lanes(0, 0);
	}
}

/* A page that went back too early would be sent again as the program has spoiled it. */
BREAK_TEST(lent_pages_outlast_every_lane_that_needs_them)
{
	for (int i = 0; i < 4 + volume(30); i++) {
		struct pair pair;

		transport = i % 2 ? UPGRADED : IBS;
		pair = new_pair();
		break_lanes(8, 2);
		lend_across(pair, MIB);
		break_lanes(0, 0);
		close_pair(pair);
	}
}

static void write_and_tell(struct rig *rig, int notices, uint32_t round)
{
	struct ibs_record record;

	fill_pattern(rig->local.data, SIZE, round);
	ibs_batch_set_repeatable(batch_of(rig, IBS_OP_WRITE, 0, SIZE));
	ibs_batch_set_notify(rig->batch, round);
	OK(ibs_batch_set_trailer(rig->batch, &round, sizeof(round)));
	OK(ibs_batch_submit(rig->batch, rig->client, round));

	CHECK_EQ(recv(rig->server, &record.immediate, sizeof(round), MSG_WAITALL), sizeof(round));
	CHECK_EQ(record.immediate, round);
	check_pattern(rig->target.data, SIZE, round);
	CHECK_EQ(next_record(notices).immediate, round);
	record = next_record(rig->queue);
	CHECK(record.id == round && record.status == IBS_STATUS_SUCCESS);
}

/* One break at a time, since a batch is run again only so often. */
BREAK_TEST(reads_and_repeatable_writes_complete_once)
{
	struct rig rig = new_rig(SIZE);
	int notices = MUST(ibs_queue_open(0, 0));
	uint32_t round = 0;

	OK(ibs_queue_use(rig.server, notices, 0));
	for (int i = 0; i < 4 + volume(300); i++) {
		break_lanes(1, 10);
		while (breaks_are_left()) {
			write_and_tell(&rig, notices, ++round);
			memset(rig.local.data, 0, SIZE);
			OK(ibs_read(rig.client, &rig.local, &rig.remote));
			check_pattern(rig.local.data, SIZE, round);
		}
	}
	check_talks((struct pair) { rig.client, rig.server });
	CHECK_EQ(events_within(notices, POLLIN, 0), 0);
}

/* The target wipes each write once it hears of it, so one that landed again would show. */
static void write_until_it_fails(struct rig *rig)
{
	for (uint32_t round = 1, heard; breaks_are_left(); round++) {
		fill_pattern(rig->local.data, SIZE, round);
		batch_of(rig, IBS_OP_WRITE, 0, SIZE);
		OK(ibs_batch_set_trailer(rig->batch, &round, sizeof(round)));
		if (ibs_batch_submit(rig->batch, rig->client, round) ||
		    recv(rig->server, &heard, sizeof(heard), MSG_WAITALL) != sizeof(heard))
			return;
		CHECK_EQ(heard, round);
		check_pattern(rig->target.data, SIZE, round);
		memset(rig->target.data, 0, SIZE);
		if (next_record(rig->queue).status)
			CHECK(info_of(rig->client).reason);
		CHECK(is_filled(rig->target.data, SIZE, 0));
	}
}

BREAK_TEST(no_other_write_lands_twice_or_is_passed)
{
	for (int i = 0; i < 4 + volume(100); i++) {
		struct rig rig = new_rig(SIZE);

		break_lanes(1, 10);
		write_until_it_fails(&rig);
		close_pair((struct pair) { rig.client, rig.server });
		OK(ibs_buffer_release(&rig.target));
	}
}

BREAK_TEST(a_close_loses_nothing)
{
	for (int i = 0; i < 8 + volume(200); i++) {
		struct pair pair = new_pair();
		int closer = i % 2 ? pair.client : pair.server;
		int reader = i % 2 ? pair.server : pair.client;

		check_talks(pair);
		send_pattern(closer, 10 * KIB, i);
		break_lanes(2, 25);
		MUST(close(closer));
		recv_pattern(reader, 10 * KIB, i);
		recv_eof(reader);
		break_lanes(0, 0);
		MUST(close(reader));
	}
	await_no_connections();
}

TEST_HARNESS_MAIN
