#include "proxy/front/rpcbind.h"

#include <string.h>

#include "nfs/wire.h"
#include "proxy/front/portmap.h"

#define SERVED_VERSION 3

static const struct service {
	uint32_t program;
	const char *netid, *host;
} services[] = {
	{ NFS_PROGRAM, "tcp", "127.0.0.1" },   { MOUNT_PROGRAM, "tcp", "127.0.0.1" },
	{ MOUNT_PROGRAM, "udp", "127.0.0.1" }, { NFS_PROGRAM, "tcp6", "::1" },
	{ MOUNT_PROGRAM, "tcp6", "::1" },      { MOUNT_PROGRAM, "udp6", "::1" },
};

#define SERVICE_COUNT (sizeof(services) / sizeof(services[0]))

struct survey {
	unsigned port;
	bool running;
	bool other_server;
	bool listed[SERVICE_COUNT];
};

static void
note_entry(void *context, const struct mapping *entry)
{
	struct survey *survey = context;

	if (entry->program != NFS_PROGRAM && entry->program != MOUNT_PROGRAM)
		return;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		if (entry->program == services[i].program && entry->version == SERVED_VERSION &&
		    strcmp(entry->netid, services[i].netid) == 0 &&
		    strcmp(entry->host, services[i].host) == 0 && entry->port == survey->port) {
			survey->listed[i] = true;
			return;
		}
	}
	survey->other_server = true;
}

static struct survey
take_survey(unsigned port)
{
	struct survey survey = { .port = port };

	survey.running = portmap_each(note_entry, &survey);
	return survey;
}

static bool
set_entry(const struct service *service, unsigned port, bool present)
{
	struct mapping mapping = { .program = service->program,
				   .version = SERVED_VERSION,
				   .netid = service->netid,
				   .host = service->host,
				   .port = (uint16_t)port };

	return present ? portmap_set(&mapping) : portmap_unset(&mapping);
}

enum registration
rpcbind_register(unsigned port, bool ipv6)
{
	struct survey survey = take_survey(port);

	if (!survey.running)
		return REGISTRATION_NO_RPCBIND;
	if (survey.other_server)
		return REGISTRATION_OTHER_SERVER;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		bool needed = strchr(services[i].netid, '6') == NULL;

		if (!survey.listed[i] && (needed || ipv6) && !set_entry(&services[i], port, true) &&
		    needed)
			return REGISTRATION_REFUSED;
	}
	return REGISTRATION_DONE;
}

void
rpcbind_unregister(unsigned port)
{
	struct survey survey = take_survey(port);

	for (size_t i = 0; i < SERVICE_COUNT; i++)
		if (survey.listed[i])
			set_entry(&services[i], port, false);
}

const char *
registration_text(enum registration registration)
{
	static const char *const texts[] = {
		[REGISTRATION_DONE] = "registered with rpcbind",
		[REGISTRATION_NO_RPCBIND] = "not registered with rpcbind, which is not running",
		[REGISTRATION_OTHER_SERVER] =
			"not registered with rpcbind, which lists another NFS server",
		[REGISTRATION_REFUSED] = "not registered with rpcbind, which refuses",
	};

	return texts[registration];
}
