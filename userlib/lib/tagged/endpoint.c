// SPDX-License-Identifier: MIT
/* The calls that open, shut down and close an endpoint. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "options.h"
#include "tagged.h"

#define MIB			(1024 * 1024)

static int take_options(struct ibs_endpoint *endpoint, const struct ibs_endpoint_options *given)
{
	struct ibs_endpoint_options *options = &endpoint->options;
	int err = given ? copy_options(options, given) : 0;

	if (err)
		return err;
	if (options->max_message > IBS_MAX_MESSAGE ||
	    !memccpy(endpoint->device, options->device ?: "", '\0', sizeof(endpoint->device)))
		return -EINVAL;

	options->max_message = options->max_message ?: 64 * MIB;
	options->max_unclaimed = options->max_unclaimed ?: 128 * MIB;
	options->max_queued = options->max_queued ?: 16 * MIB;
	options->max_peers = options->max_peers ?: 4096;
	return 0;
}

static int open_listener(struct ibs_endpoint *endpoint, const char *name)
{
	endpoint->listener = ibs_listen_at(name, endpoint->device, -1);
	if (endpoint->listener < 0)
		return endpoint->listener;
	endpoint->address = ibs_name_of_socket(endpoint->listener, false);
	return 0;
}

static int open_descriptors(struct ibs_endpoint *endpoint)
{
	endpoint->epoll = epoll_create1(EPOLL_CLOEXEC);
	endpoint->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	endpoint->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (endpoint->epoll < 0 || endpoint->doorbell < 0 || endpoint->ready < 0 ||
	    getentropy(&endpoint->id, sizeof(endpoint->id)))
		return -errno;
	return 0;
}

static void free_endpoint(struct ibs_endpoint *endpoint)
{
	int fds[] = { endpoint->listener, endpoint->epoll, endpoint->doorbell, endpoint->ready };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	pthread_cond_destroy(&endpoint->thread_woken);
	pthread_cond_destroy(&endpoint->changed);
	pthread_mutex_destroy(&endpoint->lock);
	free(endpoint);
}

int ibs_endpoint_open(struct ibs_endpoint **opened, const char *name,
		      const struct ibs_endpoint_options *options)
{
	struct ibs_endpoint *endpoint = malloc(sizeof(*endpoint));
	int err;

	*opened = NULL;
	if (!endpoint)
		return -ENOMEM;
	*endpoint = (struct ibs_endpoint) {
		.listener = -1, .epoll = -1, .doorbell = -1, .ready = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.thread_woken = PTHREAD_COND_INITIALIZER,
		.waiters = TAILQ_HEAD_INITIALIZER(endpoint->waiters),
		.touched = TAILQ_HEAD_INITIALIZER(endpoint->touched),
		.ungreeted = TAILQ_HEAD_INITIALIZER(endpoint->ungreeted),
		.unclaimed = TAILQ_HEAD_INITIALIZER(endpoint->unclaimed),
		.stalled = TAILQ_HEAD_INITIALIZER(endpoint->stalled),
	};

	err = take_options(endpoint, options) ?: open_listener(endpoint, name) ?:
	      open_descriptors(endpoint) ?: ibs_thread_start(endpoint);
	if (err) {
		free_endpoint(endpoint);
		return err;
	}
	*opened = endpoint;
	return 0;
}

int ibs_endpoint_name(const struct ibs_endpoint *endpoint, char name[IBS_NAME_MAX])
{
	if (name)
		ibs_name_format(name, &endpoint->address);
	return ntohs(port_of(&endpoint->address));
}

void ibs_endpoint_shutdown(struct ibs_endpoint *endpoint)
{
	int cancel_state = enter(endpoint);

	endpoint->is_shut = true;
	ibs_peer_ring(endpoint);
	while (!endpoint->has_stopped)
		pthread_cond_wait(&endpoint->changed, &endpoint->lock);
	leave(endpoint, cancel_state);
}

/* Waits for the thread and for every call in progress before it frees the endpoint. */
void ibs_endpoint_close(struct ibs_endpoint *endpoint)
{
	int cancel_state;

	if (!endpoint || endpoint->background.is_inherited)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	ibs_endpoint_shutdown(endpoint);

	pthread_mutex_lock(&endpoint->lock);
	while (endpoint->callers)
		pthread_cond_wait(&endpoint->changed, &endpoint->lock);
	pthread_mutex_unlock(&endpoint->lock);

	ibs_background_join(&endpoint->background);
	free_endpoint(endpoint);
	pthread_setcancelstate(cancel_state, NULL);
}
