#include "proxy/writes/write_verifier.h"

#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/random.h"

/*
 * One change of a node's verifier is a restart. If a second follows within this time, WRITEs are
 * sent FILE_SYNC until this long after the last change.
 */
#define CHANGE_WINDOW (1500 * MILLISECOND)

void
write_verifier_init(struct write_verifier *verifier, const struct export *export,
		    struct shm_table *records)
{
	struct verifier_record *record = NULL;

	*verifier = (struct write_verifier){ .export = export, .value = &verifier->unrecorded };
	while ((record = shm_table_next(records, record)) != NULL) {
		if (record->export == export->id) {
			verifier->value = &record->verifier;
			return;
		}
	}
	/* A new verifier is random, because it must differ from those of earlier runs. */
	verifier->unrecorded = random_u64();
	if ((record = shm_table_alloc(records)) == NULL)
		return;
	record->export = export->id;
	record->verifier = verifier->unrecorded;
	shm_table_publish(records, record);
	verifier->value = &record->verifier;
}

void
write_verifier_change(struct write_verifier *verifier, uint64_t acknowledged,
		      const union address *server, const char *cause)
{
	char text[ADDRESS_TEXT_SIZE];

	if (*verifier->value != acknowledged)
		return;
	++*verifier->value;
	verifier->change_count++;
	log_ratelimited("%s: uncommitted data on %s may be lost, and %s; changing the write "
			"verifier, so that the client sends it again",
			ESCAPED(verifier->export->config->name), address_format(server, text),
			cause);
}

static void
log_repeated_changes(const struct export *export, uint32_t node)
{
	union address server = linkset_address_of_node(&export->links, node);
	char text[ADDRESS_TEXT_SIZE];

	log_ratelimited(
		"%s: the write verifier of %s keeps changing, so WRITEs are sent FILE_SYNC until "
		"it stops; either it is failing some client's writes, as on a full disk, or two "
		"nodes are joined with \"+\" in servers or share an address",
		ESCAPED(export->config->name), address_format(&server, text));
}

void
write_verifier_check_node(struct write_verifier *verifier, struct request *request, uint64_t value,
			  int64_t now)
{
	const fattr3 *attributes = reply_attributes(&request->reply, request->call.proc);
	uint64_t fsid = attributes != NULL ? attributes->fsid : 0;
	uint32_t node = request->reply_node;
	struct node_verifier *last =
		&verifier->nodes[(node + XXH3_64bits(&fsid, sizeof(fsid))) % CONFIG_MAX_LINKS];
	bool needed_sync = write_verifier_needs_sync(verifier, now);

	if (last->node != node || last->fsid != fsid) {
		last->node = node;
		last->fsid = fsid;
		last->changed_at = 0;
	} else if (last->value != value) {
		if (last->changed_at != 0 && now - last->changed_at < CHANGE_WINDOW)
			verifier->sync_until = now + CHANGE_WINDOW;
		last->changed_at = now;
	}
	last->value = value;
	if (!needed_sync && write_verifier_needs_sync(verifier, now))
		log_repeated_changes(verifier->export, node);
}
