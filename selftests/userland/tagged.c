// SPDX-License-Identifier: GPL-2.0
/* The tagged endpoint. The Makefile also builds this with ThreadSanitizer. */
#include <dirent.h>
#include <dlfcn.h>
#include <libibs.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "suite.h"

/* The library's way of reading options, as it will be when they have grown. */
struct grown_options {
	size_t size;
	const char *device;
	size_t max_message, max_unclaimed, max_queued, max_peers, newer;
};

#define ibs_endpoint_options grown_options
#include "../../userlib/lib/tagged/options.h"
#undef ibs_endpoint_options

#define OK(call)	CHECK_EQ(call, 0)
#define OPTIONS(...) \
	(&(struct ibs_endpoint_options) { .size = sizeof(struct ibs_endpoint_options), \
					  __VA_ARGS__ })

/* As docs/protocol.md has them. */
#define GREETING	"IBTG\1\1\0\7\4\0\0\0\0\0\0\0idididid"
#define GREETING_SIZE	24
#define FRAME_SIZE	16

struct node {
	struct ibs_endpoint *endpoint;
	char name[IBS_NAME_MAX];
	int port;
};

static struct node open_at(const char *name, const struct ibs_endpoint_options *options)
{
	struct node node;

	OK(ibs_endpoint_open(&node.endpoint, name, options));
	node.port = CHECK_RANGE(ibs_endpoint_name(node.endpoint, node.name), 1, UINT16_MAX);
	return node;
}

static struct node open_node(void)
{
	return open_at(HOST ":0", NULL);
}

static int try_say(struct node from, const char *to, uint64_t tag, const char *words, int ms)
{
	return ibs_tagged_send(from.endpoint, to, tag, words, strlen(words), ms);
}

static void say(struct node from, const char *to, uint64_t tag, const char *words)
{
	OK(try_say(from, to, tag, words, PATIENCE_MS));
}

static struct ibs_envelope hear(struct node node, uint64_t tag, const char *words)
{
	struct ibs_envelope envelope;
	char got[64] = "";

	OK(ibs_tagged_recv(node.endpoint, tag, got, sizeof(got) - 1, &envelope, PATIENCE_MS));
	CHECK(!strcmp(got, words) && envelope.length == strlen(words) && envelope.tag == tag);
	return envelope;
}

static void converse(struct node a, const char *to, struct node b)
{
	say(a, to, 1, "question");
	say(b, hear(b, 1, "question").sender, 2, "answer");
	hear(a, 2, "answer");
}

/* Its bytes follow from its tag. */
static int send_bulk(struct node from, const char *to, uint64_t tag, size_t length, int ms)
{
	char *data = malloc(length + 1);
	int err;

	fill_pattern(data, length, tag);
	err = ibs_tagged_send(from.endpoint, to, tag, data, length, ms);
	memset(data, 0, length);
	free(data);
	return err;
}

static void take_bulk(struct node node, uint64_t tag, size_t length)
{
	struct ibs_message *message;

	OK(ibs_tagged_take(node.endpoint, tag, &message, IBS_FOREVER));
	CHECK_EQ(message->envelope.length, length);
	check_pattern(message->data, length, tag);
	ibs_message_free(message);
}

static int count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static int open_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

/* Greets @node as the endpoint at @port. The last byte of its id is @id. */
static int offer_to(struct node node, int port, char id)
{
	int fd = connect_at(HOST, node.port);
	char greeting[] = GREETING;

	*(uint16_t *)(greeting + 6) = htons(port);
	greeting[GREETING_SIZE - 1] = id;
	CHECK_EQ(send(fd, greeting, GREETING_SIZE, 0), GREETING_SIZE);
	return fd;
}

static int answered(struct node node, int fd)
{
	char greeting[GREETING_SIZE];

	await_events(fd, POLLIN);
	CHECK_EQ(recv(fd, greeting, sizeof(greeting), MSG_WAITALL), GREETING_SIZE);
	CHECK(!memcmp(greeting, GREETING, 6));
	CHECK_EQ(ntohs(*(uint16_t *)(greeting + 6)), node.port);
	return fd;
}

static int raw_peer_at(struct node node, int port)
{
	return answered(node, offer_to(node, port, 'd'));
}

static int raw_peer_of(struct node node)
{
	return raw_peer_at(node, 7);
}

/* Returns when @node has read the frame, as it comes in one piece with an empty message. */
static void begin_message(struct node node, int fd, uint8_t tag, uint32_t length)
{
	char frames[2][FRAME_SIZE] = { "TM\1\0\0\0\0\0\0\0\0\0\0\0\0\xff", "TM\1" };

	length = htonl(length);
	memcpy(frames[1] + 4, &length, sizeof(length));
	frames[1][FRAME_SIZE - 1] = tag;
	CHECK_EQ(send(fd, frames, sizeof(frames), 0), sizeof(frames));
	hear(node, 0xff, "");
}

static void await_dropped(int fd)
{
	await_events(fd, POLLRDHUP);
	close(fd);
}

IBS_TEST(names)
{
	static const char *const bad[] = {
		"", HOST, HOST ":", HOST ":65536", HOST ":-1", HOST ":1x", HOST6 ":7",
		"[" HOST6 ":7",
	};
	struct node v4 = open_node(), v6 = open_at("[" HOST6 "]:7200", NULL);
	struct ibs_endpoint *endpoint;

	CHECK(!strcmp(v4.name, text(HOST ":%d", v4.port)) && !strcmp(v6.name, "[" HOST6 "]:7200"));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		CHECK_EQ(ibs_endpoint_open(&endpoint, bad[i], NULL), -EINVAL);
		CHECK_EQ(try_say(v4, bad[i], 1, "", 0), -EINVAL);
	}
	CHECK_EQ(try_say(v4, HOST ":0", 1, "", 0), -EINVAL);
	CHECK_EQ(try_say(v4, "a..b:7", 1, "", 0), -ENXIO);
	CHECK_EQ(try_say(v4, v6.name, 1, "", 0), -ENETUNREACH);
	CHECK_EQ(ibs_endpoint_open(&endpoint, v4.name, NULL), -EADDRINUSE);
	CHECK_EQ(ibs_endpoint_open(&endpoint, UNROUTED ":0", NULL), -EADDRNOTAVAIL);
	CHECK(!endpoint);
}

IBS_TEST(options)
{
	struct {
		struct ibs_endpoint_options known;
		long newer;
	} grown = { .known.size = sizeof(grown) };
	struct node here = open_at(HOST ":0", OPTIONS(.device = device(0)));
	struct node elsewhere = open_at(HOST ":0", OPTIONS(.device = "absent0"));
	struct ibs_endpoint *endpoint;

	converse(here, here.name, here);
	CHECK_EQ(try_say(elsewhere, here.name, 1, "", PATIENCE_MS), -ENETUNREACH);
	CHECK_EQ(try_say(here, elsewhere.name, 1, "", PATIENCE_MS), -ECONNREFUSED);

	ibs_endpoint_close(open_at(NULL, &grown.known).endpoint);
	grown.newer = 1;
	CHECK_EQ(ibs_endpoint_open(&endpoint, NULL, &grown.known), -E2BIG);
	grown.known.size = 0;
	CHECK_EQ(ibs_endpoint_open(&endpoint, NULL, &grown.known), -EINVAL);
	CHECK_EQ(ibs_endpoint_open(&endpoint, NULL, OPTIONS(.max_message = IBS_MAX_MESSAGE + 1)),
		 -EINVAL);
}

IBS_TEST(options_can_grow)
{
	size_t first_size = offsetof(struct grown_options, newer);
	struct grown_options *old = unmapped_after(first_size), taken = {};

	memcpy(old, &(struct grown_options) { .size = first_size, .max_peers = 3 }, first_size);
	OK(copy_options(&taken, old));
	CHECK(taken.max_peers == 3 && !taken.newer);
	old->size--;
	CHECK_EQ(copy_options(&taken, old), -EINVAL);
}

IBS_TEST(a_wildcard_can_be_answered)
{
	struct node a = open_at(NULL, NULL), b = open_at(":0", NULL);

	CHECK(!strcmp(a.name, text("[::]:%d", a.port)));
	say(a, text(HOST ":%d", b.port), 1, "four");
	CHECK(!strcmp(hear(b, 1, "four").sender, text(HOST ":%d", a.port)));
	say(a, text("[" HOST6 "]:%d", b.port), 1, "six");
	CHECK(!strcmp(hear(b, 1, "six").sender, text("[" HOST6 "]:%d", a.port)));
	converse(a, text(HOST ":%d", b.port), b);
	converse(a, text("[fe80::1%%" LINK "]:%d", b.port), b);
	converse(a, b.name, b);
}

IBS_TEST(every_name_of_a_peer_shares_one_connection)
{
	struct node a = open_at("127.0.0.1:0", NULL), b = open_at("127.0.0.1:0", NULL);
	int before = open_descriptors();

	converse(a, text("localhost:%d", b.port), b);
	converse(a, b.name, b);
	converse(b, text("localhost:%d", a.port), a);
	CHECK_EQ(open_descriptors(), before + 2);
}

/* One of the two is not the first that the resolver gives. */
IBS_TEST(each_address_of_a_name_is_tried)
{
	struct node v4 = open_at("127.0.0.1:0", NULL), v6 = open_at("[::1]:0", NULL);
	struct node client = open_at(NULL, NULL);

	shell("printf '::1 both\\n127.0.0.1 both\\n' >/run/hosts");
	shell("mount --bind /run/hosts /etc/hosts");
	OK(try_say(client, text("both:%d", v4.port), 1, "first", 0));
	say(client, text("both:%d", v4.port), 1, "second");
	converse(client, text("both:%d", v6.port), v6);
	shell("umount /etc/hosts");
	hear(v4, 1, "first");
	hear(v4, 1, "second");
}

IBS_TEST(sizes_from_empty_to_64_mebibytes)
{
	static const size_t sizes[] = { 0, 1, 8175, 8176, 8177, 0, 65537, 64 * MIB, 0 };
	struct node a = open_node(), b = open_node();

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		OK(send_bulk(a, b.name, UINT64_MAX - i, sizes[i], IBS_FOREVER));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		take_bulk(b, UINT64_MAX - i, sizes[i]);

	/* Neither is read from, and neither breaks the connection. */
	CHECK_EQ(ibs_tagged_send(a.endpoint, b.name, 1, "", 64 * MIB + 1, 0), -EMSGSIZE);
	CHECK_EQ(ibs_tagged_send(a.endpoint, b.name, 1, "", SIZE_MAX, 0), -EMSGSIZE);
	converse(a, b.name, b);
}

IBS_TEST(vectors)
{
	struct node a = open_node(), b = open_node();
	static struct iovec pieces[3000];
	char *data = malloc(4 * MIB);
	size_t total = 0;

	fill_pattern(data, 4 * MIB, 5);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); total += pieces[i++].iov_len)
		pieces[i] = (struct iovec) { i % 3 ? data + total : NULL, i % 3 ? i : 0 };
	OK(ibs_tagged_sendv(a.endpoint, b.name, 5, pieces, ARRAY_SIZE(pieces), IBS_FOREVER));
	OK(ibs_tagged_sendv(a.endpoint, b.name, 5, pieces, ARRAY_SIZE(pieces), 0));
	memset(data, 0, total);
	OK(ibs_tagged_sendv(a.endpoint, b.name, 5, NULL, 0, 0));
	take_bulk(b, 5, total);
	take_bulk(b, 5, total);
	take_bulk(b, 5, 0);
}

IBS_TEST(truncation)
{
	struct node a = open_node(), b = open_node();
	struct ibs_envelope envelope;
	char got[] = "......";

	say(a, b.name, 1, "too long");
	say(a, b.name, 1, "next");
	CHECK_EQ(ibs_tagged_recv(b.endpoint, 1, got, 3, &envelope, PATIENCE_MS), -EMSGSIZE);
	CHECK(!strcmp(got, "too...") && envelope.length == 8 && !strcmp(envelope.sender, a.name));
	hear(b, 1, "next");
}

struct waiter {
	struct node node;
	const char *words;		/* or NULL to expect a shutdown */
	atomic_int task;
	pthread_t thread;
};

static void *wait_for_words(void *argument)
{
	struct waiter *waiter = argument;
	struct ibs_message *message;

	waiter->task = gettid();
	if (waiter->words)
		hear(waiter->node, 1, waiter->words);
	else
		CHECK_EQ(ibs_tagged_take(waiter->node.endpoint, 1, &message, IBS_FOREVER),
			 -ESHUTDOWN);
	return NULL;
}

/* Nothing else takes the endpoint's lock meanwhile, so a futex is its wait for a message. */
static void start_waiter(struct waiter *waiter)
{
	waiter->thread = start_thread(wait_for_words, waiter);
	AWAIT(waiter->task);
	await_sleep(waiter->task);
}

IBS_TEST(first_in_first_out_for_each_tag)
{
	struct node a = open_node(), b = open_node();
	struct waiter waiters[] = {
		{ .node = b, .words = "one" }, { .node = b, .words = "two" },
		{ .node = b, .words = "three" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		start_waiter(&waiters[i]);
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		say(a, b.name, 2, waiters[i].words);
		say(a, b.name, 1, waiters[i].words);
	}
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		join_thread(waiters[i].thread);
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		hear(b, 2, waiters[i].words);
}

#define THREADS		6
#define EACH		150

static struct node sender, receiver;
static atomic_int next_thread;
static pthread_barrier_t start;

/* The pauses are about as long as the receivers' timeouts, so that the two race. */
static void *send_numbers(void *unused)
{
	uint64_t tag = next_thread++;

	for (int i = 0; i < EACH; i++) {
		OK(ibs_tagged_send(sender.endpoint, receiver.name, tag, &i, sizeof(i),
				   i % 2 ? 0 : IBS_FOREVER));
		poll(NULL, 0, i % 3);
	}
	return NULL;
}

static void *receive_numbers(void *tag)
{
	for (int i = 0; i < EACH;) {
		int got, err = ibs_tagged_recv(receiver.endpoint, (uintptr_t)tag, &got, sizeof(got),
					       NULL, 1);

		if (err != -ETIMEDOUT)
			CHECK(!err && got == i++);
	}
	return NULL;
}

IBS_TEST(many_threads_and_timeouts_lose_nothing)
{
	pthread_t threads[2 * THREADS];

	sender = open_node();
	receiver = open_node();
	for (uintptr_t i = 0; i < THREADS; i++) {
		threads[2 * i] = start_thread(send_numbers, NULL);
		threads[2 * i + 1] = start_thread(receive_numbers, (void *)i);
	}
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join_thread(threads[i]);
}

static void *send_at_once(void *argument)
{
	struct node from = argument ? sender : receiver, to = argument ? receiver : sender;

	pthread_barrier_wait(&start);
	OK(try_say(from, to.name, 1, "first", 0));
	say(from, to.name, 1, "second");
	hear(from, 1, "first");
	hear(from, 1, "second");
	return NULL;
}

IBS_TEST(two_peers_send_first_at_once)
{
	pthread_barrier_init(&start, NULL, 2);
	for (int round = 0; round < 20; round++) {
		pthread_t other;
		int before;

		sender = open_node();
		receiver = open_node();
		before = open_descriptors();
		other = start_thread(send_at_once, NULL);
		send_at_once(&sender);
		join_thread(other);
		AWAIT(open_descriptors() == before + 2);
		converse(sender, receiver.name, receiver);
		ibs_endpoint_close(sender.endpoint);
		ibs_endpoint_close(receiver.endpoint);
	}
}

/* The test is the other endpoint, so the greetings are sure to cross. */
static void check_crossing(bool we_win)
{
	int listener = listen_at(HOST, 0), theirs, ours;
	char greeting[] = GREETING, got[GREETING_SIZE + FRAME_SIZE];
	struct node node = open_node();

	*(uint16_t *)(greeting + 6) = htons(port_of(listener));
	memset(greeting + 16, we_win ? 0 : 0xff, 8);
	OK(try_say(node, text(HOST ":%d", port_of(listener)), 1, "kept", 0));
	theirs = accept_from(listener);
	CHECK_EQ(recv(theirs, got, GREETING_SIZE, MSG_WAITALL), GREETING_SIZE);
	ours = connect_at(HOST, node.port);
	MUST(send(ours, greeting, GREETING_SIZE, 0));

	if (we_win) {
		await_dropped(theirs);
		CHECK_EQ(recv(ours, got, sizeof(got), MSG_WAITALL), sizeof(got));
	} else {
		CHECK(!events_within(ours, POLLIN, QUIET_MS));
		close(ours);
		MUST(send(theirs, greeting, GREETING_SIZE, 0));
		CHECK_EQ(recv(theirs, got, FRAME_SIZE, MSG_WAITALL), FRAME_SIZE);
		CHECK(!memcmp(got, "TM\1\0\0\0\0\4\0\0\0\0\0\0\0\1", FRAME_SIZE));
	}
	recv_text(we_win ? ours : theirs, "kept");
}

IBS_TEST(the_lower_id_wins_a_crossing)
{
	check_crossing(true);
	check_crossing(false);
}

IBS_TEST(a_hundred_peers)
{
	static struct node peers[100];
	struct node hub = open_node();

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		peers[i] = open_node();
		say(peers[i], hub.name, 1, peers[i].name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		struct ibs_message *message;

		OK(ibs_tagged_take(hub.endpoint, 1, &message, PATIENCE_MS));
		CHECK(!memcmp(message->data, message->envelope.sender, message->envelope.length));
		say(hub, message->envelope.sender, 2, message->envelope.sender);
		ibs_message_free(message);
	}
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		hear(peers[i], 2, peers[i].name);
		ibs_endpoint_close(peers[i].endpoint);
	}
}

IBS_TEST(a_send_after_a_failure_reconnects)
{
	struct node a = open_node(), b = open_node();
	int before = open_descriptors();
	char lost[IBS_NAME_MAX];

	converse(a, b.name, b);
	say(b, a.name, 3, "last words");
	ibs_endpoint_close(b.endpoint);
	hear(a, 3, "last words");
	AWAIT(open_descriptors() == before - 4);

	CHECK_EQ(try_say(a, b.name, 1, "", PATIENCE_MS), -ECONNREFUSED);
	OK(try_say(a, b.name, 1, "lost", 0));
	CHECK_EQ(ibs_tagged_flush(a.endpoint, lost, PATIENCE_MS), -ECONNREFUSED);
	CHECK(!strcmp(lost, b.name));
	OK(ibs_tagged_flush(a.endpoint, lost, 0));

	b = open_at(b.name, NULL);
	converse(a, b.name, b);
}

static void *send_for_ever(void *to)
{
	int err;

	next_thread = gettid();
	do
		err = send_bulk(sender, to, 9, MIB, IBS_FOREVER);
	while (!err);
	CHECK_EQ(err, -ESHUTDOWN);
	return NULL;
}

IBS_TEST(slow_and_silent_peers_delay_no_other)
{
	struct node healthy = open_node();
	int silent = listen_at(HOST, 0), halfway, err;
	pthread_t stuck;

	sender = open_at(HOST ":0", OPTIONS(.max_queued = MIB));
	raw_peer_of(sender);
	stuck = start_thread(send_for_ever, HOST ":7");
	do
		err = send_bulk(sender, HOST ":7", 9, 256 * KIB, 0);
	while (!err);
	CHECK_EQ(err, -EAGAIN);
	CHECK_EQ(ibs_tagged_flush(sender.endpoint, NULL, QUIET_MS), -ETIMEDOUT);
	CHECK_EQ(try_say(sender, text(HOST ":%d", port_of(silent)), 1, "", QUIET_MS), -ETIMEDOUT);

	halfway = raw_peer_of(healthy);
	MUST(send(halfway, "TM\1\0\4\0\0\0\0\0\0\0\0\0\0\1half", FRAME_SIZE + 4, 0));
	converse(sender, healthy.name, healthy);
	OK(send_bulk(sender, healthy.name, 1, 3 * MIB, PATIENCE_MS));
	take_bulk(healthy, 1, 3 * MIB);

	ibs_endpoint_shutdown(sender.endpoint);
	join_thread(stuck);
	ibs_endpoint_close(sender.endpoint);
}

IBS_TEST(a_sender_that_times_out_sends_all_or_nothing)
{
	struct node a = open_node(), b = open_at(HOST ":0", OPTIONS(.max_unclaimed = 1));
	uint64_t sent = 0;

	converse(a, b.name, b);
	while (!send_bulk(a, b.name, sent, 3 * MIB, QUIET_MS))
		sent++;
	for (uint64_t tag = 0; tag < sent; tag++)
		take_bulk(b, tag, 3 * MIB);
	OK(ibs_tagged_flush(a.endpoint, NULL, PATIENCE_MS));
	converse(a, b.name, b);
	CHECK_EQ(ibs_tagged_recv(b.endpoint, sent, NULL, 0, NULL, 0), -ETIMEDOUT);
}

IBS_TEST(a_flush_covers_a_send_that_timed_out_part_way)
{
	struct node node = open_node();
	int fd = raw_peer_of(node);
	char lost[IBS_NAME_MAX], frame[FRAME_SIZE];

	OK(send_bulk(node, HOST ":7", 1, 6 * MIB, 1));
	CHECK_EQ(ibs_tagged_flush(node.endpoint, NULL, QUIET_MS), -ETIMEDOUT);
	CHECK_EQ(recv(fd, frame, FRAME_SIZE, MSG_WAITALL), FRAME_SIZE);
	recv_pattern(fd, 6 * MIB, 1);
	OK(ibs_tagged_flush(node.endpoint, NULL, PATIENCE_MS));
	close(fd);

	fd = raw_peer_at(node, 8);
	OK(send_bulk(node, HOST ":8", 1, 6 * MIB, 1));
	close(fd);
	CHECK_RANGE(ibs_tagged_flush(node.endpoint, lost, PATIENCE_MS), -4095, -1);
	CHECK(!strcmp(lost, HOST ":8"));
}

/* Sends until the endpoint and the stream hold no more, and returns how many went. */
static int flood(struct node from, struct node to, size_t length)
{
	int sent = 0;

	converse(from, to.name, to);
	while (!send_bulk(from, to.name, 7, length, 10 * QUIET_MS))
		CHECK(++sent * length < 8 * MIB);
	return sent;
}

IBS_TEST(unclaimed_messages_are_bounded)
{
	struct node full = open_at(HOST ":0", OPTIONS(.max_unclaimed = MIB, .max_message = MIB));
	struct node other = open_node();
	int sent = flood(open_node(), full, 100 * KIB);

	/* A small message passes, and so does a large one that is asked for. */
	converse(other, full.name, full);
	OK(send_bulk(other, full.name, 8, MIB, 0));
	take_bulk(full, 8, MIB);
	while (sent--)
		take_bulk(full, 7, 100 * KIB);
}

#define LARGE		(128 * KIB)

static struct node open_small(size_t max_unclaimed)
{
	return open_at(HOST ":0", OPTIONS(.max_unclaimed = max_unclaimed, .max_message = LARGE));
}

/* From now on, a large message that nobody asks for stalls. */
static void leave_unclaimed(struct node node)
{
	say(node, node.name, 2, "unclaimed");
	OK(ibs_tagged_peek(node.endpoint, &(struct ibs_envelope) {}, PATIENCE_MS));
}

static void check_large_passes(struct node to)
{
	struct ibs_message *message;

	OK(send_bulk(open_node(), to.name, 8, LARGE, 0));
	OK(ibs_tagged_take(to.endpoint, 8, &message, PATIENCE_MS));
	ibs_message_free(message);
}

/* Asking for their tag lets these two fill the reserve. */
static void fill_reserve(struct node node, int fds[2])
{
	for (int i = 0; i < 2; i++) {
		fds[i] = raw_peer_at(node, 10 + i);
		begin_message(node, fds[i], 5, LARGE);
		CHECK_EQ(ibs_tagged_recv(node.endpoint, 5, NULL, 0, NULL, 0), -ETIMEDOUT);
	}
}

static void *trickle(void *fd)
{
	while (!events_within(*(int *)fd, POLLRDHUP, QUIET_MS))
		send(*(int *)fd, "x", 1, MSG_NOSIGNAL);
	return NULL;
}

#define HALF	(40 * KIB)

static void *send_halves(void *argument)
{
	const int *fds = argument;
	char frame[FRAME_SIZE] = "TM\1\0\0\1\x40\0\0\0\0\0\0\0\0\5";

	/* Once the receiver has the turn, as it does after a message. */
	CHECK_EQ(send(fds[0], "TM\1\0\0\0\0\0\0\0\0\0\0\0\0\4", FRAME_SIZE, 0), FRAME_SIZE);
	await_sleep(getpid());
	CHECK_EQ(send(fds[0], frame, sizeof(frame), 0), sizeof(frame));
	send_pattern(fds[0], HALF, 0);
	AWAIT(!get_ioctl(fds[0], SIOCOUTQ));
	CHECK_EQ(send(fds[1], "TM\1\0\0\0\0\2\0\0\0\0\0\0\0\5ok", FRAME_SIZE + 2, 0),
		 FRAME_SIZE + 2);
	return NULL;
}

/* A large message is read straight into its receiver's memory, which may then be left. */
IBS_TEST(a_half_read_message_outlasts_its_first_receiver)
{
	struct node node = open_node();
	int fds[] = { raw_peer_at(node, 7), raw_peer_at(node, 8) };
	pthread_t sender = start_thread(send_halves, fds);
	char *data = malloc(2 * HALF);
	struct ibs_envelope envelope;

	hear(node, 4, "");
	OK(ibs_tagged_recv(node.endpoint, 5, data, 2 * HALF, &envelope, PATIENCE_MS));
	CHECK(envelope.length == 2 && !memcmp(data, "ok", 2));
	join_thread(sender);
	memset(data, 0, 2 * HALF);
	CHECK_EQ(ibs_tagged_recv(node.endpoint, 5, data, 2 * HALF, NULL, QUIET_MS), -ETIMEDOUT);

	send_pattern(fds[0], HALF, HALF);
	OK(ibs_tagged_recv(node.endpoint, 5, data, 2 * HALF, NULL, PATIENCE_MS));
	check_pattern(data, 2 * HALF, 0);
	free(data);
}

static void *send_large(void *argument)
{
	const struct node *nodes = argument;

	for (int i = 0; i < volume(100); i++)
		OK(send_bulk(nodes[0], nodes[1].name, 1, 2 * HALF, PATIENCE_MS));
	return NULL;
}

IBS_TEST(large_messages_are_whole_whenever_a_receiver_times_out)
{
	struct node nodes[] = { open_node(), open_node() };
	pthread_t sender = start_thread(send_large, nodes);
	char *data = malloc(2 * HALF);
	int err;

	for (int i = 0; i < volume(100); i++) {
		do {
			memset(data, 0, 2 * HALF);
			err = ibs_tagged_recv(nodes[1].endpoint, 1, data, 2 * HALF, NULL,
					      1 + i % 8);
		} while (err == -ETIMEDOUT);
		OK(err);
		check_pattern(data, 2 * HALF, 1);
	}
	join_thread(sender);
	free(data);
}

static void *send_until_shut(void *argument)
{
	const struct node *node = argument;

	CHECK_EQ(send_bulk(*node, HOST ":7", 1, 16 * MIB, IBS_FOREVER), -ESHUTDOWN);
	return NULL;
}

IBS_TEST(a_shutdown_ends_a_send_that_has_the_turn)
{
	struct node node = open_node();
	int peer = raw_peer_at(node, 7);
	pthread_t sender = start_thread(send_until_shut, &node);

	await_events(peer, POLLIN);
	/* Nothing comes, and meanwhile the endpoint's thread gives up waiting for the turn. */
	CHECK_EQ(events_within(peer, POLLRDHUP, 4 * QUIET_MS), 0);
	ibs_endpoint_shutdown(node.endpoint);
	join_thread(sender);
	ibs_endpoint_close(node.endpoint);
}

static void *echo_large(void *argument)
{
	const struct node *node = argument;
	struct ibs_envelope envelope;
	char *data = malloc(MIB);

	do {
		OK(ibs_tagged_recv(node->endpoint, 1, data, MIB, &envelope, PATIENCE_MS));
		OK(ibs_tagged_send(node->endpoint, envelope.sender, 2, data, envelope.length,
				   PATIENCE_MS));
	} while (envelope.length);
	free(data);
	return NULL;
}

IBS_TEST(the_thread_serves_again_when_calls_stop)
{
	struct node server = open_node(), client = open_node(), late = open_node();
	pthread_t echo = start_thread(echo_large, &server);
	char *data = malloc(MIB);

	for (int i = 0; i <= 21; i++) {
		OK(send_bulk(client, server.name, 1, MIB >> i, PATIENCE_MS));
		OK(ibs_tagged_recv(client.endpoint, 2, data, MIB, NULL, PATIENCE_MS));
		check_pattern(data, MIB >> i, 1);
	}
	join_thread(echo);

	/* This takes an answer to its greeting, and a reader. */
	OK(send_bulk(late, server.name, 3, 8 * MIB, PATIENCE_MS));
	take_bulk(server, 3, 8 * MIB);
	free(data);
}

IBS_TEST(half_sent_messages_give_way)
{
	struct node spared = open_small(1), node = open_small(1);
	int paused = raw_peer_of(spared), fds[2];
	pthread_t trickler;

	/* A link is stalled here too, and for longer, but the paused message is not to blame. */
	leave_unclaimed(spared);
	begin_message(spared, paused, 5, 2);
	begin_message(spared, raw_peer_at(spared, 8), 6, LARGE);

	fill_reserve(node, fds);
	trickler = start_thread(trickle, &fds[0]);
	check_large_passes(node);
	await_events(fds[0], POLLRDHUP);
	join_thread(trickler);

	send_text(paused, "ok");
	hear(spared, 5, "ok");
}

IBS_TEST(unwanted_messages_leave_the_reserve)
{
	struct node node = open_small(2 * LARGE + 4 * KIB);
	int fds[4];

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		fds[i] = raw_peer_at(node, 10 + i);
		begin_message(node, fds[i], 5, LARGE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		send_pattern(fds[i], LARGE, 5);
	/* These are within their peers' allowances, and add up to more than the reserve. */
	for (int i = 0; i < 5; i++) {
		int fd = raw_peer_at(node, 20 + i);

		begin_message(node, fd, 6, 60 * KIB);
		send_pattern(fd, 60 * KIB, 6);
	}
	check_large_passes(node);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		take_bulk(node, 5, LARGE);
}

IBS_TEST(only_open_connections_from_others_count_as_peers)
{
	struct node hub = open_at(HOST ":0", OPTIONS(.max_peers = 1, .max_unclaimed = 1));
	struct node dialled = open_node();
	struct ibs_envelope envelope;
	int before, fd;

	converse(hub, dialled.name, dialled);
	before = open_descriptors();
	for (int i = 0; i < 3; i++) {
		fd = raw_peer_at(hub, 10 + i);
		begin_message(hub, fd, 5, 20 * KIB);
		send_pattern(fd, 20 * KIB, 5);
		close(fd);
		AWAIT(open_descriptors() == before);
	}

	/* Those that have left have used up the one allowance, so this stays in its stream. */
	fd = raw_peer_of(hub);
	begin_message(hub, fd, 6, 20 * KIB);
	send_pattern(fd, 20 * KIB, 6);
	close(fd);
	CHECK_EQ(ibs_tagged_recv(hub.endpoint, 9, NULL, 0, NULL, QUIET_MS), -ETIMEDOUT);
	CHECK_EQ(open_descriptors(), before + 1);
	for (int i = 0; i < 3; i++)
		take_bulk(hub, 5, 20 * KIB);
	OK(ibs_tagged_peek(hub.endpoint, &envelope, PATIENCE_MS));
	take_bulk(hub, 6, 20 * KIB);
}

IBS_TEST(a_new_id_does_not_displace_a_live_peer)
{
	struct node node = open_node(), peer = open_node();
	int other;

	converse(peer, node.name, node);
	other = offer_to(node, peer.port, 'x');
	CHECK(!events_within(other, POLLIN, 5 * QUIET_MS));
	converse(node, peer.name, peer);
	CHECK(!events_within(other, POLLIN, 0));

	ibs_endpoint_close(peer.endpoint);
	answered(node, other);
}

/* The endpoint does not read a stalled link, so only a probe can find that it has ended. */
IBS_TEST(a_restarted_peer_replaces_its_stalled_link)
{
	struct node node = open_small(1);
	int old = raw_peer_of(node), restarted;

	leave_unclaimed(node);
	begin_message(node, old, 5, LARGE);
	restarted = offer_to(node, 7, 'x');
	CHECK(!events_within(restarted, POLLIN, QUIET_MS));
	close(old);
	answered(node, restarted);
	say(node, HOST ":7", 1, "");
	await_events(restarted, POLLIN);
}

IBS_TEST(peers_are_bounded)
{
	struct node hub = open_at(HOST ":0", OPTIONS(.max_peers = 2));
	struct node first = open_node();

	converse(first, hub.name, hub);
	converse(open_node(), hub.name, hub);
	CHECK(try_say(open_node(), hub.name, 1, "", PATIENCE_MS) < 0);
	converse(first, hub.name, hub);
}

IBS_TEST(a_bad_frame_drops_that_peer_only)
{
	static const char frames[][FRAME_SIZE] = {
		"XX\1\0\0\0\0\0", "TM\2\0\0\0\0\0", "TM\1\1\0\0\0\0", "TM\1\0\4\0\0\1",
		"TM\1\0\xff\xff\xff\xff",
	};
	static const char greetings[][GREETING_SIZE] = {
		"GET / HTTP/1.0\r\n\r\n", "IBTG\1\1\0\0", "IBTG\3\2\0\7", "IBTG\0\0\0\7",
	};
	struct node node = open_node(), good = open_node();
	struct ibs_envelope envelope;
	int fd, before;

	converse(good, node.name, node);
	before = open_descriptors();
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		fd = raw_peer_of(node);
		MUST(send(fd, "TM\1\0\0\0\0\2\0\0\0\0\0\0\0\5ok", FRAME_SIZE + 2, 0));
		MUST(send(fd, frames[i], FRAME_SIZE, 0));
		await_dropped(fd);
		hear(node, 5, "ok");
	}
	for (size_t i = 0; i < ARRAY_SIZE(greetings); i++) {
		fd = connect_at(HOST, node.port);
		MUST(send(fd, greetings[i], GREETING_SIZE, 0));
		await_dropped(fd);
	}
	fd = raw_peer_of(node);
	MUST(send(fd, "TM\1\0\0\0\0\7\0\0\0\0\0\0\0\5cut", FRAME_SIZE + 3, 0));
	close(fd);

	AWAIT(open_descriptors() == before);
	CHECK_EQ(ibs_tagged_peek(node.endpoint, &envelope, 0), -ETIMEDOUT);
	converse(good, node.name, node);
}

IBS_TEST(a_newer_peer_is_understood)
{
	struct node node = open_node();
	int fd = connect_at(HOST, node.port);
	char greeting[GREETING_SIZE];

	MUST(send(fd, "IBTG\x9\1\0\7\4\0\0\0newsidididid", GREETING_SIZE, 0));
	CHECK_EQ(recv(fd, greeting, sizeof(greeting), MSG_WAITALL), GREETING_SIZE);
	/* A byte at a time, so that every part of a frame is cut somewhere. */
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	for (int i = 0; i < FRAME_SIZE + 2; i++) {
		MUST(send(fd, &"TM\1\0\0\0\0\2\0\0\0\0\0\0\0\5ok"[i], 1, 0));
		poll(NULL, 0, 2);
	}
	CHECK(!strcmp(hear(node, 5, "ok").sender, HOST ":7"));
}

IBS_TEST(an_event_loop_can_wait)
{
	struct node a = open_node(), b = open_at(HOST ":0", OPTIONS(.max_unclaimed = 1));
	int fd = ibs_endpoint_fd(b.endpoint);
	struct ibs_envelope envelope;

	CHECK(!events_within(fd, POLLIN, 0));
	for (uint64_t tag = 10; tag < 14; tag++)
		OK(send_bulk(a, b.name, tag, 200 * KIB, 0));
	for (uint64_t tag = 10; tag < 14; tag++) {
		await_events(fd, POLLIN);
		OK(ibs_tagged_peek(b.endpoint, &envelope, 0));
		CHECK(envelope.tag == tag && !strcmp(envelope.sender, a.name));
		take_bulk(b, tag, 200 * KIB);
	}
	CHECK(!events_within(fd, POLLIN, QUIET_MS));
	ibs_endpoint_shutdown(b.endpoint);
	CHECK(events_within(fd, POLLIN, 0));
	CHECK_EQ(ibs_tagged_peek(b.endpoint, &envelope, 0), -ESHUTDOWN);
	ibs_endpoint_close(b.endpoint);
}

IBS_TEST(running_out_of_descriptors_is_survived)
{
	struct node node = open_node();
	int fd = new_socket(AF_INET), lowest_free = MUST(dup(0));
	struct rlimit limit;
	char byte;

	close(lowest_free);
	getrlimit(RLIMIT_NOFILE, &limit);
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit) { lowest_free, limit.rlim_max }));
	MUST(try_connect(fd, HOST, node.port));
	MUST(send(fd, GREETING, GREETING_SIZE, 0));
	CHECK_EQ(try_say(node, HOST ":9", 1, "", PATIENCE_MS), -EMFILE);
	CHECK(!events_within(fd, POLLIN, QUIET_MS));
	MUST(setrlimit(RLIMIT_NOFILE, &limit));
	CHECK_EQ(recv(fd, &byte, 1, 0), 1);
}

IBS_TEST(closing_stops_everything)
{
	struct node other = open_node();
	int descriptors = open_descriptors(), threads = count_entries("/proc/self/task");
	struct waiter waiter = { .node = open_node() };
	struct ibs_message *kept;
	int anonymous;

	start_waiter(&waiter);
	anonymous = connect_at(HOST, waiter.node.port);
	say(other, waiter.node.name, 2, "never claimed");
	say(other, waiter.node.name, 3, "kept");
	OK(ibs_tagged_take(waiter.node.endpoint, 3, &kept, PATIENCE_MS));
	OK(try_say(waiter.node, ON_LINK_NOBODY ":7", 1, "queued", 0));

	ibs_endpoint_close(waiter.node.endpoint);
	join_thread(waiter.thread);
	await_dropped(anonymous);
	AWAIT(open_descriptors() == descriptors && count_entries("/proc/self/task") == threads);
	CHECK(!memcmp(kept->data, "kept", 4));
	ibs_message_free(kept);
}

IBS_TEST(a_child_can_close_what_it_inherits)
{
	int before = open_descriptors();
	struct waiter waiter = { .node = open_node(), .words = "still here" };
	struct node other = open_node();
	pid_t child;

	converse(other, waiter.node.name, waiter.node);
	start_waiter(&waiter);
	child = fork_child();
	if (!child) {
		alarm(PATIENCE_MS / 1000);
		ibs_endpoint_close(waiter.node.endpoint);
		CHECK_EQ(try_say(other, waiter.node.name, 1, "child", IBS_FOREVER), -ESHUTDOWN);
		ibs_endpoint_shutdown(other.endpoint);
		ibs_endpoint_close(other.endpoint);
		CHECK_EQ(open_descriptors(), before);
		_exit(0);
	}
	reap(child);
	say(other, waiter.node.name, 1, waiter.words);
	join_thread(waiter.thread);
	converse(open_node(), other.name, other);
}

static __thread struct ibs_endpoint *close_on_leaving;

/* Each call of the library ends with this one, by when another thread's close may be done. */
int pthread_setcancelstate(int state, int *old)
{
	int (*real)(int state, int *old) = dlsym(RTLD_NEXT, "pthread_setcancelstate");
	struct ibs_endpoint *endpoint = close_on_leaving;

	if (endpoint && state == PTHREAD_CANCEL_ENABLE) {
		close_on_leaving = NULL;
		ibs_endpoint_close(endpoint);
		/* One of these gets its memory. */
		for (size_t size = 8; size < 2 * KIB; size += 16)
			explicit_bzero(malloc(size), size);
	}
	return real(state, old);
}

IBS_TEST(a_call_may_end_as_the_endpoint_is_closed)
{
	struct node node = open_node();
	int fd = ibs_endpoint_fd(node.endpoint);

	close_on_leaving = node.endpoint;
	CHECK_EQ(ibs_endpoint_fd(node.endpoint), fd);
	CHECK(!close_on_leaving);
}

/* ThreadSanitizer would else report at exit(), which a test's process does not call. */
const char *__tsan_default_options(void)
{
	return "halt_on_error=1";
}

TEST_HARNESS_MAIN
