// SPDX-License-Identifier: MIT
/*
 * A review acts on whatever has happened to one peer and its links. It needs
 * the turn. An offer is an accepted link whose greeting we have not
 * answered yet.
 *
 * Messages go to a peer on one link, its primary, and come on any. No message
 * is sent before both greetings, so a dial can be given up at no loss. If two
 * endpoints dial each other at once, the one with the lower id leaves the
 * other's greeting unanswered, and the other gives its own dial up.
 *
 * Any process on a peer's host can name that peer's port. So a greeting with a
 * new id is taken for a restart only once the links of the old id are gone.
 */
#include "tagged.h"

static bool can_write(const struct link *link)
{
	return !link->error && !link->write_error;
}

static void drop_queue(struct ibs_endpoint *endpoint, struct peer *peer, int error)
{
	ibs_outbox_fail(endpoint, peer, error);
	ibs_routes_forget(endpoint, peer);
}

static void dial_failed(struct ibs_endpoint *endpoint, struct peer *peer, int error)
{
	peer->primary = NULL;
	ibs_routes_advance(endpoint, peer);
	drop_queue(endpoint, peer, error);
}

/*
 * Stops sending on the primary link, and promotes another open link to the same
 * endpoint if there is one. The queued messages fail, since they may follow one
 * that was lost.
 */
static void retire_primary(struct ibs_endpoint *endpoint, struct peer *peer, int error)
{
	struct link *old = peer->primary, *link;

	old->write_error = error;
	shutdown(old->fd, SHUT_WR);
	drop_queue(endpoint, peer, error);
	peer->primary = NULL;
	ibs_link_watch(endpoint, old);

	LIST_FOREACH(link, &peer->links, in_peer)
		if (link->state == LINK_OPEN && link->peer_id == old->peer_id && can_write(link))
			peer->primary = link;
}

/*
 * Returns whether an endpoint other than the one that made @offer still has the
 * peer's name. Retires each primary link to such an endpoint that turns out to
 * be dead.
 */
static bool name_is_taken(struct ibs_endpoint *endpoint, struct peer *peer,
			  const struct link *offer)
{
	while (peer->primary && peer->primary->peer_id != offer->peer_id) {
		if (can_write(peer->primary) && !ibs_link_probe(peer->primary))
			return true;
		retire_primary(endpoint, peer, -ECONNRESET);
	}
	return false;
}

/* Answers a greeting, unless its name is taken, or our own dial has crossed it and is to win. */
static void consider(struct ibs_endpoint *endpoint, struct peer *peer, struct link *offer)
{
	struct link *primary = peer->primary;

	if (!primary || offer->peer_id == endpoint->id) {
		/* No link competes with the offer, or it is the other end of our own dial. */
	} else if (primary->state == LINK_OPEN) {
		if (name_is_taken(endpoint, peer, offer))
			return;
	} else if (primary->state == LINK_CONNECTING || primary->error) {
		ibs_link_fail(endpoint, primary, -ECANCELED);
		peer->primary = NULL;
	} else if (ibs_name_same_host(&primary->local, &offer->local)) {
		/* Between other addresses, the peer would not see that the dials cross. */
		if (endpoint->id < offer->peer_id)
			return;
		ibs_link_fail(endpoint, primary, -ECANCELED);
		peer->primary = NULL;
	}

	ibs_link_greet(endpoint, offer);
	if (!peer->primary)
		peer->primary = offer;
	ibs_link_move(endpoint, offer, LINK_OPEN);
}

static void drop_failed_primary(struct ibs_endpoint *endpoint, struct peer *peer)
{
	struct link *primary = peer->primary;

	if (!primary || can_write(primary))
		return;
	if (primary->state == LINK_OPEN)
		retire_primary(endpoint, peer, primary->write_error ?: primary->error);
	else
		dial_failed(endpoint, peer, primary->error);
}

static void free_failed_links(struct ibs_endpoint *endpoint, struct peer *peer)
{
	for (struct link *link = LIST_FIRST(&peer->links), *next; link; link = next) {
		next = LIST_NEXT(link, in_peer);
		if (link->error && link != peer->primary) {
			ibs_inbox_abandon(endpoint, link);
			ibs_link_free(endpoint, link);
		}
	}
}

static void hang_up(struct ibs_endpoint *endpoint, struct peer *peer)
{
	struct link *link;

	drop_queue(endpoint, peer, -ESHUTDOWN);
	peer->primary = NULL;
	LIST_FOREACH(link, &peer->links, in_peer)
		link->error = -ESHUTDOWN;
}

static void choose_primary(struct ibs_endpoint *endpoint, struct peer *peer)
{
	struct link *link;
	int err;

	/* A dial that has failed keeps its queue for now, as an offer may take its place. */
	if (peer->primary && peer->primary->state == LINK_OPEN)
		drop_failed_primary(endpoint, peer);
	LIST_FOREACH(link, &peer->links, in_peer)
		if (link->state == LINK_OFFERED && !link->error)
			consider(endpoint, peer, link);
	drop_failed_primary(endpoint, peer);

	if (peer->primary) {
		ibs_link_watch(endpoint, peer->primary);
	} else if (!TAILQ_EMPTY(&peer->queue)) {
		err = ibs_link_dial(endpoint, peer);
		if (err)
			dial_failed(endpoint, peer, err);
	}
}

/*
 * Acts on a touched peer, and frees it if it has no link or message left. The
 * review of a busy peer is put off, because another thread is using its queue
 * and primary link without the lock.
 */
void ibs_review(struct ibs_endpoint *endpoint, struct peer *peer)
{
	TAILQ_REMOVE(&endpoint->touched, peer, in_touched);
	peer->touched = false;
	peer->review_put_off = peer->busy;
	if (peer->busy)
		return;

	if (endpoint->is_shut)
		hang_up(endpoint, peer);
	else
		choose_primary(endpoint, peer);
	free_failed_links(endpoint, peer);
	if (LIST_EMPTY(&peer->links) && !peer->held)
		ibs_peer_free(endpoint, peer);
}

/*
 * Has every peer with an unanswered offer reviewed again. The offer may be
 * waiting for a stalled link to end, and epoll does not report that, since it
 * does not watch a stalled link for input.
 */
void ibs_review_offers(struct ibs_endpoint *endpoint)
{
	struct link *link;

	TAILQ_FOREACH(link, &endpoint->ungreeted, in_ungreeted)
		if (link->state == LINK_OFFERED)
			ibs_peer_touch(endpoint, link->peer);
}
