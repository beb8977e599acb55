#include "proxy/watch/recent.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "proxy/cli/fields.h"

/* The uptime is in whole seconds, and a reply takes a while. */
#define UPTIME_SLACK 3

/* One object of the status, now and in an earlier sample. */
struct change {
	json_t *now;
	const json_t *then; /* NULL counts as zeros */
	double seconds;     /* NAN without an earlier sample, and so is all that follows from it */
};

static struct change
member(struct change change, const char *key)
{
	return (struct change){ json_object_get(change.now, key), json_object_get(change.then, key),
				change.seconds };
}

static bool
agree(const json_t *a, const json_t *b, const char *key)
{
	return key == NULL || json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Lists change with a reload, so an item is known by one or two keys. */
static struct change
item(struct change list, size_t index, const char *key, const char *other_key)
{
	struct change change = { json_array_get(list.now, index), NULL, list.seconds };
	size_t count = json_array_size(list.then);

	for (size_t i = 0; i < count && change.then == NULL; i++) {
		const json_t *then = json_array_get(list.then, (index + i) % count);

		if (agree(change.now, then, key) && agree(change.now, then, other_key))
			change.then = then;
	}
	return change;
}

static double
rate(struct change change, const char *key)
{
	double growth = number_of(change.now, key) - number_of(change.then, key);

	return (growth > 0 ? growth : 0) / change.seconds;
}

static json_t *
real(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

static void
note_json(struct change change, const char *key, json_t *value)
{
	if (json_object_get(change.now, "recent") == NULL)
		json_object_set_new(change.now, "recent", json_object());
	json_object_set_new(json_object_get(change.now, "recent"), key, value);
}

static void
note(struct change change, const char *key, double value)
{
	note_json(change, key, real(value));
}

static void
note_traffic(struct change change)
{
	note(change, "calls_per_s", rate(change, "calls"));
	note(change, "read_bytes_per_s", rate(change, "bytes_read"));
	note(change, "written_bytes_per_s", rate(change, "bytes_written"));
}

static double
bucket(const json_t *histogram, size_t index, size_t field)
{
	const json_t *buckets = json_object_get(histogram, "buckets");

	return json_number_value(json_array_get(json_array_get(buckets, index), field));
}

/* Takes the calls of a bucket as spread evenly over it. Beyond the last, gives its bound. */
static double
percentile(struct change histogram, double share)
{
	double rank =
		share * (number_of(histogram.now, "count") - number_of(histogram.then, "count"));
	double low = 0, below = 0;

	if (rank <= 0 || isnan(histogram.seconds))
		return NAN;
	for (size_t i = 0; i < json_array_size(json_object_get(histogram.now, "buckets")); i++) {
		double high = bucket(histogram.now, i, 0);
		double within = bucket(histogram.now, i, 1) - bucket(histogram.then, i, 1);

		if (within >= rank)
			return low + (high - low) * (rank - below) / (within - below);
		low = high;
		below = within;
	}
	return low;
}

static void
note_latency(struct change histogram)
{
	note(histogram, "calls_per_s", rate(histogram, "count"));
	note(histogram, "p50_s", percentile(histogram, 0.5));
	note(histogram, "p90_s", percentile(histogram, 0.9));
	note(histogram, "p99_s", percentile(histogram, 0.99));
}

static void
note_history(struct change link)
{
	json_t *history = json_array();

	json_array_extend(history,
			  json_object_get(json_object_get(link.then, "recent"), "history"));
	json_array_append_new(history,
			      real(rate(link, "bytes_read") + rate(link, "bytes_written")));
	if (json_array_size(history) > RECENT_HISTORY)
		json_array_remove(history, 0);
	note_json(link, "history", history);
}

static void
note_export(struct change step, struct change window)
{
	struct change links = member(step, "links");

	note_latency(member(member(window, "latency"), "cache"));
	note_latency(member(member(window, "latency"), "nas"));
	for (size_t i = 0; i < json_array_size(links.now); i++) {
		struct change link = item(links, i, "server", "local");

		/* It may be an old one whose local address has changed. */
		if (link.then == NULL)
			link.seconds = NAN;
		note_traffic(link);
		note_history(link);
		note_latency(
			member(item(member(window, "links"), i, "server", "local"), "latency"));
	}
}

static void
note_hits(struct change cache)
{
	double hits = rate(cache, "hits"), calls = hits + rate(cache, "misses");

	note(cache, "hits_per_s", hits);
	note(cache, "hit_share", calls > 0 ? hits / calls : NAN);
}

static void
note_cache(struct change cache)
{
	struct change blocks = member(cache, "blocks"), disks = member(blocks, "disks");

	note_hits(member(cache, "metadata"));
	note_hits(blocks);
	note(blocks, "hit_bytes_per_s", rate(blocks, "hit_bytes"));
	for (size_t i = 0; i < json_array_size(disks.now); i++) {
		struct change disk = item(disks, i, "path", NULL);

		note(disk, "read_bytes_per_s", rate(disk, "read_bytes"));
		note(disk, "written_bytes_per_s", rate(disk, "written_bytes"));
	}
}

static void
note_cluster(struct change cluster)
{
	note_hits(cluster);
	note(cluster, "hit_bytes_per_s", rate(cluster, "hit_bytes"));
}

static void
note_consumers(struct change users, struct change limits)
{
	for (size_t i = 0; i < json_array_size(users.now); i++) {
		struct change user = item(users, i, "uid", NULL);

		note_traffic(user);
		note(user, "nas_calls_per_s", rate(user, "nas_calls"));
	}
	for (size_t i = 0; i < json_array_size(limits.now); i++) {
		struct change limit = item(limits, i, "name", NULL);

		note(limit, "calls_per_s", rate(limit, "calls"));
		note(limit, "bytes_per_s", rate(limit, "bytes"));
	}
}

static bool
has_restarted(struct change step)
{
	struct change process = member(step, "process");
	double aged = number_of(step.now, "uptime_s") - number_of(step.then, "uptime_s");

	return aged < 0 || aged < step.seconds - UPTIME_SLACK ||
	       number_of(process.now, "cpu_s") < number_of(process.then, "cpu_s");
}

static struct change
since(const struct sample *sample, json_t *status, double now)
{
	return (struct change){ status, sample->status,
				sample->status != NULL ? now - sample->at : NAN };
}

void
recent_add(struct recent *recent, json_t *status, double now)
{
	struct sample *samples = recent->samples;
	struct change step =
		since(&samples[recent->count > 0 ? recent->count - 1 : 0], status, now);
	struct change window = since(&samples[0], status, now);
	bool restarted = has_restarted(step);

	/* The links' histories go on, with a gap. */
	if (restarted)
		step.seconds = window.seconds = NAN;
	note(window, "seconds", window.seconds);
	note(member(step, "process"), "cpu_share", rate(member(step, "process"), "cpu_s"));
	for (size_t i = 0; i < json_array_size(json_object_get(status, "exports")); i++)
		note_export(item(member(step, "exports"), i, "name", NULL),
			    item(member(window, "exports"), i, "name", NULL));
	note_cache(member(window, "cache"));
	note_cluster(member(window, "cluster"));
	note_consumers(member(window, "users"), member(window, "limits"));

	if (restarted)
		recent_clear(recent);
	if (recent->count == RECENT_WINDOW) {
		json_decref(samples[0].status);
		memmove(samples, samples + 1, --recent->count * sizeof(*samples));
	}
	samples[recent->count++] = (struct sample){ json_incref(status), now };
}

void
recent_clear(struct recent *recent)
{
	for (size_t i = 0; i < recent->count; i++)
		json_decref(recent->samples[i].status);
	*recent = (struct recent){ 0 };
}
