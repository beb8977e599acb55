#include "proxy/link/roster.h"

/* Long enough for every worker to have let go of a place's last link. */
#define VACANCY_REST MINUTE

static bool
share_node(const struct member *member, const struct config_server *server,
	   const union address *address)
{
	return member->server != NULL &&
	       (address_equal(&member->endpoints.server, address) ||
		(server->group != 0 && member->server->group == server->group));
}

/* A number is never used again for another node: it may still be owed a COMMIT. */
static uint32_t
node_of(struct roster *roster, const struct config_server *server, const union address *address)
{
	for (unsigned i = 0; i < roster->count; i++)
		if (share_node(&roster->members[i], server, address))
			return roster->members[i].node;
	return ++roster->last_node;
}

/* After servers have been joined or parted, each node keeps the number of its first link. */
static void
regroup(struct roster *roster)
{
	for (struct member *member = roster->members; member < roster->members + roster->count;
	     member++) {
		const struct member *peer = NULL;
		bool taken = false;

		if (member->server == NULL || member->leaving)
			continue;
		for (const struct member *earlier = roster->members; earlier < member; earlier++) {
			if (earlier->server == NULL || earlier->leaving)
				continue;
			if (share_node(earlier, member->server, &member->endpoints.server))
				peer = earlier;
			taken |= earlier->node == member->node;
		}
		if (peer != NULL)
			member->node = peer->node;
		else if (taken)
			member->node = ++roster->last_node;
	}
}

static bool
see_link(struct roster *roster, const struct config_server *server, struct endpoints endpoints,
	 int64_t now)
{
	unsigned place = roster->count;

	for (unsigned i = 0; i < roster->count; i++) {
		struct member *member = &roster->members[i];

		if (member->server == NULL) {
			if (now - member->seen_at >= VACANCY_REST)
				place = i;
		} else if (address_equal(&member->endpoints.server, &endpoints.server) &&
			   address_equal(&member->endpoints.local, &endpoints.local)) {
			if (member->leaving) {
				member->server = server;
				member->leaving = false;
				regroup(roster);
			}
			member->seen_at = now;
			return true;
		}
	}
	if (place == CONFIG_MAX_LINKS)
		return false;
	roster->members[place] =
		(struct member){ server, endpoints, node_of(roster, server, &endpoints.server), now,
				 false };
	if (place == roster->count)
		roster->count++;
	roster->changed(roster, place);
	return true;
}

bool
roster_see(struct roster *roster, const struct config_server *server, const union address *address,
	   int64_t now)
{
	const struct config_export *config = roster->config;
	bool fits = true;

	if (config->local_count == 0)
		return see_link(roster, server, (struct endpoints){ .server = *address }, now);
	for (size_t i = 0; i < config->local_count; i++)
		if (config->locals[i].any.sa_family == address->any.sa_family)
			fits &= see_link(roster, server,
					 (struct endpoints){ config->locals[i], *address }, now);
	return fits;
}

bool
roster_has(const struct roster *roster, const union address *server)
{
	for (unsigned i = 0; i < roster->count; i++)
		if (roster->members[i].server != NULL &&
		    address_equal(&roster->members[i].endpoints.server, server))
			return true;
	return false;
}

void
roster_vacate(struct roster *roster, unsigned place, int64_t now)
{
	roster->members[place].server = NULL;
	roster->members[place].seen_at = now;
	roster->changed(roster, place);
}

void
roster_expire(struct roster *roster, const struct config_server *server, int64_t now)
{
	for (unsigned i = 0; i < roster->count; i++)
		if (roster->members[i].server == server &&
		    now - roster->members[i].seen_at >= ROSTER_ADDRESS_LIFE)
			roster_vacate(roster, i, now);
}

static const struct config_server *
find_heir(const struct config_export *config, const struct member *member)
{
	bool has_local =
		config->local_count == 0 && member->endpoints.local.any.sa_family == AF_UNSPEC;

	for (size_t i = 0; i < config->local_count; i++)
		has_local |= address_equal(&config->locals[i], &member->endpoints.local);
	for (size_t i = 0; has_local && !config->retired && i < config->server_count; i++)
		if (config_servers_name(&config->servers[i], 1, member->server,
					&member->endpoints.server))
			return &config->servers[i];
	return NULL;
}

void
roster_update(struct roster *roster, const struct config_export *config)
{
	static const struct config_server departed;

	roster->config = config;
	for (struct member *member = roster->members; member < roster->members + roster->count;
	     member++) {
		const struct config_server *heir;

		if (member->server == NULL)
			continue;
		heir = find_heir(config, member);
		member->server = heir != NULL ? heir : &departed;
		member->leaving = heir == NULL;
	}
	regroup(roster);
}
