#include "proxy/front/rpcbind.h"

#include <string.h>

#include "nfs/wire.h"
#include "proxy/front/portmap.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"

#define SERVED_VERSION 3

/* rpcbind does not tell us when it restarts, so its table is checked this often. */
#define REGISTER_INTERVAL (10 * SECOND)

static const struct rpcbind_service {
	uint32_t program;
	const char *netid, *host;
} services[] = {
	{ NFS_PROGRAM, "tcp", "127.0.0.1" },   { MOUNT_PROGRAM, "tcp", "127.0.0.1" },
	{ MOUNT_PROGRAM, "udp", "127.0.0.1" }, { NFS_PROGRAM, "tcp6", "::1" },
	{ MOUNT_PROGRAM, "tcp6", "::1" },      { MOUNT_PROGRAM, "udp6", "::1" },
};

#define SERVICE_COUNT (sizeof(services) / sizeof(services[0]))

struct rpcbind_listing {
	unsigned port;
	bool other_server;
	bool listed[SERVICE_COUNT];
};

static void
match_entry(void *context, const struct portmap_entry *entry)
{
	struct rpcbind_listing *listing = context;

	if (entry->program != NFS_PROGRAM && entry->program != MOUNT_PROGRAM)
		return;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		if (entry->program == services[i].program && entry->version == SERVED_VERSION &&
		    strcmp(entry->netid, services[i].netid) == 0 &&
		    strcmp(entry->host, services[i].host) == 0 && entry->port == listing->port) {
			listing->listed[i] = true;
			return;
		}
	}
	listing->other_server = true;
}

static bool
set_entry(const struct rpcbind_service *service, unsigned port, bool present)
{
	struct portmap_entry entry = { .program = service->program,
				       .version = SERVED_VERSION,
				       .netid = service->netid,
				       .host = service->host,
				       .port = (uint16_t)port };

	return present ? portmap_set(&entry) : portmap_unset(&entry);
}

/*
 * Adds the entries that are missing. Entries that a killed daemon left for this port count as ours.
 * Those for IPv6 are optional.
 */
static enum rpcbind_status
add_entries(unsigned port, bool ipv6)
{
	struct rpcbind_listing listing = { .port = port };

	if (!portmap_for_each(match_entry, &listing))
		return RPCBIND_NOT_RUNNING;
	if (listing.other_server)
		return RPCBIND_OTHER_SERVER;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		bool required = strchr(services[i].netid, '6') == NULL;

		if (!listing.listed[i] && (required || ipv6) &&
		    !set_entry(&services[i], port, true) && required)
			return RPCBIND_REFUSED;
	}
	return RPCBIND_REGISTERED;
}

const char *
rpcbind_status_text(enum rpcbind_status status)
{
	static const char *const texts[] = {
		[RPCBIND_REGISTERED] = "registered with rpcbind",
		[RPCBIND_NOT_RUNNING] = "not registered with rpcbind, which is not running",
		[RPCBIND_OTHER_SERVER] =
			"not registered with rpcbind, which lists another NFS server",
		[RPCBIND_REFUSED] = "not registered with rpcbind, which refused the registration",
	};

	return texts[status];
}

static void
register_work(void *argument)
{
	struct rpcbind_registration *registration = argument;
	int64_t started_at = clock_now();
	enum rpcbind_status status = add_entries(registration->port, registration->ipv6);

	/* An attempt that ran out of file descriptors says nothing about rpcbind. */
	if (!registration->attempted || !fd_shortage_since(started_at))
		registration->attempt_status = status;
}

static void
work_done(void *argument)
{
	struct rpcbind_registration *registration = argument;
	bool first = !registration->attempted;

	if (registration->stopped)
		return;
	if (first || registration->attempt_status != registration->status)
		log_info("%s", rpcbind_status_text(registration->attempt_status));
	registration->status = registration->attempt_status;
	registration->attempted = true;
	registration->busy = false;
	registration->next_attempt_at = clock_now() + REGISTER_INTERVAL;
	if (first)
		registration->first_attempt_done(registration);
}

void
rpcbind_tick(struct rpcbind_registration *registration, int64_t now)
{
	if (registration->busy || registration->stopped || now < registration->next_attempt_at)
		return;
	registration->busy = true;
	workqueue_add(registration->workqueue, register_work, work_done, registration);
}

static void
unregister_work(void *argument)
{
	const struct rpcbind_registration *registration = argument;
	struct rpcbind_listing listing = { .port = registration->port };

	portmap_for_each(match_entry, &listing);
	for (size_t i = 0; i < SERVICE_COUNT; i++)
		if (listing.listed[i])
			set_entry(&services[i], registration->port, false);
}

void
rpcbind_stop(struct rpcbind_registration *registration)
{
	registration->stopped = true;
	workqueue_add(registration->workqueue, unregister_work, work_done, registration);
}
