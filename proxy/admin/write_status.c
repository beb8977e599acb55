#include "proxy/admin/write_status.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/path_lookup.h"

#define MAX_SHOWN 32

/* A shorter wait is a normal part of a failover. */
#define WARN_AFTER (10 * SECOND)

static const char *const wait_names[] = {
	[FENCE_WAITS_FOR_REPLY] = "reply",
	[FENCE_WAITS_FOR_NODE] = "node",
	[FENCE_WAITS_FOR_PACKETS] = "packets",
};

/* Returns 0 if the metadata cache does not know the file. */
static uint64_t
find_fileid(const struct write_status_source *source, const nfs_fh3 *file)
{
	struct meta_export *cache = meta_find_export(source->meta, source->export);
	struct file_view view = { 0 };

	if (cache != NULL)
		metacache_view(cache, file, NULL, meta_now(), &view);
	return view.known ? view.attributes.fileid : 0;
}

/* Returns the path of the file that a fence covers, using a made-up trace event for the lookup. */
static json_t *
describe_path(const struct write_status_source *source, const struct fence_report *report)
{
	struct path_lookup lookup = { .meta = source->meta, .searches_left = 1 };
	struct trace_event event = { .export = source->export,
				     .handle = report->abandoned.object.handle };
	nfs_fh3 handle = handle_view(&event.handle);
	char path[PATH_LOOKUP_TEXT_SIZE];
	struct file_name name;
	struct path_location location;

	if (source->meta == NULL)
		return json_null();
	event.key = handle_hash(&handle);
	if (report->name[0] != '\0') {
		event.name.dir = event.key;
		snprintf(event.name.text, sizeof(event.name.text), "%s", report->name);
	} else if (file_names_find(source->file_names, &handle, &name)) {
		event.name.dir = name.dir;
		snprintf(event.name.text, sizeof(event.name.text), "%s", name.text);
	} else {
		event.fileid = find_fileid(source, &handle);
	}
	path_lookup_find(&lookup, &event, true, &location);
	path_lookup_format(&lookup, &location, path, sizeof(path));
	return json_string(path);
}

static json_t *
describe_reason(const struct fence_report *report, const char *server, int64_t now)
{
	static const char *const waits[] = {
		[FENCE_WAITS_FOR_REPLY] = "its reply",
		[FENCE_WAITS_FOR_NODE] = "that node to answer again",
		[FENCE_WAITS_FOR_PACKETS] =
			"that node to answer again, or for the packets to expire",
	};
	char limit[32] = "";

	if (report->ends_at != CONFIG_FOREVER)
		snprintf(limit, sizeof(limit), ", %.0f s more at most",
			 clock_seconds(MAX(report->ends_at - now, 0)));
	return json_sprintf("%s may still carry out an earlier %s; waiting for %s%s", server,
			    procs[report->abandoned.proc].name, waits[report->waits_for], limit);
}

static json_t *
describe_held(const struct write_status_source *source, const struct fence_report *report,
	      int64_t now)
{
	const struct endpoints *connection = &report->abandoned.connection;
	const struct link *link = linkset_find(&source->export->links, connection);
	char server[ADDRESS_TEXT_SIZE];

	address_format(&connection->server, server);
	return must(json_pack("{s:s, s:o, s:I, s:s, s:o, s:s, s:s, s:o}", "call",
			      procs[report->held_proc].name, "path", describe_path(source, report),
			      "held_s", (json_int_t)((now - report->held_since) / SECOND), "server",
			      server, "node", link != NULL ? json_integer(link->node) : json_null(),
			      "abandoned", procs[report->abandoned.proc].name, "waits_for",
			      wait_names[report->waits_for], "reason",
			      describe_reason(report, server, now)));
}

static bool
is_held_long(const struct fence_report *report, int64_t now)
{
	return now - report->held_since >= WARN_AFTER;
}

static void
warn_once_per_server(const struct export *export, const struct fence_report *reports, size_t count,
		     json_t *warnings, int64_t now)
{
	for (size_t i = 0; i < count; i++) {
		const union address *address = &reports[i].abandoned.connection.server;
		bool should_warn = is_held_long(&reports[i], now);
		char server[ADDRESS_TEXT_SIZE];

		for (size_t j = 0; j < i && should_warn; j++)
			should_warn =
				!is_held_long(&reports[j], now) ||
				!address_equal(&reports[j].abandoned.connection.server, address);
		if (!should_warn)
			continue;
		address_format(address, server);
		json_array_append_new(
			warnings,
			json_sprintf(
				"%s: calls wait for %s, which may still carry out earlier ones; "
				"if it is powered off, or will restart before it serves again, "
				"run nfsplus declare-dead %s",
				ESCAPED(export->config->name), server, server));
	}
}

void
write_status_add(const struct write_status_source *source, json_t *export, json_t *warnings,
		 int64_t now)
{
	struct unstable_stats stats = unstable_stats(source->unstable);
	struct fence_report reports[MAX_SHOWN];
	json_t *held = must(json_array());
	size_t fence_count, count = fences_report(source->export->fences, reports, MAX_SHOWN,
						  &fence_count, now);

	for (size_t i = 0; i < count; i++)
		json_array_append_new(held, describe_held(source, &reports[i], now));
	warn_once_per_server(source->export, reports, count, warnings, now);
	json_object_update_new(export,
			       must(json_pack("{s:I, s:I, s:I, s:I, s:o}", "uncommitted_bytes",
					      (json_int_t)stats.retained_bytes, "rewritten_bytes",
					      (json_int_t)stats.rewritten_bytes, "verifier_changes",
					      (json_int_t)stats.verifier_changes, "fences",
					      (json_int_t)fence_count, "held", held)));
}
