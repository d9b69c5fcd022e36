// SPDX-License-Identifier: MIT
/* The tables of peers and of routes, and the list of peers that await a review. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "tagged.h"

/* struct peer and struct route both begin with a pointer to their name. */
static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void *find(void **table, const char *name)
{
	void **found = tfind(&name, table, compare_names);

	return found ? *found : NULL;
}

/* Adds a zeroed entry of @size bytes. The same allocation holds a copy of @name. */
static void *insert(void **table, size_t size, const char *name)
{
	char **entry = calloc(1, size + strlen(name) + 1);

	if (!entry)
		return NULL;
	*entry = memcpy((char *)entry + size, name, strlen(name));
	if (tsearch(entry, table, compare_names))
		return entry;
	free(entry);
	return NULL;
}

/* Makes sure that somebody runs a round soon. */
void ibs_peer_ring(struct ibs_endpoint *endpoint)
{
	if (endpoint->is_in_epoll)
		eventfd_write(endpoint->doorbell, 1);
	endpoint->is_in_epoll = false;
	if (!endpoint->has_turn)
		pthread_cond_signal(&endpoint->thread_woken);
}

/* Asks for ibs_review() on @peer. */
void ibs_peer_touch(struct ibs_endpoint *endpoint, struct peer *peer)
{
	if (peer->touched)
		return;
	peer->touched = true;
	TAILQ_INSERT_TAIL(&endpoint->touched, peer, in_touched);
	ibs_peer_ring(endpoint);
}

/*
 * Finds or makes the peer at @address, or returns NULL for lack of memory. The
 * first review frees a new peer, unless it has been given a link or a message
 * to send by then.
 */
struct peer *ibs_peer_at(struct ibs_endpoint *endpoint, const union address *address)
{
	char name[IBS_NAME_MAX];
	struct peer *peer;

	ibs_name_format(name, address);
	peer = find(&endpoint->peer_table, name);
	if (peer)
		return peer;

	peer = insert(&endpoint->peer_table, sizeof(*peer), name);
	if (!peer)
		return NULL;
	peer->address = *address;
	TAILQ_INIT(&peer->queue);
	LIST_INSERT_HEAD(&endpoint->peers, peer, in_endpoint);
	ibs_peer_touch(endpoint, peer);
	return peer;
}

void ibs_peer_free(struct ibs_endpoint *endpoint, struct peer *peer)
{
	ibs_routes_forget(endpoint, peer);
	if (peer->touched)
		TAILQ_REMOVE(&endpoint->touched, peer, in_touched);
	LIST_REMOVE(peer, in_endpoint);
	tdelete(peer, &endpoint->peer_table, compare_names);
	free(peer);
}

static void lead_to(struct route *route, struct peer *peer)
{
	route->peer = peer;
	LIST_INSERT_HEAD(&peer->routes, route, in_peer);
}

static struct route *add_route(struct ibs_endpoint *endpoint, const char *name,
			       const struct addresses *addresses)
{
	struct peer *peer = ibs_peer_at(endpoint, &addresses->at[0]);
	struct route *route = peer ? insert(&endpoint->route_table, sizeof(*route), name) : NULL;

	if (route) {
		route->addresses = *addresses;
		lead_to(route, peer);
	}
	return route;
}

/* Finds or makes the route for @name. Releases the lock while it resolves a new name. */
int ibs_route_find(struct ibs_endpoint *endpoint, const char *name, struct route **route)
{
	struct addresses addresses;
	int err;

	if (endpoint->is_shut)
		return -ESHUTDOWN;
	*route = find(&endpoint->route_table, name);
	if (*route)
		return 0;

	pthread_mutex_unlock(&endpoint->lock);
	err = ibs_name_resolve(&addresses, name, &endpoint->address);
	pthread_mutex_lock(&endpoint->lock);
	if (err || endpoint->is_shut)
		return err ?: -ESHUTDOWN;

	*route = find(&endpoint->route_table, name) ?: add_route(endpoint, name, &addresses);
	return *route ? 0 : -ENOMEM;
}

/* @peer cannot be reached. Moves each of its routes to the next address, if the route has one. */
void ibs_routes_advance(struct ibs_endpoint *endpoint, struct peer *peer)
{
	for (struct route *route = LIST_FIRST(&peer->routes), *next; route; route = next) {
		next = LIST_NEXT(route, in_peer);
		while (route->peer == peer && ++route->tried < route->addresses.count) {
			struct peer *other = ibs_peer_at(endpoint,
							 &route->addresses.at[route->tried]);

			if (other && other != peer) {
				LIST_REMOVE(route, in_peer);
				lead_to(route, other);
			}
		}
	}
}

/* Frees the peer's routes. Its queue must be empty, since queued messages point to them. */
void ibs_routes_forget(struct ibs_endpoint *endpoint, struct peer *peer)
{
	for (struct route *route = LIST_FIRST(&peer->routes), *next; route; route = next) {
		next = LIST_NEXT(route, in_peer);
		tdelete(route, &endpoint->route_table, compare_names);
		free(route);
	}
	LIST_INIT(&peer->routes);
}
