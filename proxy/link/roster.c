#include "proxy/link/roster.h"

/* Long enough for every worker to have let go of a place's last link. */
#define VACANCY_REST MINUTE

/* A number is never used again for another node: it may still be owed a COMMIT. */
static uint32_t
node_of(struct roster *roster, const struct config_server *server, const union address *address)
{
	for (unsigned i = 0; i < roster->count; i++) {
		const struct member *member = &roster->members[i];

		if (member->server != NULL &&
		    (address_equal(&member->endpoints.server, address) ||
		     (server->group != 0 && member->server->group == server->group)))
			return member->node;
	}
	return ++roster->last_node;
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
			member->seen_at = now;
			return true;
		}
	}
	if (place == CONFIG_MAX_LINKS)
		return false;
	roster->members[place] = (struct member){ server, endpoints,
						  node_of(roster, server, &endpoints.server), now };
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
roster_expire(struct roster *roster, const struct config_server *server, int64_t now)
{
	for (unsigned i = 0; i < roster->count; i++) {
		struct member *member = &roster->members[i];

		if (member->server == server && now - member->seen_at >= ROSTER_ADDRESS_LIFE) {
			member->server = NULL;
			member->seen_at = now;
			roster->changed(roster, i);
		}
	}
}
