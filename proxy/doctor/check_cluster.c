/* Checks the files that [cluster] names, and the nodes of memcached and Redis. */
#include "proxy/doctor/checks.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/cli/field.h"
#include "proxy/cli/units.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached.h"
#include "proxy/redis/redis.h"

#ifdef HAVE_HIREDIS

#define PROBE_TIMEOUT (3 * SECOND)
#define POLL_INTERVAL (10 * MILLISECOND)

/* A Redis node that is up and has no slots has not sent the slot map yet. */
static bool
is_probe_done(const json_t *report)
{
	const json_t *node;
	size_t i;

	json_array_foreach(json_object_get(report, "nodes"), i, node)
		if (field_state_is(node, "connecting") ||
		    (field_state_is(node, "up") && json_object_get(node, "slots") != NULL &&
		     field_integer(node, "slots") == 0))
			return false;
	return true;
}

static void
update_report(json_t **report, json_t *current)
{
	json_decref(*report);
	*report = current;
}

static void
probe_nodes(struct cluster_facts *facts, const struct config_cluster *config,
	    const struct cluster_keys *keys)
{
	struct event_base *base = must(event_base_new());
	int64_t deadline = clock_now() + PROBE_TIMEOUT + 2 * config->timeout;
	void (*handler)(int) = signal(SIGPIPE, SIG_IGN);
	struct timeval step = clock_timeval(POLL_INTERVAL);
	json_t *warnings = must(json_array());
	struct memcached *memcached = NULL;
	struct redis *redis = NULL;

	log_set_level(LOG_LEVEL_ERROR);
	if (config->servers.count > 0)
		redis = redis_open(base, config, keys);
	if (config->memcached.count > 0) {
		fd_shortage_raise_limit();
		memcached = memcached_open(base, config);
	}
	do {
		event_base_loopexit(base, &step);
		event_base_dispatch(base);
		if (redis != NULL)
			update_report(&facts->redis, redis_report(redis, warnings));
		if (memcached != NULL)
			update_report(&facts->memcached,
				      memcached_report(memcached, SIZE_MAX, warnings));
	} while (!(is_probe_done(facts->redis) && is_probe_done(facts->memcached)) &&
		 clock_now() < deadline);
	if ((redis == NULL || redis_close(redis)) &&
	    (memcached == NULL || memcached_close(memcached)))
		event_base_free(base);
	json_decref(warnings);
	signal(SIGPIPE, handler);
}

#endif

void
check_cluster_gather(struct cluster_facts *facts, const struct config_cluster *config,
		     const json_t *status)
{
	struct cluster_keys keys;
	struct stat file;

	*facts = (struct cluster_facts){ .is_root = geteuid() == 0 };
	facts->password_is_public = config->password_file != NULL &&
				    stat(config->password_file, &file) == 0 &&
				    (file.st_mode & S_IROTH) != 0;
	if (!cluster_keys_load(&keys, config, &facts->load_error)) {
		json_t *cluster = json_object_get(status, "cluster");
		bool on_memcached = strcmp(field_text(cluster, "mode"), "memcached") == 0;

		facts->memcached = json_incref(on_memcached ? cluster : NULL);
		facts->redis =
			json_incref(on_memcached ? json_object_get(cluster, "redis") : cluster);
		return;
	}
#ifdef HAVE_HIREDIS
	probe_nodes(facts, config, &keys);
#endif
	cluster_keys_clear(&keys);
}

static void
evaluate_files(const struct cluster_facts *facts, const struct config_cluster *config,
	       struct findings *findings)
{
	findings_set_subject(findings, "cluster-keys", "[cluster]");
	if (facts->load_error.text[0] != '\0' && !facts->is_root)
		findings_add(findings, FINDING_SKIPPED, "%s\nrun this as root",
			     facts->load_error.text);
	else if (facts->load_error.text[0] != '\0')
		findings_add_message(findings, FINDING_PROBLEM, facts->load_error.text,
				     "fix that file, as the daemon does not start without it");
	else if (!facts->password_is_public)
		findings_add(findings, FINDING_OK, "its files are in order");
	if (facts->password_is_public)
		findings_add(findings, FINDING_WARNING, "any user can read %s\n\"chmod 600\" it",
			     ESCAPED(config->password_file));
}

static void
evaluate_memory(const json_t *node, struct findings *findings)
{
	const char *policy = field_text(node, "policy");
	char limit[UNITS_TEXT_SIZE];

	units_format_scaled(field_number(node, "memory_limit"), 1024, limit);
	findings_set_subject(findings, "engine-memory", field_text(node, "server"));
	if (!field_is_true(node, "has_maxmemory"))
		findings_add(findings, FINDING_WARNING,
			     "it has no maxmemory, so half of its machine's memory is assumed: %s\n"
			     "set maxmemory on it, above all in a container",
			     limit);
	else if (field_is_true(node, "full"))
		findings_add(findings, FINDING_WARNING,
			     "its %s are full\nraise its maxmemory, or add nodes", limit);
	else
		findings_add(findings, FINDING_OK, "it may use %s", limit);
	if (strstr(policy, "lfu") != NULL)
		findings_add(findings, FINDING_WARNING,
			     "under %s it keeps no idle times, so old data is never replaced\n"
			     "set its maxmemory-policy to volatile-lru",
			     ESCAPED(policy));
	else if (strncmp(policy, "allkeys", strlen("allkeys")) == 0)
		findings_add(findings, FINDING_NOTE,
			     "under %s it may evict invalidations, and all hosts then check "
			     "everything again\n"
			     "set its maxmemory-policy to volatile-lru",
			     ESCAPED(policy));
	else if (strcmp(policy, "noeviction") == 0)
		findings_add(findings, FINDING_NOTE,
			     "under noeviction it refuses invalidations if it ever fills up\n"
			     "set its maxmemory-policy to volatile-lru");
}

static void
evaluate_node(const json_t *node, struct findings *findings)
{
	const char *reason = field_text(node, "reason");

	findings_set_subject(findings, "engine", field_text(node, "server"));
	if (field_state_is(node, "up")) {
		findings_add(findings, FINDING_OK, "it answers, and lets this host in");
		evaluate_memory(node, findings);
	} else if (field_state_is(node, "connecting")) {
		findings_add(findings, FINDING_PROBLEM,
			     "it has not been reached yet\ncheck that its name resolves");
	} else if (field_state_is(node, "slow")) {
		findings_add_message(findings, FINDING_WARNING, reason,
				     "look at its load, or raise timeout in [cluster]");
	} else if (field_state_is(node, "down")) {
		findings_add_message(findings, FINDING_PROBLEM, reason,
				     "start it, or check servers and tls in [cluster], and the "
				     "firewalls on the way");
	} else {
		findings_add_message(findings, FINDING_PROBLEM, reason,
				     "see its log, and the ACL of its user");
	}
}

void
check_cluster_evaluate(const struct cluster_facts *facts, const struct config_cluster *config,
		       struct findings *findings)
{
	const json_t *node;
	bool all_up = true;
	size_t i;

	evaluate_files(facts, config, findings);
	json_array_foreach(json_object_get(facts->redis, "nodes"), i, node) {
		evaluate_node(node, findings);
		all_up = all_up && field_state_is(node, "up");
	}
	findings_set_subject(findings, "engine", "[cluster]");
	if (facts->redis == NULL && facts->memcached == NULL)
		findings_add(findings, FINDING_SKIPPED,
			     "no node was contacted, as the files of [cluster] cannot be "
			     "read\nsee cluster-keys");
	else if (facts->redis != NULL && all_up && !field_state_is(facts->redis, "up"))
		findings_add(findings, FINDING_PROBLEM,
			     "some of its slots have no node\nrun: valkey-cli --cluster fix");
	if (facts->memcached != NULL)
		check_memcached_evaluate(facts->memcached, config, findings);
}
