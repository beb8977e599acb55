/*
 * Loads a real Redis with the invalidations of many hosts that all write. Each host runs the
 * daemon's own stage, publisher and subscriber on a connection of its own, over a model NAS.
 *
 *   writers CONF HOSTS SECONDS idle|logs|checkpoints|both
 *
 * With `logs`, all hosts at once create a log in one directory, and each appends to its own ten
 * times a second. With `checkpoints`, all hosts at once write a shard into one new directory,
 * rename it, and remove an old one. Each host keeps the next host's log and shard cached, and
 * fetches them again when they are invalidated, as its kernel would. The result is a JSON object.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "proxy/invalidation/inval_export.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/meta/meta.h"
#include "tests/bench/load/operand.h"
#include "tests/bench/writers/model_nas.h"
#include "tests/bench/writers/redis_load.h"

#define MAX_HOSTS 10000

/* The hosts connect during the first half of this time, and then the measurement starts. */
#define START_TIME (4 * SECOND)

#define FIRST_LOG (SECOND / 2)
#define CHECKPOINT_INTERVAL (20 * SECOND)
#define FIRST_CHECKPOINT (3 * SECOND)
#define TICK_PRIORITY 2 /* other events get 1 */
#define SHARD_WRITES 50 /* one in each tick */

struct writer {
	struct export export;
	struct cluster cluster;
	struct inval_export *inval;
	struct stage *stage;
	struct event *timer;
	int64_t phase; /* of its ticks */

	struct model_object *log, *shard;
	unsigned checkpoints, shard_writes;
	struct model_object *watched[2]; /* the next host's log and shard */
};

struct writer_totals {
	double seconds, cpu_seconds;
	uint64_t mutations, published, received, applied, rechecks;
};

static struct {
	struct writer *hosts;
	size_t host_count;
	bool logs, checkpoints;
	int64_t measured_from;

	struct model_object *top, *log_directory, *directory, *old_directory;
	unsigned checkpoint_count;

	uint64_t mutations, applied;
	uint64_t delay_count; /* of the times from a change until its watcher fetched it */
	int64_t delay_sum, delay_max;
} fleet;

static void
fetch(struct writer *host, struct model_object *object)
{
	if (object->unseen_since >= fleet.measured_from) {
		int64_t delay = clock_now() - object->unseen_since;

		fleet.delay_count++;
		fleet.delay_sum += delay;
		fleet.delay_max = MAX(fleet.delay_max, delay);
	}
	object->unseen_since = 0;
	model_call(host->stage, NFS3_GETATTR, object, NULL);
}

/* This takes the place of the daemon's function, as these hosts have no caches. */
void
inval_apply(const struct inval_caches *caches, const struct inval_event *event)
{
	struct writer *host = CONTAINER_OF(caches->export, struct writer, export);
	nfs_fh3 handle = handle_view(&event->object);

	fleet.applied++;
	for (size_t i = 0; i < 2; i++)
		if (host->watched[i] != NULL &&
		    (event->kind == INVAL_ALL ||
		     handle_matches(&host->watched[i]->handle, &handle)))
			fetch(host, host->watched[i]);
}

static void
mutate(struct writer *host, unsigned proc, struct model_object *object, struct model_object *child)
{
	fleet.mutations++;
	model_call(host->stage, proc, object, child);
}

/* Has the host before `host` look up one of its files. */
static void
show_to_neighbor(const struct writer *host, size_t index, struct model_object *object)
{
	struct writer *neighbor =
		&fleet.hosts[((size_t)(host - fleet.hosts) + fleet.host_count - 1) %
			     fleet.host_count];

	neighbor->watched[index] = object;
	object->unseen_since = 0;
	fetch(neighbor, object);
}

static void
write_checkpoint(struct writer *host, int64_t now)
{
	if (now >=
	    fleet.measured_from + FIRST_CHECKPOINT + fleet.checkpoint_count * CHECKPOINT_INTERVAL) {
		fleet.checkpoint_count++;
		fleet.old_directory = model_object_new(NF3DIR);
		fleet.directory = model_object_new(NF3DIR);
		mutate(host, NFS3_MKDIR, fleet.top, fleet.directory);
	}
	if (host->checkpoints < fleet.checkpoint_count) {
		host->checkpoints = fleet.checkpoint_count;
		host->shard = model_object_new(NF3REG);
		host->shard_writes = 0;
		mutate(host, NFS3_CREATE, fleet.directory, host->shard);
		show_to_neighbor(host, 1, host->shard);
	} else if (host->shard != NULL && host->shard_writes++ < SHARD_WRITES) {
		mutate(host, NFS3_WRITE, host->shard, NULL);
	} else if (host->shard != NULL) {
		mutate(host, NFS3_COMMIT, host->shard, NULL);
		mutate(host, NFS3_RENAME, fleet.directory, host->shard);
		host->shard = NULL;
		if (host == fleet.hosts)
			for (size_t i = 0; i < fleet.host_count; i++)
				mutate(host, NFS3_REMOVE, fleet.old_directory,
				       model_object_new(NF3REG));
	}
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct writer *host = argument;
	int64_t now = clock_now();
	struct timeval delay = clock_timeval(INVAL_TICK - (now - host->phase) % INVAL_TICK);

	(void)fd, (void)what;
	if (fleet.logs && now >= fleet.measured_from + FIRST_LOG) {
		if (host->log == NULL) {
			host->log = model_object_new(NF3REG);
			mutate(host, NFS3_CREATE, fleet.log_directory, host->log);
			show_to_neighbor(host, 0, host->log);
		}
		mutate(host, NFS3_WRITE, host->log, NULL);
	}
	if (fleet.checkpoints)
		write_checkpoint(host, now);
	inval_export_tick(host->inval, true);
	evtimer_add(host->timer, &delay);
}

static void
start_host(struct writer *host, const struct cluster *cluster, struct event_base *base,
	   struct inval_caches caches, struct stage *nas)
{
	int64_t share = (int64_t)(random_u64() % 1000);
	struct timeval delay = clock_timeval(START_TIME / 2000 * share);

	host->export = *caches.export;
	caches.export = &host->export;
	host->cluster = *cluster;
	host->cluster.run_id = random_u64();
	host->inval =
		inval_export_new(&host->cluster, base, caches, &(struct inval_saved_stream){ 0 });
	host->stage = inval_stage_new(&host->inval->shared, nas);
	host->timer = must(evtimer_new(base, on_tick, host));
	event_priority_set(host->timer, TICK_PRIORITY);
	host->phase = (int64_t)(random_u64() % INVAL_TICK);
	evtimer_add(host->timer, &delay);
}

static struct writer_totals
totals(void)
{
	struct writer_totals sum = { .seconds = clock_seconds(clock_now()),
				     .cpu_seconds = (double)clock() / CLOCKS_PER_SEC,
				     .mutations = fleet.mutations,
				     .applied = fleet.applied };

	for (const struct writer *host = fleet.hosts; host < fleet.hosts + fleet.host_count;
	     host++) {
		sum.published += host->inval->publisher.entries;
		sum.received += host->inval->subscriber.entries;
		sum.rechecks += host->inval->subscriber.rechecks;
	}
	return sum;
}

static void
print_report(struct writer_totals from, struct writer_totals to, const struct redis_load *load)
{
	double seconds = to.seconds - from.seconds, hosts = (double)fleet.host_count;

	/* clang-format off */
	json_t *report = must(json_pack(
		"{s:o, s:f, s:f, s:f, s:{s:f, s:f, s:f}, s:f, s:f}",
		"redis", redis_load_report(load),
		"mutations_per_s", (double)(to.mutations - from.mutations) / seconds,
		"entries_per_s", (double)(to.published - from.published) / seconds,
		"rechecks", (double)(to.rechecks - from.rechecks),
		"host",
		"entries_per_s", (double)(to.received - from.received) / seconds / hosts,
		"invalidations_per_s", (double)(to.applied - from.applied) / seconds / hosts,
		"cpu_percent", 100 * (to.cpu_seconds - from.cpu_seconds) / seconds / hosts,
		"mean_ms", (double)fleet.delay_sum / (double)MAX(fleet.delay_count, 1) / MILLISECOND,
		"max_ms", (double)fleet.delay_max / MILLISECOND));
	/* clang-format on */

	json_dumpf(report, stdout, JSON_REAL_PRECISION(4));
	putchar('\n');
}

static void
run_for(struct event_base *base, int64_t duration)
{
	struct timeval time = clock_timeval(duration);

	event_base_loopexit(base, &time);
	event_base_dispatch(base);
}

static void
choose_work(const char *work)
{
	fleet.logs = strcmp(work, "logs") == 0 || strcmp(work, "both") == 0;
	fleet.checkpoints = strcmp(work, "checkpoints") == 0 || strcmp(work, "both") == 0;
	if (!fleet.logs && !fleet.checkpoints && strcmp(work, "idle") != 0)
		errx(EXIT_USAGE, "\"%s\" is not idle, logs, checkpoints or both", work);
}

static void
allow_connections(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* The hosts share one monitor of Redis's health, and one metadata cache, which stays empty. */
static struct redis *
start_fleet(const char *conf_file, struct event_base *base)
{
	static struct export export;
	struct meta_policy policy = { true, META_FOREVER, META_FOREVER };
	struct inval_caches caches = { .export = &export };
	struct stage *nas = model_nas_new();
	struct cluster cluster = { 0 };
	struct cluster_keys keys;
	struct errmsg errmsg;
	char *error_text;
	const struct config *config = config_load(conf_file, &error_text);

	if (config == NULL)
		errx(1, "%s", error_text);
	if (config->cluster == NULL || config->exports[0].cluster_name == NULL)
		errx(1, "the first export in %s has no cluster_name", conf_file);
	if (!cluster_keys_load(&keys, config->cluster, &errmsg))
		errx(1, "%s", errmsg.text);
	export.config = &config->exports[0];
	caches.meta_export = must(metacache_add_export(must(metacache_new(1 << 20)), 1,
						       must(nas_clock_new()), policy, NULL, 0));
	cluster.redis = redis_open(base, config->cluster, &keys);
	cluster.secret = keys.secret;
	fleet.hosts = must(calloc(fleet.host_count, sizeof(*fleet.hosts)));
	fleet.log_directory = model_object_new(NF3DIR);
	fleet.top = model_object_new(NF3DIR);
	fleet.measured_from = clock_now() + START_TIME;
	for (size_t i = 0; i < fleet.host_count; i++)
		start_host(&fleet.hosts[i], &cluster, base, caches, nas);
	return cluster.redis;
}

/*
 * Replies go before each tick. Otherwise, whenever this process fell behind, all hosts would poll
 * and append in step, which separate machines do not.
 */
static struct event_base *
new_loop(void)
{
	struct event_config *config = must(event_config_new());
	struct event_base *base;

	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
	event_config_set_max_dispatch_interval(config, NULL, 1, TICK_PRIORITY);
	base = must(event_base_new_with_config(config));
	event_base_priority_init(base, TICK_PRIORITY + 1);
	event_config_free(config);
	return base;
}

int
main(int argc, char **argv)
{
	struct event_base *base = new_loop();
	struct writer_totals from;
	struct redis_load *load;
	struct redis *redis;
	int64_t duration;

	if (argc != 5)
		errx(EXIT_USAGE, "usage: writers CONF HOSTS SECONDS idle|logs|checkpoints|both");
	fleet.host_count = operand_number(argv[2], MAX_HOSTS);
	duration = (int64_t)operand_number(argv[3], HOUR / SECOND) * SECOND;
	choose_work(argv[4]);
	allow_connections();
	memory_tune();
	meta_clock_init();
	redis = start_fleet(argv[1], base);
	run_for(base, START_TIME);
	from = totals();
	load = redis_load_start(redis, base, fleet.hosts[0].inval->stream.key);
	run_for(base, duration);
	print_report(from, totals(), load);
	fflush(stdout);
	_exit(0);
}
