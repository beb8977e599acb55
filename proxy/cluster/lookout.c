#include "proxy/cluster/lookout.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/base/random.h"
#include "proxy/cluster/survey.h"

#define TICK (100 * MILLISECOND)
#define MAP_INTERVAL (5 * SECOND)
#define URGENT_MAP_INTERVAL (250 * MILLISECOND)

/* A node that is given its first slot is named by ASK before any map lists it. */
#define WANTED_LASTS (30 * SECOND)

struct lookout {
	struct sentry_base home;
	struct survey survey;
	struct sentry *primary; /* of a standalone engine */
	int64_t map_asked_at;
	unsigned next_speaker;
};

/* Returns NULL for a node that is vacant. */
static struct sentry *
sentry_of(struct lookout *lookout, struct engine_node *node)
{
	struct survey *survey = &lookout->survey;
	struct node_state state;

	if (node == NULL)
		return NULL;
	if (survey->sentries[node->index] != NULL)
		return survey->sentries[node->index];
	state = nodes_state(lookout->home.engine, node);
	if (state.vacant)
		return NULL;
	if (survey->count <= node->index)
		survey->count = node->index + 1;
	return survey->sentries[node->index] = sentry_new(&lookout->home, node, &state.endpoint);
}

/* `owners` has one for each slot, or NULL. */
static void
publish(struct lookout *lookout, struct sentry *const *owners)
{
	struct survey *survey = &lookout->survey;

	survey->owned = 0;
	for (unsigned i = 0; i < survey->count; i++)
		if (survey->sentries[i] != NULL)
			survey->sentries[i]->slots = 0;
	for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
		struct sentry *owner = owners != NULL ? owners[slot] : lookout->primary;

		atomic_store_explicit(&lookout->home.engine->owners[slot],
				      owner != NULL ? owner->node : NULL, memory_order_release);
		if (owner != NULL) {
			owner->slots++;
			survey->owned++;
		}
	}
}

/* Returns the range's primary, or NULL. */
static struct sentry *
enlist(struct lookout *lookout, const struct config_endpoint *speaker, const redisReply *range,
       size_t nodes, bool *listed)
{
	struct sentry *primary = NULL;

	for (size_t i = 0; i < nodes; i++) {
		struct config_endpoint endpoint;
		struct sentry *sentry;

		if (!reply_range_node(range, i, speaker, &endpoint) ||
		    (sentry = sentry_of(
			     lookout, nodes_find(lookout->home.engine, &endpoint, false))) == NULL)
			continue;
		listed[sentry->node->index] = true;
		if (i == 0)
			primary = sentry;
	}
	return primary;
}

/* A node that has not joined the others yet knows of no slots, and is not believed. */
static void
on_mapped(struct sentry_base *home, const struct config_endpoint *speaker, const redisReply *slots)
{
	struct lookout *lookout = CONTAINER_OF(home, struct lookout, home);
	struct sentry **owners = must(calloc(SLOT_COUNT, sizeof(struct sentry *)));
	bool listed[ENGINE_MAX_NODES] = { false };
	unsigned covered = 0, first, last;
	size_t nodes;

	for (size_t i = 0;
	     slots->type == REDIS_REPLY_ARRAY && i < slots->elements && covered < SLOT_COUNT; i++) {
		struct sentry *primary;

		if (!reply_range(slots->element[i], &first, &last, &nodes))
			continue;
		primary = enlist(lookout, speaker, slots->element[i], nodes, listed);
		for (; first <= last; covered++)
			owners[first++] = primary;
	}
	if (covered > 0) {
		for (unsigned i = 0; i < lookout->survey.count; i++)
			if (lookout->survey.sentries[i] != NULL)
				lookout->survey.sentries[i]->listed = listed[i];
		lookout->primary = NULL;
		publish(lookout, owners);
		event_active(home->look, EV_TIMEOUT, 0);
	}
	free(owners);
}

/* Every host comes to the same choice: a Cluster, or else the first listed primary that is up. */
static void
find_mode(struct lookout *lookout)
{
	struct survey *survey = &lookout->survey;
	struct sentry *primary = NULL;

	for (unsigned i = 0; i < survey->count; i++) {
		struct sentry *sentry = survey->sentries[i];

		if (sentry == NULL || !sentry->answers)
			continue;
		if (sentry->clustered) {
			survey->mode = MODE_CLUSTER;
			return;
		}
		if (primary == NULL && sentry->seed && sentry->node->in_use)
			primary = sentry;
	}
	if (primary == NULL)
		return;
	survey->mode = MODE_STANDALONE;
	if (atomic_exchange(&lookout->home.engine->map_is_stale, false) ||
	    primary != lookout->primary) {
		lookout->primary = primary;
		publish(lookout, NULL);
	}
}

/* The nodes take turns, as one that is cut off from the others has an old map. */
static void
ask_for_map(struct lookout *lookout, bool urgent, int64_t now)
{
	const struct survey *survey = &lookout->survey;
	struct engine *engine = lookout->home.engine;

	if (lookout->map_asked_at != 0 &&
	    now - lookout->map_asked_at <
		    (urgent || engine->map_is_stale ? URGENT_MAP_INTERVAL : MAP_INTERVAL))
		return;
	for (unsigned tries = 0; tries < 2 * survey->count; tries++) {
		struct sentry *sentry = survey->sentries[lookout->next_speaker++ % survey->count];

		if (sentry != NULL && (sentry->node->in_use || tries >= survey->count) &&
		    sentry_ask_map(sentry)) {
			engine->map_is_stale = false;
			lookout->map_asked_at = now;
			return;
		}
	}
}

static void
log_change(const struct survey *survey, struct sentry *sentry, const struct node_state *state)
{
	if (state->trouble == sentry->logged || state->trouble == TROUBLE_UNTRIED ||
	    !survey_shows(survey, sentry) || (state->trouble == TROUBLE_NONE && sentry->slots == 0))
		return;
	sentry->logged = state->trouble;
	if (state->trouble == TROUBLE_NONE)
		log_info("the cluster's engine at %s is up", sentry->name);
	else
		log_warning("the cluster's engine at %s is out of use: %s", sentry->name,
			    state->reason.text);
}

/* A Cluster's seeds and replicas are probed only while no primary can give the map. */
static void
tend(struct lookout *lookout, struct sentry *sentry, bool lost, int64_t now)
{
	struct survey *survey = &lookout->survey;
	struct engine *engine = lookout->home.engine;
	struct node_state state = nodes_state(engine, sentry->node);
	bool known = sentry->seed || (sentry->listed && survey->mode == MODE_CLUSTER);

	log_change(survey, sentry, &state);
	if (sentry->slots > 0 || (state.wanted_at != 0 && now - state.wanted_at < WANTED_LASTS) ||
	    (known && (lost || survey->mode != MODE_CLUSTER))) {
		sentry_tick(sentry, now);
	} else if (known || sentry->resolver.busy) {
		sentry_rest(sentry);
	} else {
		survey->sentries[sentry->node->index] = NULL;
		nodes_vacate(engine, sentry->node);
		sentry_free(sentry);
	}
}

static void
on_look(evutil_socket_t fd, short what, void *argument)
{
	struct lookout *lookout = argument;
	struct engine *engine = lookout->home.engine;
	struct timeval delay = clock_timeval(TICK);
	int64_t now = clock_now();
	unsigned served;

	(void)fd, (void)what;
	evtimer_add(lookout->home.look, &delay);
	find_mode(lookout);
	served = survey_served(&lookout->survey);
	for (unsigned i = 0; i < engine->node_count; i++) {
		struct sentry *sentry = sentry_of(lookout, engine->nodes[i]);

		if (sentry != NULL)
			tend(lookout, sentry, served == 0, now);
	}
	if (lookout->survey.mode == MODE_CLUSTER)
		ask_for_map(lookout, served < SLOT_COUNT, now);
}

static void
on_roused(void *argument)
{
	struct engine *engine = argument;

	engine->roused = false;
	event_active(engine->lookout->home.look, EV_TIMEOUT, 0);
}

void
engine_update(struct engine *engine, const struct config_cluster *config,
	      const struct cluster_keys *keys)
{
	const struct survey *survey = &engine->lookout->survey;
	struct wire_terms *terms = &engine->terms;
	const char *user = config->user != NULL ? config->user : "";

	/* A connection keeps the rights of the user that it has logged in as. */
	if (strcmp(user, terms->user) != 0)
		for (unsigned i = 0; i < engine->node_count; i++)
			engine->nodes[i]->era++;
	cluster_keys_clear(&terms->keys);
	terms->keys = *keys;
	if (keys->tls != NULL)
		SSL_CTX_up_ref(keys->tls);
	snprintf(terms->user, sizeof(terms->user), "%s", user);
	snprintf(terms->tls_name, sizeof(terms->tls_name), "%s",
		 config->tls_name != NULL ? config->tls_name : "");
	terms->timeout = config->timeout;
	for (unsigned i = 0; i < survey->count; i++)
		if (survey->sentries[i] != NULL)
			sentry_start_over(survey->sentries[i]);
	event_active(engine->lookout->home.look, EV_TIMEOUT, 0);
}

struct engine *
engine_open(struct event_base *base, const struct config_cluster *config,
	    const struct cluster_keys *keys)
{
	struct engine *engine = NEW(struct engine);
	struct lookout *lookout = NEW(struct lookout);

	pthread_mutex_init(&engine->lock, NULL);
	engine->lookout = lookout;
	engine->mailbox = mailbox_new(base);
	engine->look = on_roused;
	lookout->home = (struct sentry_base){ .engine = engine,
					      .base = base,
					      .dns = workqueue_new(base, "engine-dns"),
					      .look = must(evtimer_new(base, on_look, lookout)),
					      .mapped = on_mapped };
	lookout->next_speaker = (unsigned)random_u64();
	for (size_t i = 0; i < config->servers.count; i++) {
		struct sentry *seed = must(
			sentry_of(lookout, nodes_find(engine, &config->servers.items[i], false)));

		seed->seed = true;
	}
	engine_update(engine, config, keys);
	return engine;
}

bool
engine_close(struct engine *engine)
{
	struct lookout *lookout = engine->lookout;

	if (!workqueue_free(lookout->home.dns))
		return false;
	mailbox_free(engine->mailbox);
	for (unsigned i = 0; i < engine->node_count; i++) {
		if (lookout->survey.sentries[i] != NULL)
			sentry_free(lookout->survey.sentries[i]);
		free(engine->nodes[i]);
	}
	event_free(lookout->home.look);
	free(lookout);
	cluster_keys_clear(&engine->terms.keys);
	pthread_mutex_destroy(&engine->lock);
	free(engine);
	return true;
}

uint64_t
engine_capacity(const struct engine *engine)
{
	const struct survey *survey = &engine->lookout->survey;
	uint64_t capacity = 0;

	for (unsigned i = 0; i < survey->count; i++) {
		const struct sentry *sentry = survey->sentries[i];

		if (sentry != NULL && sentry->slots > 0 && sentry->node->in_use)
			capacity += sentry->node->limit;
	}
	return capacity;
}

json_t *
engine_report(struct engine *engine, json_t *warnings)
{
	return survey_report(&engine->lookout->survey, engine, warnings);
}
