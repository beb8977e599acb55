#include "tests/bench/writers/redis_load.h"

#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis_client.h"

enum redis_rate {
	RATE_COMMANDS,
	RATE_MEGABYTES,
	RATE_CPU,
	RATE_COUNT,
};

struct redis_counters {
	double seconds, values[RATE_COUNT];
};

struct redis_load {
	struct redis_client *client;
	const char *key;
	struct redis_counters first, last;
	double peaks[RATE_COUNT];
};

static double
field(const char *info, const char *name)
{
	const char *found = strstr(info, name);

	if (found == NULL)
		errx(1, "Redis's INFO lacks %s", name);
	return strtod(found + strlen(name), NULL);
}

static double
rate(const struct redis_counters *from, const struct redis_counters *to, size_t index)
{
	return (to->values[index] - from->values[index]) / (to->seconds - from->seconds);
}

static void
on_info(void *context, const redisReply *reply)
{
	struct redis_load *load = context;
	struct redis_counters now;
	const char *info;

	if (reply == NULL || reply->type != REDIS_REPLY_STRING)
		return;
	info = reply->str;
	now.seconds = field(info, "server_time_usec:") / 1e6;
	now.values[RATE_COMMANDS] = field(info, "total_commands_processed:");
	now.values[RATE_MEGABYTES] =
		(field(info, "total_net_input_bytes:") + field(info, "total_net_output_bytes:")) /
		1e6;
	now.values[RATE_CPU] = 100 * (field(info, "used_cpu_sys:") + field(info, "used_cpu_user:"));
	if (load->first.seconds == 0)
		load->first = now;
	else if (now.seconds - load->last.seconds < 0.5)
		return;
	else
		for (size_t i = 0; i < RATE_COUNT; i++)
			load->peaks[i] = MAX(load->peaks[i], rate(&load->last, &now, i));
	load->last = now;
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct redis_load *load = argument;
	struct redis_command command = REDIS_COMMAND(load->key, "INFO");

	(void)fd, (void)what;
	command.extra_timeout = MINUTE;
	redis_send(load->client, &command, on_info, load);
}

struct redis_load *
redis_load_start(struct redis *redis, struct event_base *base, const char *key)
{
	struct redis_load *load = NEW(struct redis_load);
	struct timeval interval = clock_timeval(SECOND);

	load->client = redis_client_new(redis, base);
	load->key = key;
	event_add(must(event_new(base, -1, EV_PERSIST, on_timer, load)), &interval);
	on_timer(-1, 0, load);
	return load;
}

json_t *
redis_load_report(const struct redis_load *load)
{
	static const char *const names[] = { "commands_per_s", "mb_per_s", "cpu_percent" };
	json_t *report = must(json_object());

	if (load->last.seconds == load->first.seconds)
		errx(1, "Redis has not answered INFO twice");
	for (size_t i = 0; i < RATE_COUNT; i++)
		json_object_set_new(report, names[i],
				    json_pack("{s:f, s:f}", "mean",
					      rate(&load->first, &load->last, i), "peak",
					      load->peaks[i]));
	return report;
}
