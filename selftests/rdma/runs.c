// SPDX-License-Identifier: GPL-2.0
/* Submitting to many sockets in one call, and through io_uring. */
#include <liburing.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "one_sided.h"
#include "suite.h"

#define PAGE	4096
#define SOCKETS	3
#define JOBS	150

RDMA_TEST(one_call_serves_many_sockets)
{
	int queue = MUST(ibs_queue_open(0, 0));
	struct ibs_record records[JOBS];
	struct ibs_job list[JOBS];
	struct ibs_jobs jobs = { .list = list, .count = JOBS };
	struct rig rigs[SOCKETS];
	uint64_t next[SOCKETS] = {};
	int count;

	for (int i = 0; i < SOCKETS; i++) {
		rigs[i] = new_rig(PAGE);
		fill_pattern(rigs[i].target.data, PAGE, i);
		batch_of(&rigs[i], IBS_OP_READ, 0, PAGE);
		OK(ibs_queue_use(rigs[i].client, queue, i));
	}
	for (int i = 0; i < JOBS; i++)
		list[i] = (struct ibs_job) { rigs[i / 5 % SOCKETS].batch, i + 1,
					     rigs[i / 5 % SOCKETS].client };

	count = CHECK_RANGE(ibs_queue_run(queue, &jobs, records, JOBS, IBS_FOREVER), 1, JOBS);
	CHECK(jobs.accepted == JOBS && !jobs.refusal);
	while (count < JOBS)
		count += MUST(ibs_queue_reap(queue, records + count, JOBS, IBS_FOREVER));
	for (int i = 0; i < JOBS; i++) {
		CHECK(!records[i].status && records[i].bytes == PAGE);
		CHECK_EQ(records[i].cookie, (records[i].id - 1) / 5 % SOCKETS);
		next[records[i].cookie] =
			CHECK_RANGE(records[i].id, next[records[i].cookie] + 1, JOBS);
	}
	for (int i = 0; i < SOCKETS; i++)
		check_pattern(rigs[i].local.data, PAGE, i);
	CHECK(info_of(rigs[0].client).features & IBS_FEATURE_RUN);
}

IBS_TEST(jobs_for_one_socket_share_a_doorbell)
{
	struct rig rig = new_rig(PAGE);
	struct ibs_job list[16];
	struct ibs_jobs jobs = { .list = list, .count = ARRAY_SIZE(list) };
	uint64_t posts = info_of(rig.client).posts;

	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = (struct ibs_job) { batch_of(&rig, IBS_OP_WRITE, 0, 1), i, rig.client };
	OK(ibs_queue_run(rig.queue, &jobs, NULL, 0, IBS_FOREVER));
	/* A timer may take the lock between two of them. */
	CHECK_RANGE(info_of(rig.client).posts - posts, 1, ARRAY_SIZE(list) / 2);
	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		CHECK_EQ(next_record(rig.queue).id, i);
}

/* The first job goes, and the third must not. */
static void check_refusal(struct rig *rig, int sock, int error)
{
	struct ibs_job list[] = {
		{ rig->batch, 1, rig->client }, { rig->batch, 2, sock },
		{ rig->batch, 3, rig->client },
	};
	struct ibs_jobs jobs = { .list = list, .count = ARRAY_SIZE(list) };
	struct ibs_record record;

	if (!MUST(ibs_queue_run(rig->queue, &jobs, &record, 1, IBS_FOREVER)))
		record = next_record(rig->queue);
	CHECK(jobs.accepted == 1 && record.id == 1);
	CHECK_EQ(jobs.refusal, -error);
	OK(ibs_flush(rig->client, IBS_FOREVER));
	CHECK_EQ(ibs_queue_reap(rig->queue, &record, 1, 0), 0);
}

RDMA_TEST(a_refusal_stops_the_list_and_says_why)
{
	struct rig rig = new_rig(PAGE);

	batch_of(&rig, IBS_OP_WRITE, 0, PAGE);
	check_refusal(&rig, -1, EBADF);
	check_refusal(&rig, rig.queue, ENOTSOCK);
	check_refusal(&rig, MUST(socket(AF_INET, SOCK_STREAM, 0)), EBADFD);
	check_refusal(&rig, new_socket(AF_INET), ENOTCONN);
	check_refusal(&rig, rig.server, EDESTADDRREQ);
	OK(ibs_queue_use(rig.server, rig.queue, 0));
	check_refusal(&rig, rig.server, EXDEV);

	rig.queue = MUST(ibs_queue_open(1, 0));
	OK(ibs_queue_use(rig.client, rig.queue, 0));
	check_refusal(&rig, rig.client, EAGAIN);
}

RDMA_TEST(bad_arguments_submit_nothing)
{
	struct rig rig = new_rig(PAGE);
	struct { struct ibs_submission known; uint64_t later; } one = { .known.fd = rig.client };
	struct ibs_run_args good = {
		(uintptr_t)&one, 1, sizeof(one), 9, 9, { .record_size = sizeof(struct ibs_record) },
	};
	struct ibs_run_args *args = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ibs_batch_describe(batch_of(&rig, IBS_OP_WRITE, 0, 1), &one.known.submit,
			   sizeof(one.known.submit));
	*args = good;
	args->reap.flags = 2;
	CHECK_FAILS(ioctl(rig.queue, IBS_IOC_RUN, args), EINVAL);
	*args = good;
	args->nr_submissions = IBS_MAX_QUEUE_DEPTH + 1;
	CHECK_FAILS(ioctl(rig.queue, IBS_IOC_RUN, args), E2BIG);
	*args = good;
	args->submission_size = sizeof(one.known) - 1;
	CHECK(!ioctl(rig.queue, IBS_IOC_RUN, args) && args->refusal == -EINVAL);
	*args = good;
	one.later = 1;
	CHECK(!ioctl(rig.queue, IBS_IOC_RUN, args) && args->refusal == -E2BIG);
	one.later = 0;
	MUST(mprotect(args, PAGE, PROT_READ));
	CHECK_FAILS(ioctl(rig.queue, IBS_IOC_RUN, args), EFAULT);
	CHECK_EQ(payload_requests(rig.client), 0);

	CHECK(!ioctl(rig.queue, IBS_IOC_RUN, &good) && good.nr_accepted == 1 && !good.refusal);
	CHECK_EQ(next_record(rig.queue).bytes, 1);
}

static void ignore(int signal)
{
}

IBS_TEST(a_signal_does_not_submit_a_job_twice)
{
	struct rig rig = new_rig(PAGE);
	struct ibs_record record;
	pid_t child;

	block_batches(&rig);
	rig.queue = MUST(ibs_queue_open(0, 0));
	OK(ibs_queue_use(rig.client, rig.queue, 0));
	child = fork_child();
	if (!child) {
		struct ibs_job job = { batch_of(&rig, IBS_OP_WRITE, 0, 1), 1, rig.client };
		struct ibs_jobs jobs = { .list = &job, .count = 1 };

		signal(SIGUSR1, ignore);
		CHECK_EQ(ibs_queue_run(rig.queue, &jobs, &record, 1, IBS_FOREVER), 0);
		_exit(jobs.accepted != 1);
	}
	await_sleep(child);
	MUST(kill(child, SIGUSR1));
	reap(child);
	CHECK_EQ(ibs_cancel_one(rig.client, 1), 0);
	CHECK_EQ(ibs_cancel_one(rig.client, 1), -ENOENT);
}

RDMA_TEST(epoll_has_an_edge_for_each_record)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int poller = MUST(epoll_create1(0));
	struct rig rig = new_rig(PAGE);
	struct ibs_record record;

	MUST(epoll_ctl(poller, EPOLL_CTL_ADD, rig.queue, &event));
	for (int i = 0; i < volume(500); i++) {
		OK(ibs_batch_submit(batch_of(&rig, IBS_OP_READ, 0, PAGE), rig.client, i));
		CHECK_EQ(epoll_wait(poller, &event, 1, PATIENCE_MS), 1);
		CHECK_EQ(ibs_queue_reap(rig.queue, &record, 1, 0), 1);
		CHECK_EQ(record.id, i);
	}
}

struct commands {
	struct io_uring ring;
	struct ibs_submit submit;
};

static void add_command(struct commands *commands, const struct rig *rig, int sock, uint8_t flags)
{
	struct ibs_uring_submit command = {
		(uintptr_t)&commands->submit, sizeof(commands->submit), sock
	};
	struct io_uring_sqe *sqe = io_uring_get_sqe(&commands->ring);

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, rig->queue, NULL, 0, 0);
	sqe->cmd_op = IBS_URING_SUBMIT;
	sqe->flags = flags;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &command, sizeof(command));
}

static void start_command(struct commands *commands, const struct rig *rig, int sock, uint8_t flags)
{
	add_command(commands, rig, sock, flags);
	CHECK_EQ(io_uring_submit(&commands->ring), 1);
}

static int next_result(struct commands *commands)
{
	struct io_uring_cqe *cqe;
	int result;

	OK(io_uring_wait_cqe(&commands->ring, &cqe));
	result = cqe->res;
	io_uring_cqe_seen(&commands->ring, cqe);
	return result;
}

static void open_commands(struct commands *commands, struct ibs_batch *batch, unsigned int flags)
{
	OK(io_uring_queue_init(8, &commands->ring, flags));
	ibs_batch_describe(batch, &commands->submit, sizeof(commands->submit));
}

RDMA_TEST(io_uring_runs_batches_where_the_module_says_so)
{
	struct rig rig = new_rig(64 * KIB);
	bool is_offered = info_of(rig.client).features & IBS_FEATURE_URING;
	struct commands commands;

	open_commands(&commands, batch_of(&rig, IBS_OP_READ, 0, rig.local.length), 0);
	for (int i = 0; i < 20; i++) {
		fill_pattern(rig.target.data, rig.target.length, i);
		start_command(&commands, &rig, rig.client, i % 2 ? IOSQE_ASYNC : 0);
		CHECK_EQ(next_result(&commands), is_offered ? 0 : -EOPNOTSUPP);
		if (is_offered)
			check_pattern(rig.local.data, rig.local.length, i);
	}
	CHECK_EQ(events_within(rig.queue, POLLIN, 0), 0);
}

RDMA_TEST(commands_give_refusals_and_failures)
{
	struct rig rig = new_rig(PAGE);
	struct commands commands;

	open_commands(&commands, batch_of(&rig, IBS_OP_WRITE, 0, PAGE), 0);
	start_command(&commands, &rig, -1, 0);
	CHECK_EQ(next_result(&commands), -EBADF);
	start_command(&commands, &rig, rig.server, 0);
	CHECK_EQ(next_result(&commands), -EXDEV);
	commands.submit.flags = IBS_BATCH_ASYNC;
	start_command(&commands, &rig, rig.client, 0);
	CHECK_EQ(next_result(&commands), -EINVAL);

	block_batches(&rig);
	ibs_batch_describe(batch_of(&rig, IBS_OP_WRITE, 0, 1), &commands.submit,
			   sizeof(commands.submit));
	commands.submit.id = 777;
	start_command(&commands, &rig, rig.client, 0);
	OK(ibs_cancel_one(rig.client, 777));
	CHECK_EQ(next_result(&commands), -ECANCELED);

	start_command(&commands, &rig, rig.client, 0);
	MUST(shutdown(rig.client, SHUT_WR));
	start_command(&commands, &rig, rig.client, 0);
	CHECK_EQ(next_result(&commands), -ESHUTDOWN);
	OK(ibs_abort(rig.client));
	CHECK_EQ(next_result(&commands), -ECONNRESET);
}

RDMA_TEST(commands_in_a_chain_never_run_what_took_their_slot)
{
	struct rig rig = new_rig(PAGE);
	struct commands commands;
	int result;

	open_commands(&commands, batch_of(&rig, IBS_OP_READ, 0, PAGE), 0);
	for (unsigned int flags = 0; flags <= IOSQE_ASYNC; flags += IOSQE_ASYNC) {
		struct io_uring_sqe *first = io_uring_get_sqe(&commands.ring);

		io_uring_prep_poll_add(first, rig.server, POLLIN);
		first->flags = IOSQE_IO_LINK;
		add_command(&commands, &rig, rig.client, flags);
		CHECK_EQ(io_uring_submit(&commands.ring), 2);
		for (int i = 0; i < 8; i++) {
			start_command(&commands, &rig, -1, 0);
			CHECK_EQ(next_result(&commands), -EBADF);
		}
		send_pattern(rig.client, 1, 0);
		CHECK(next_result(&commands) & POLLIN);
		result = next_result(&commands);
		CHECK(!result || (!flags && result == -ESTALE));
		recv_pattern(rig.server, 1, 0);
	}
}

RDMA_TEST(commands_that_wait_are_cancelled_by_an_exit)
{
	struct rig rig = new_rig(PAGE);
	uint32_t queued;
	pid_t child;

	block_batches(&rig);
	queued = info_of(rig.client).batches_queued;
	child = fork_child();
	if (!child) {
		struct commands commands;

		open_commands(&commands, batch_of(&rig, IBS_OP_WRITE, 0, 1), 0);
		for (int i = 0; i < 4; i++)
			start_command(&commands, &rig, rig.client, 0);
		_exit(info_of(rig.client).batches_queued != queued + 4);
	}
	reap(child);
	AWAIT(info_of(rig.client).batches_queued == queued);
	check_talks((struct pair) { rig.server, rig.client });
}

RDMA_TEST(commands_in_flight_end_with_their_process)
{
	const unsigned int deferred = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;

	for (int i = 0; i < volume(20); i++) {
		struct rig rig = new_rig(MIB);
		pid_t child = fork_child();

		if (!child) {
			struct commands commands;

			open_commands(&commands, batch_of(&rig, IBS_OP_READ, 0, MIB >> i % 12),
				      i % 2 ? deferred : 0);
			for (int j = 0; j < 4; j++)
				start_command(&commands, &rig, rig.client, j % 2 ? IOSQE_ASYNC : 0);
			_exit(0);
		}
		reap(child);
		AWAIT(!info_of(rig.client).batches_queued);
		OK(ibs_buffer_release(&rig.local));
		close_pair((struct pair) { rig.client, rig.server });
	}
}

TEST_HARNESS_MAIN
