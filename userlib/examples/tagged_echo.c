// SPDX-License-Identifier: MIT
/*
 * tagged_echo serve HOST:PORT
 * tagged_echo ask HOST:PORT TEXT
 *
 * A request and its reply as tagged messages. The server answers in capitals.
 */
#include <ctype.h>
#include <err.h>
#include <libibs.h>
#include <stdio.h>
#include <string.h>

enum { REQUEST = 1, REPLY };

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, ibs_strerror(result));
}

static void serve(const char *name)
{
	struct ibs_endpoint *endpoint;
	struct ibs_message *request;

	check(ibs_endpoint_open(&endpoint, name, NULL), name);
	warnx("listening on port %d", ibs_endpoint_name(endpoint, NULL));
	for (;;) {
		char *text;
		int err;

		check(ibs_tagged_take(endpoint, REQUEST, &request, IBS_FOREVER), "receive");
		text = request->data;
		for (size_t i = 0; i < request->envelope.length; i++)
			text[i] = toupper((unsigned char)text[i]);

		/* With a timeout of 0, a slow client does not hold the others up. */
		err = ibs_tagged_send(endpoint, request->envelope.sender, REPLY, text,
				      request->envelope.length, 0);
		if (err)
			warnx("%s: %s", request->envelope.sender, ibs_strerror(err));
		ibs_message_free(request);
	}
}

static void ask(const char *server, const char *text)
{
	struct ibs_endpoint *endpoint;
	struct ibs_envelope envelope;
	char reply[4096];

	check(ibs_endpoint_open(&endpoint, NULL, NULL), "open");
	check(ibs_tagged_send(endpoint, server, REQUEST, text, strlen(text), 30000), server);
	check(ibs_tagged_recv(endpoint, REPLY, reply, sizeof(reply), &envelope, 30000), server);
	printf("%.*s\n", (int)envelope.length, reply);
	ibs_endpoint_close(endpoint);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "serve"))
		serve(argv[2]);
	else if (argc == 4 && !strcmp(argv[1], "ask"))
		ask(argv[2], argv[3]);
	else
		errx(2, "usage: tagged_echo serve HOST:PORT | ask HOST:PORT TEXT");
	return 0;
}
