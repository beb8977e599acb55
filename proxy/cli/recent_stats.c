#include "proxy/cli/recent_stats.h"

#include <math.h>
#include <string.h>

#include "proxy/cli/field.h"

/*
 * "uptime_s" may lag our clock by this many seconds without a restart, as it is in whole seconds
 * and a reply takes time.
 */
#define UPTIME_SLACK 3

/* One object of the status, together with the same object in an earlier sample. */
struct stats_delta {
	json_t *current;
	const json_t *previous; /* NULL counts as all zeros */
	double seconds;         /* NAN without an earlier sample, which makes every rate NAN */
};

static struct stats_delta
delta_member(struct stats_delta delta, const char *key)
{
	return (struct stats_delta){ json_object_get(delta.current, key),
				     json_object_get(delta.previous, key), delta.seconds };
}

static bool
same_key_value(const json_t *a, const json_t *b, const char *key)
{
	return key == NULL || json_equal(json_object_get(a, key), json_object_get(b, key));
}

/*
 * Pairs an element of a list with its earlier version. A reload can reorder the list, so elements
 * are matched by `key` and `other_key`, which may be NULL.
 */
static struct stats_delta
delta_item(struct stats_delta list, size_t index, const char *key, const char *other_key)
{
	struct stats_delta delta = { json_array_get(list.current, index), NULL, list.seconds };
	size_t count = json_array_size(list.previous);

	for (size_t i = 0; i < count && delta.previous == NULL; i++) {
		const json_t *previous = json_array_get(list.previous, (index + i) % count);

		if (same_key_value(delta.current, previous, key) &&
		    same_key_value(delta.current, previous, other_key))
			delta.previous = previous;
	}
	return delta;
}

static double
rate(struct stats_delta delta, const char *key)
{
	double growth = field_number(delta.current, key) - field_number(delta.previous, key);

	return (growth > 0 ? growth : 0) / delta.seconds;
}

static json_t *
real_or_null(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

static void
set_recent_json(struct stats_delta delta, const char *key, json_t *value)
{
	if (json_object_get(delta.current, "recent") == NULL)
		json_object_set_new(delta.current, "recent", json_object());
	json_object_set_new(json_object_get(delta.current, "recent"), key, value);
}

static void
set_recent(struct stats_delta delta, const char *key, double value)
{
	set_recent_json(delta, key, real_or_null(value));
}

static void
add_recent_traffic(struct stats_delta delta)
{
	set_recent(delta, "calls_per_s", rate(delta, "calls"));
	set_recent(delta, "read_bytes_per_s", rate(delta, "bytes_read"));
	set_recent(delta, "written_bytes_per_s", rate(delta, "bytes_written"));
}

static double
bucket_field(const json_t *histogram, size_t index, size_t field)
{
	const json_t *buckets = json_object_get(histogram, "buckets");

	return json_number_value(json_array_get(json_array_get(buckets, index), field));
}

/*
 * Estimates a percentile of the calls between two samples of a cumulative histogram. It assumes
 * that calls are spread evenly within a bucket. Beyond the last bucket, it returns that bucket's
 * bound.
 */
static double
percentile(struct stats_delta histogram, double share)
{
	double rank = share * (field_number(histogram.current, "count") -
			       field_number(histogram.previous, "count"));
	double low = 0, below = 0;

	if (rank <= 0 || isnan(histogram.seconds))
		return NAN;
	for (size_t i = 0; i < json_array_size(json_object_get(histogram.current, "buckets"));
	     i++) {
		double high = bucket_field(histogram.current, i, 0);
		double within = bucket_field(histogram.current, i, 1) -
				bucket_field(histogram.previous, i, 1);

		if (within >= rank)
			return low + (high - low) * (rank - below) / (within - below);
		low = high;
		below = within;
	}
	return low;
}

static void
add_recent_latency(struct stats_delta histogram)
{
	set_recent(histogram, "calls_per_s", rate(histogram, "count"));
	set_recent(histogram, "p50_s", percentile(histogram, 0.5));
	set_recent(histogram, "p90_s", percentile(histogram, 0.9));
	set_recent(histogram, "p99_s", percentile(histogram, 0.99));
}

static void
add_recent_history(struct stats_delta link)
{
	json_t *history = json_array();

	json_array_extend(history,
			  json_object_get(json_object_get(link.previous, "recent"), "history"));
	json_array_append_new(history,
			      real_or_null(rate(link, "bytes_read") + rate(link, "bytes_written")));
	if (json_array_size(history) > RECENT_STATS_HISTORY)
		json_array_remove(history, 0);
	set_recent_json(link, "history", history);
}

static void
add_recent_export(struct stats_delta step, struct stats_delta window)
{
	struct stats_delta links = delta_member(step, "links");

	add_recent_latency(delta_member(delta_member(window, "latency"), "cache"));
	add_recent_latency(delta_member(delta_member(window, "latency"), "nas"));
	for (size_t i = 0; i < json_array_size(links.current); i++) {
		struct stats_delta link = delta_item(links, i, "server", "local");

		/*
		 * A link without an earlier sample may be an old link whose local address has
		 * changed, so its counters need not have started at 0.
		 */
		if (link.previous == NULL)
			link.seconds = NAN;
		add_recent_traffic(link);
		add_recent_history(link);
		add_recent_latency(delta_member(
			delta_item(delta_member(window, "links"), i, "server", "local"),
			"latency"));
	}
}

static void
add_recent_hits(struct stats_delta cache)
{
	double hits = rate(cache, "hits"), calls = hits + rate(cache, "misses");

	set_recent(cache, "hits_per_s", hits);
	set_recent(cache, "hit_share", calls > 0 ? hits / calls : NAN);
}

static void
add_recent_data_hits(struct stats_delta cache)
{
	add_recent_hits(cache);
	set_recent(cache, "hit_bytes_per_s", rate(cache, "hit_bytes"));
}

static void
add_recent_cache(struct stats_delta cache)
{
	struct stats_delta blocks = delta_member(cache, "blocks"),
			   disks = delta_member(blocks, "disks");

	add_recent_hits(delta_member(cache, "metadata"));
	add_recent_data_hits(blocks);
	for (size_t i = 0; i < json_array_size(disks.current); i++) {
		struct stats_delta disk = delta_item(disks, i, "path", NULL);

		set_recent(disk, "read_bytes_per_s", rate(disk, "read_bytes"));
		set_recent(disk, "written_bytes_per_s", rate(disk, "written_bytes"));
	}
}

static void
add_recent_consumers(struct stats_delta users, struct stats_delta limits)
{
	for (size_t i = 0; i < json_array_size(users.current); i++) {
		struct stats_delta user = delta_item(users, i, "uid", NULL);

		add_recent_traffic(user);
		set_recent(user, "nas_calls_per_s", rate(user, "nas_calls"));
	}
	for (size_t i = 0; i < json_array_size(limits.current); i++) {
		struct stats_delta limit = delta_item(limits, i, "name", NULL);

		set_recent(limit, "calls_per_s", rate(limit, "calls"));
		set_recent(limit, "bytes_per_s", rate(limit, "bytes"));
	}
}

static bool
has_restarted(struct stats_delta step)
{
	struct stats_delta process = delta_member(step, "process");
	double uptime_growth =
		field_number(step.current, "uptime_s") - field_number(step.previous, "uptime_s");

	return uptime_growth < 0 || uptime_growth < step.seconds - UPTIME_SLACK ||
	       field_number(process.current, "cpu_s") < field_number(process.previous, "cpu_s");
}

static struct stats_delta
delta_since(const struct status_sample *sample, json_t *status, double now)
{
	return (struct stats_delta){ status, sample->status,
				     sample->status != NULL ? now - sample->time : NAN };
}

void
recent_stats_add(struct recent_stats *recent, json_t *status, double now)
{
	struct status_sample *samples = recent->samples;
	struct stats_delta step =
		delta_since(&samples[recent->count > 0 ? recent->count - 1 : 0], status, now);
	struct stats_delta window = delta_since(&samples[0], status, now);
	bool restarted = has_restarted(step);

	/* After a restart no rate is known. The links' histories continue, with a gap. */
	if (restarted)
		step.seconds = window.seconds = NAN;
	set_recent(window, "seconds", window.seconds);
	set_recent(delta_member(step, "process"), "cpu_share",
		   rate(delta_member(step, "process"), "cpu_s"));
	for (size_t i = 0; i < json_array_size(json_object_get(status, "exports")); i++)
		add_recent_export(delta_item(delta_member(step, "exports"), i, "name", NULL),
				  delta_item(delta_member(window, "exports"), i, "name", NULL));
	add_recent_cache(delta_member(window, "cache"));
	add_recent_data_hits(delta_member(window, "cluster"));
	add_recent_consumers(delta_member(window, "users"), delta_member(window, "limits"));

	if (restarted)
		recent_stats_clear(recent);
	if (recent->count == RECENT_STATS_WINDOW) {
		json_decref(samples[0].status);
		memmove(samples, samples + 1, --recent->count * sizeof(*samples));
	}
	samples[recent->count++] = (struct status_sample){ json_incref(status), now };
}

void
recent_stats_clear(struct recent_stats *recent)
{
	for (size_t i = 0; i < recent->count; i++)
		json_decref(recent->samples[i].status);
	*recent = (struct recent_stats){ 0 };
}
