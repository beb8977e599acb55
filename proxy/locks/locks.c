#include "proxy/locks/locks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/base/random.h"
#include "proxy/config/escape.h"
#include "proxy/locks/clerk.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/logbook.h"
#include "proxy/locks/lookout.h"
#include "proxy/locks/nlm.h"
#include "proxy/locks/nolock_file.h"
#include "proxy/locks/posts.h"
#include "proxy/locks/records.h"
#include "proxy/locks/registrar.h"

/* For which status tells of a lost lock. */
#define MOURNING (24 * 60 * MINUTE)

#define SAVE_RETRY (5 * SECOND)

#define CANNOT_RELAY                                                                               \
	"other NFS mounts of this host may take 30 s to get a lock that they wait for; give "      \
	"nfsplusd CAP_NET_ADMIN"

#define CANNOT_SERVE "locks cannot be served: %s"

struct locks {
	struct desk desk;
	struct lockd lockd;
	struct peers peers;
	struct registrar registrar;
	struct lookout lookout;
	const char *logged_trouble; /* or NULL */
	bool has_nolock_file;
	bool relay_checked, cannot_relay;
	int64_t retried_at;
};

static void
on_mounts_changed(struct lookout *lookout)
{
	struct locks *locks = CONTAINER_OF(lookout, struct locks, lookout);
	const struct config *config = locks->desk.service->config;

	/* The first lock may follow the mount at once, so do not wait for the next tick. */
	if (config->locks == LOCKS_LOCAL && !locks->registrar.wanted)
		lookout_tick(lookout, config);
	registrar_hurry(&locks->registrar, lookout->sends_locks);
}

struct locks *
locks_new(struct event_base *base, const struct service *service, struct monitor *const *monitors,
	  struct workqueue *rpcbind)
{
	struct locks *locks = NEW(struct locks);

	locks->desk = (struct desk){ .base = base,
				     .service = service,
				     .monitors = monitors,
				     .lockd = &locks->lockd,
				     .advance = clerk_advance,
				     .last_svid = (uint32_t)random_u64() };
	TAILQ_INIT(&locks->desk.idle_files);
	TAILQ_INIT(&locks->desk.holdings);
	locks->lockd.base = base;
	locks->peers = (struct peers){
		.base = base, .service = service, .serve = nlm_serve, .context = &locks->desk
	};
	locks->registrar = (struct registrar){ .jobs = rpcbind,
					       .lockd = &locks->lockd,
					       .peers = &locks->peers };
	locks->lookout.changed = on_mounts_changed;
	lookout_start(&locks->lookout, base);
	return locks;
}

bool
locks_start(struct locks *locks, const struct guardian *guardian)
{
	const struct config *config = locks->desk.service->config;

	if (!records_open(&locks->desk, config->state_dir))
		return false;
	locks->has_nolock_file = config->locks == LOCKS_LOCAL;
	if (locks->has_nolock_file)
		nolock_file_write(config->control);
	else
		nolock_file_remove(config->control);
	lookout_tick(&locks->lookout, config);
	locks->registrar.wanted = locks->lookout.sends_locks;
	registrar_start(&locks->registrar, config, guardian);
	return true;
}

static bool
has_writable_export(const struct config *config)
{
	for (size_t i = 0; i < config->export_count; i++)
		if (!config->exports[i].retired && !config->exports[i].read_only)
			return true;
	return false;
}

/* The registrar's trouble, unless nobody is likely to miss locks. */
static const char *
trouble_to_warn_of(const struct locks *locks)
{
	return locks->lookout.sends_locks || has_writable_export(locks->desk.service->config)
		       ? locks->registrar.trouble
		       : NULL;
}

static void
log_changes(struct locks *locks)
{
	const char *trouble = trouble_to_warn_of(locks);

	if (trouble != locks->logged_trouble && trouble != NULL)
		log_warning(CANNOT_SERVE, trouble);
	else if (trouble != locks->logged_trouble && locks->registrar.trouble == NULL)
		log_info("the kernel can reach our lock manager");
	locks->logged_trouble = trouble;
	if (locks->registrar.serving && !locks->relay_checked) {
		locks->relay_checked = true;
		locks->cannot_relay = !lockd_can_relay();
		if (locks->cannot_relay)
			log_warning(CANNOT_RELAY);
	}
}

void
locks_tick(struct locks *locks, int64_t now)
{
	struct desk *desk = &locks->desk;
	const struct config *config = desk->service->config;

	lookout_tick(&locks->lookout, config);
	registrar_tick(&locks->registrar, now);
	log_changes(locks);
	lockd_tick(&locks->lockd, now);
	posts_tick(desk, locks->registrar.serving && config->locks == LOCKS_NAS, now);
	desk_tick(desk, now);
	if (logbook_error(desk->logbook) != 0 && now - locks->retried_at >= SAVE_RETRY) {
		locks->retried_at = now;
		logbook_renew(desk->logbook);
	}
}

void
locks_stop(struct locks *locks)
{
	if (locks->has_nolock_file)
		nolock_file_remove(locks->desk.service->config->control);
	if (locks->peers.listening)
		peers_close(&locks->peers);
	registrar_stop(&locks->registrar);
	lockd_hang_up(&locks->lockd);
	posts_hang_up(&locks->desk);
}

bool
locks_free(struct locks *locks)
{
	if (locks->desk.logbook != NULL && !logbook_free(locks->desk.logbook))
		return false;
	desk_clear(&locks->desk);
	posts_clear(&locks->desk);
	lookout_stop(&locks->lookout);
	free(locks);
	return true;
}

unsigned
locks_held_on(const struct locks *locks, const struct monitored_link *watch)
{
	const struct post *post;
	unsigned count = 0;

	LIST_FOREACH(post, &locks->desk.posts, entry)
		if (post_is_on(post, watch))
			count += post->anchors;
	return count;
}

struct census {
	size_t held, waiting, owed;
};

static struct census
take_census(const struct desk *desk)
{
	struct census census = { 0 };
	const struct holding *holding;

	TAILQ_FOREACH(holding, &desk->holdings, entry) {
		if (holding_is_local(holding))
			continue;
		census.held += holding->held.count;
		census.waiting += !TAILQ_EMPTY(&holding->waits);
		census.owed += holding->surplus.count > 0 && !holding->post->line.ready;
	}
	return census;
}

json_t *
locks_report(const struct locks *locks)
{
	const struct desk *desk = &locks->desk;
	struct census census = take_census(desk);

	/* clang-format off */
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}",
			      "held", (json_int_t)census.held,
			      "waiting", (json_int_t)census.waiting,
			      "owed", (json_int_t)census.owed,
			      "taken", (json_int_t)desk->taken,
			      "reclaimed", (json_int_t)desk->reclaimed,
			      "lost", (json_int_t)desk->lost));
	/* clang-format on */
}

const char *
locks_trouble(const struct locks *locks)
{
	return locks->registrar.trouble;
}

static void
warn_of_post(const struct post *post, json_t *warnings)
{
	const char *name = desk_export_name(post->desk, post->export);
	char server[ADDRESS_TEXT_SIZE];

	address_format(&post->line.endpoints.server, server);
	if (post->warned)
		json_array_append_new(
			warnings,
			json_sprintf("%s: locks %s, as there is no lock manager at %s (%s); "
				     "turn NLM on there, and let it through firewalls",
				     ESCAPED(name), post->refusing ? "fail" : "wait", server,
				     post->line.trouble.text));
	else if (post->cut_off && !TAILQ_EMPTY(&post->holdings))
		json_array_append_new(
			warnings,
			json_sprintf("%s: locks that were taken over the link to %s can be changed "
				     "or released only over it; mend that link",
				     ESCAPED(name), server));
}

void
locks_add_warnings(const struct locks *locks, json_t *warnings, int64_t now)
{
	const struct desk *desk = &locks->desk;
	const struct post *post;
	int error = logbook_error(desk->logbook);
	const char *trouble = trouble_to_warn_of(locks);
	size_t held;

	if (desk->lost > 0 && now - desk->lost_at < MOURNING)
		json_array_append_new(
			warnings,
			json_sprintf("LOCKS LOST on the NAS: %" PRIu64 ", the last %" PRId64
				     " s ago; see the log, and check what they guarded",
				     desk->lost, (now - desk->lost_at) / SECOND));
	if (trouble != NULL)
		json_array_append_new(warnings, json_sprintf(CANNOT_SERVE, trouble));
	if (locks->registrar.serving && locks->cannot_relay)
		json_array_append_new(warnings, json_string(CANNOT_RELAY));
	if (desk->service->config->locks == LOCKS_LOCAL && !locks->registrar.serving &&
	    (held = take_census(desk).held) > 0)
		json_array_append_new(
			warnings,
			json_sprintf(
				"locks that were taken under locks = nas and stay on the NAS: %zu; "
				"go back to that setting until their programs have ended, or "
				"restart this host",
				held));
	if (error != 0)
		json_array_append_new(warnings,
				      json_sprintf("locks will not outlast a restart (%s); make "
						   "state_dir writable",
						   ERROR_TEXT(error)));
	LIST_FOREACH(post, &desk->posts, entry)
		warn_of_post(post, warnings);
	json_array_extend(warnings, locks->lookout.warnings);
}
