#include "proxy/cli/status_table.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/cli/field.h"
#include "proxy/cli/status_reply.h"
#include "proxy/cli/units.h"
#include "proxy/config/config.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/quantity.h"

#define CELL_SIZE 260 /* enough for the longest host name */
#define GAP "  "
#define COLUMN_COUNT (sizeof(columns) / sizeof(columns[0]))

struct status_column {
	const char *title;
	const char *key;
	/* It is NULL for text. Numbers are right-aligned, except in the last column. */
	void (*format)(double value, char cell[CELL_SIZE]);
	int min_width;        /* keeps the columns in place as the numbers change */
	bool live_links_only; /* shown as "-" for a link that is down or rejected */
};

static void
format_rtt(double ms, char cell[CELL_SIZE])
{
	snprintf(cell, CELL_SIZE, "%.*f ms", ms < 0.095 ? 2 : ms < 9.95 ? 1 : 0, ms);
}

static void
format_count(double count, char cell[CELL_SIZE])
{
	snprintf(cell, CELL_SIZE, "%.0f", count);
}

static const struct status_column columns[] = {
	{ "SERVER", "server", NULL, 0, false },
	{ "LOCAL", "local", NULL, 0, false },
	{ "STATE", "state", NULL, 0, false },
	{ "RTT", "rtt_ms", format_rtt, 6, true },
	{ "READ", "read_bytes_per_s", units_format_rate, 8, true },
	{ "WRITE", "written_bytes_per_s", units_format_rate, 8, true },
	{ "CALLS/S", "calls_per_s", format_count, 0, false },
	{ "QUEUE", "in_flight", format_count, 0, false },
	{ "SINCE", "since_s", units_format_age, 3, false },
};

static void
print_text(FILE *out, const char *before, const char *text, const char *after)
{
	char escaped[ESCAPE_SIZE(CONFIG_MAX_PATH)];

	fprintf(out, "%s%s%s", before, escape_string(escaped, sizeof(escaped), text), after);
}

static const char *
format_cell(const struct status_column *column, const json_t *link, char cell[CELL_SIZE])
{
	const json_t *value = json_object_get(link, column->key);
	bool dead = field_state_is(link, "down") || field_state_is(link, "rejected");

	if (column->format == NULL && json_string_length(value) > 0)
		return escape_string(cell, CELL_SIZE, json_string_value(value));
	if (column->format == NULL || !json_is_number(value) || (column->live_links_only && dead))
		return "-";
	column->format(json_number_value(value), cell);
	return cell;
}

/* Measures the column over all exports, so that their tables line up. */
static int
column_width(const struct status_column *column, const json_t *exports)
{
	int width = MAX((int)strlen(column->title), column->min_width);
	const json_t *export, *link;
	char cell[CELL_SIZE];
	size_t i, j;

	json_array_foreach(exports, i, export)
		json_array_foreach(json_object_get(export, "links"), j, link)
			width = MAX(width, (int)strlen(format_cell(column, link, cell)));
	return width;
}

/* Prints the cells of a link, or the titles for NULL. Returns the length of the last cell. */
static int
print_cells(const json_t *link, const int widths[COLUMN_COUNT], FILE *out)
{
	char cell[CELL_SIZE];
	const char *text = "";

	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		text = link != NULL ? format_cell(&columns[i], link, cell) : columns[i].title;
		if (i + 1 < COLUMN_COUNT)
			fprintf(out, "%*s" GAP, columns[i].format != NULL ? widths[i] : -widths[i],
				text);
		else
			fputs(text, out);
	}
	return (int)strlen(text);
}

static void
print_link(const json_t *link, const int widths[COLUMN_COUNT], FILE *out)
{
	const char *reason = field_text(link, "reason"), *host = field_text(link, "host");
	bool named = *host != '\0' && strcmp(host, field_text(link, "server")) != 0;
	int padding = columns[COLUMN_COUNT - 1].min_width - print_cells(link, widths, out);

	if ((named || *reason != '\0') && padding > 0)
		fprintf(out, "%*s", padding, "");
	if (named)
		print_text(out, GAP "(", host, ")");
	if (*reason != '\0')
		print_text(out, GAP, reason, "");
	fputc('\n', out);
}

static void
print_heading(const json_t *status, const json_t *export, FILE *out)
{
	static const char *const words[] = {
		[STATUS_CODE_OK] = "ok",
		[STATUS_CODE_DEGRADED] = "degraded",
		[STATUS_CODE_DOWN] = "down",
		[STATUS_CODE_NO_ANSWER] = "unknown",
	};
	size_t links = json_array_size(json_object_get(export, "links"));

	print_text(out, "", field_text(export, "name"), GAP);
	fprintf(out, "%s: %zu of %zu link%s up", words[status_reply_export_code(export)],
		status_reply_count_links(export, "up"), links, plural(links));
	if (field_is_true(export, "prefix")) {
		json_int_t in_use = field_integer(export, "exports_in_use");

		fprintf(out, "   prefix: %lld export%s in use", in_use, plural((uint64_t)in_use));
	}
	if (field_is_true(export, "read_only"))
		fputs("   read-only", out);
	if (field_is_true(export, "tls"))
		fputs("   TLS", out);
	if (strcmp(field_text(status, "locks"), "local") == 0)
		fputs("   locks: this host only", out);
	else if (strcmp(field_text(status, "locks"), "nas") == 0)
		fputs("   locks: on the NAS", out);
	fputc('\n', out);
}

static void
print_hits(const json_t *cache, FILE *out)
{
	double hits = field_number(cache, "hits"), calls = hits + field_number(cache, "misses");

	if (hits >= 0 && calls >= hits && calls > 0)
		fprintf(out, "%u%% hits, ", (unsigned)(100 * hits / calls));
}

static void
print_usage_and_limit(const json_t *cache, const char *used, const char *limit, FILE *out)
{
	char cell[CELL_SIZE];

	fputs(units_format_scaled(field_number(cache, used), 1024, cell), out);
	if (field_number(cache, limit) > 0)
		fprintf(out, " of %s", units_format_scaled(field_number(cache, limit), 1024, cell));
}

static void
print_metadata(const json_t *metadata, FILE *out)
{
	double files = field_number(metadata, "files");
	char cell[CELL_SIZE];

	fputs("metadata ", out);
	print_hits(metadata, out);
	fprintf(out, "%s file%s, ", units_format_scaled(files, 1000, cell),
		plural((uint64_t)files));
	print_usage_and_limit(metadata, "bytes", "limit", out);
}

/* Disk and memory are shown separately. A block may be in both, so their sum would mislead. */
static void
print_blocks(const json_t *blocks, FILE *out)
{
	fputs("blocks ", out);
	print_hits(blocks, out);
	if (json_array_size(json_object_get(blocks, "disks")) > 0) {
		print_usage_and_limit(blocks, "disk_bytes", "disk_limit", out);
		fputs(" on disk, ", out);
	}
	print_usage_and_limit(blocks, "memory_bytes", "memory_limit", out);
	fputs(" in memory", out);
}

static void
print_disk(const json_t *disk, FILE *out)
{
	print_text(out, "disk  ", field_text(disk, "path"), GAP);
	print_text(out, "", field_text(disk, "state"), "");
	if (*field_text(disk, "reason") != '\0')
		print_text(out, ": ", field_text(disk, "reason"), "");
	fputc('\n', out);
}

static void
print_cache(const json_t *cache, FILE *out)
{
	const json_t *metadata = json_object_get(cache, "metadata");
	const json_t *blocks = json_object_get(cache, "blocks"), *disk;
	size_t i;

	if (!json_is_object(metadata))
		return;
	fputs("cache  ", out);
	print_metadata(metadata, out);
	if (json_is_object(blocks)) {
		fputs("   ", out);
		print_blocks(blocks, out);
	}
	fputc('\n', out);
	json_array_foreach(json_object_get(blocks, "disks"), i, disk)
		if (!field_state_is(disk, "up"))
			print_disk(disk, out);
}

static void
print_cluster(const json_t *cluster, FILE *out)
{
	const json_t *nodes = json_object_get(cluster, "nodes"), *node;
	const json_t *redis = json_object_get(cluster, "redis");
	size_t i, up = 0, count = json_array_size(nodes);

	if (!json_is_object(cluster))
		return;
	json_array_foreach(nodes, i, node)
		up += field_state_is(node, "up");
	/* Of a large tier, the status lists only the nodes that have failed. */
	if (json_object_get(cluster, "node_count") != NULL) {
		count = field_count(cluster, "node_count");
		up = field_count(cluster, "nodes_up");
	}
	print_text(out, "cluster  ", field_text(cluster, "state"), ": ");
	fprintf(out, "%zu of %zu node%s up   ", up, count, plural(count));
	print_hits(cluster, out);
	print_usage_and_limit(cluster, "memory_bytes", "memory_limit", out);
	if (redis != NULL)
		print_text(out, "   Redis ", field_text(redis, "state"), "");
	fputs(field_is_true(cluster, "tls") ? "   TLS\n" : "\n", out);
}

/* `seconds` is a number or the string "forever". */
static void
print_delay(FILE *out, const char *what, const json_t *seconds)
{
	double delay = json_number_value(seconds) * (double)QUANTITY_SECOND;
	char text[QUANTITY_TEXT_SIZE];

	if (json_is_string(seconds) || delay >= (double)INT64_MAX)
		fprintf(out, "%s only after a refresh", what);
	else if (delay <= 0)
		fprintf(out, "%s at once", what);
	else
		fprintf(out, "%s within %s", what,
			quantity_format(QUANTITY_TIME, (uint64_t)(delay + 0.5), text));
}

static bool
has_ttl(const json_t *subtree)
{
	return json_is_string(json_object_get(subtree, "ttl_s")) ||
	       field_number(subtree, "ttl_s") > 0;
}

/* Prints nothing for an export that has no ttl anywhere. */
static void
print_staleness(const json_t *subtrees, FILE *out)
{
	const json_t *subtree;
	bool any = false;
	size_t i;

	json_array_foreach(subtrees, i, subtree)
		any = any || has_ttl(subtree);
	if (!any)
		return;
	json_array_foreach(subtrees, i, subtree) {
		print_text(out, "ttl  ", field_text(subtree, "path"), GAP);
		if (field_state_is(subtree, "matches_nothing")) {
			fputs("matches nothing", out);
		} else if (has_ttl(subtree)) {
			print_delay(out, "other hosts' edits show",
				    json_object_get(subtree, "ttl_s"));
			print_delay(out, ", new and removed files",
				    json_object_get(subtree, "dir_ttl_s"));
		} else {
			fputs("as fresh as a direct mount", out);
		}
		fputc('\n', out);
	}
}

static void
print_fences(const json_t *export, FILE *out)
{
	const json_t *held_calls = json_object_get(export, "held"), *held;
	json_int_t fences = field_integer(export, "fences");
	size_t i;

	if (fences > 0)
		fprintf(out, "fences  %lld abandoned call%s may still be carried out\n", fences,
			plural((uint64_t)fences));
	json_array_foreach(held_calls, i, held) {
		print_text(out, "held  ", field_text(held, "call"), " of ");
		field_print_escaped(*field_text(held, "path") != '\0' ? field_text(held, "path")
								      : "a file",
				    out);
		fprintf(out, " for %.0f s", field_number(held, "held_s"));
		print_text(out, ": ", field_text(held, "reason"), "\n");
	}
}

void
status_table_print(const json_t *status, FILE *out)
{
	const json_t *exports = json_object_get(status, "exports"), *export, *link, *warning;
	int widths[COLUMN_COUNT];
	size_t i, j;

	for (i = 0; i < COLUMN_COUNT; i++)
		widths[i] = column_width(&columns[i], exports);
	json_array_foreach(exports, i, export) {
		if (i > 0)
			fputc('\n', out);
		print_heading(status, export, out);
		print_cells(NULL, widths, out);
		fputc('\n', out);
		json_array_foreach(json_object_get(export, "links"), j, link)
			print_link(link, widths, out);
		print_fences(export, out);
		print_staleness(json_object_get(export, "staleness"), out);
	}
	print_cache(json_object_get(status, "cache"), out);
	print_cluster(json_object_get(status, "cluster"), out);
	json_array_foreach(json_object_get(status, "warnings"), i, warning) {
		if (!json_is_string(warning))
			continue;
		fputs(i == 0 ? "\nwarning: " : "warning: ", out);
		field_print_escaped(json_string_value(warning), out);
		fputc('\n', out);
	}
}
