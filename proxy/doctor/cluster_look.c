#include "proxy/doctor/check_cluster.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis.h"

#ifdef HAVE_HIREDIS

#define PROBE_TIMEOUT (3 * SECOND)
#define POLL_INTERVAL (10 * MILLISECOND)

/* A node that is up and has no slots has yet to give the map. */
static bool
is_probe_done(const json_t *report)
{
	const json_t *node;
	size_t i;

	json_array_foreach(json_object_get(report, "nodes"), i, node) {
		const char *state = json_string_value(json_object_get(node, "state"));

		if (strcmp(state, "connecting") == 0 ||
		    (strcmp(state, "up") == 0 &&
		     json_integer_value(json_object_get(node, "slots")) == 0))
			return false;
	}
	return true;
}

static json_t *
probe_redis(const struct config_cluster *config, const struct cluster_keys *keys)
{
	struct event_base *base = must(event_base_new());
	int64_t deadline = clock_now() + PROBE_TIMEOUT + 2 * config->timeout;
	void (*handler)(int) = signal(SIGPIPE, SIG_IGN);
	json_t *report = NULL, *warnings = must(json_array());
	struct timeval step = clock_timeval(POLL_INTERVAL);
	struct redis *redis;

	log_set_level(LOG_LEVEL_ERROR);
	redis = redis_open(base, config, keys);
	do {
		event_base_loopexit(base, &step);
		event_base_dispatch(base);
		json_decref(report);
		report = redis_report(redis, warnings);
	} while (!is_probe_done(report) && clock_now() < deadline);
	if (redis_close(redis))
		event_base_free(base);
	json_decref(warnings);
	signal(SIGPIPE, handler);
	return report;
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
		facts->redis = json_incref(json_object_get(status, "cluster"));
		return;
	}
#ifdef HAVE_HIREDIS
	facts->redis = probe_redis(config, &keys);
#endif
	cluster_keys_clear(&keys);
}
