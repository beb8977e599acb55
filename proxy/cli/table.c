#include "proxy/cli/table.h"

#include <stdbool.h>
#include <string.h>

#include "proxy/base/plural.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/units.h"
#include "proxy/cli/verdict.h"
#include "proxy/config/config.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

#define CELL_SIZE 260 /* the longest host name */
#define GAP "  "
#define COLUMNS (sizeof(columns) / sizeof(columns[0]))

struct column {
	const char *title;
	const char *key;
	/* For a number, which goes to the right unless it is the last. NULL for text. */
	void (*format)(double value, char cell[CELL_SIZE]);
	int least_width; /* so that columns stay put as figures change */
	bool live;       /* means nothing on a link that carries no calls */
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

static const struct column columns[] = {
	{ "SERVER", "server", NULL, 0, false },
	{ "LOCAL", "local", NULL, 0, false },
	{ "STATE", "state", NULL, 0, false },
	{ "RTT", "rtt_ms", format_rtt, 6, true },
	{ "READ", "read_bytes_per_s", units_rate, 8, true },
	{ "WRITE", "written_bytes_per_s", units_rate, 8, true },
	{ "CALLS/S", "calls_per_s", format_count, 0, false },
	{ "QUEUE", "in_flight", format_count, 0, false },
	{ "SINCE", "since_s", units_age, 3, false },
};

static void
print_text(FILE *out, const char *before, const char *text, const char *after)
{
	char safe[ESCAPE_SIZE(CONFIG_MAX_PATH)];

	fprintf(out, "%s%s%s", before, escape_string(safe, sizeof(safe), text), after);
}

static const char *
format_cell(const struct column *column, const json_t *link, char cell[CELL_SIZE])
{
	const json_t *value = json_object_get(link, column->key);
	const char *state = text_of(link, "state");
	bool dead = strcmp(state, "down") == 0 || strcmp(state, "rejected") == 0;

	if (column->format == NULL && json_string_length(value) > 0)
		return escape_string(cell, CELL_SIZE, json_string_value(value));
	if (column->format == NULL || !json_is_number(value) || (column->live && dead))
		return "-";
	column->format(json_number_value(value), cell);
	return cell;
}

/* Over all exports, so that their tables line up. */
static int
measure(const struct column *column, const json_t *exports)
{
	int width = (int)strlen(column->title);
	const json_t *export, *link;
	char cell[CELL_SIZE];
	size_t i, j;

	json_array_foreach(exports, i, export) {
		json_array_foreach(json_object_get(export, "links"), j, link) {
			int length = (int)strlen(format_cell(column, link, cell));

			if (length > width)
				width = length;
		}
	}
	return width > column->least_width ? width : column->least_width;
}

/* With no link, prints the titles. Leaves the line open, and returns its last cell's length. */
static int
print_cells(const json_t *link, const int widths[COLUMNS], FILE *out)
{
	char cell[CELL_SIZE];
	const char *text = "";

	for (size_t i = 0; i < COLUMNS; i++) {
		text = link != NULL ? format_cell(&columns[i], link, cell) : columns[i].title;
		if (i + 1 < COLUMNS)
			fprintf(out, "%*s" GAP, columns[i].format != NULL ? widths[i] : -widths[i],
				text);
		else
			fputs(text, out);
	}
	return (int)strlen(text);
}

static void
print_link(const json_t *link, const int widths[COLUMNS], FILE *out)
{
	const char *reason = text_of(link, "reason"), *host = text_of(link, "host");
	bool named = *host != '\0' && strcmp(host, text_of(link, "server")) != 0;
	int padding = columns[COLUMNS - 1].least_width - print_cells(link, widths, out);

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
		[VERDICT_OK] = "ok",
		[VERDICT_DEGRADED] = "degraded",
		[VERDICT_DOWN] = "down",
		[VERDICT_NO_ANSWER] = "unknown",
	};
	size_t links = json_array_size(json_object_get(export, "links"));

	print_text(out, "", text_of(export, "name"), GAP);
	fprintf(out, "%s: %zu of %zu link%s up", words[verdict_of_export(export)],
		verdict_count_links(export, "up"), links, plural(links));
	if (json_is_true(json_object_get(export, "read_only")))
		fputs("   read-only", out);
	if (json_is_true(json_object_get(export, "tls")))
		fputs("   TLS", out);
	if (strcmp(text_of(status, "locks"), "local") == 0)
		fputs("   locks: this host only", out);
	else if (strcmp(text_of(status, "locks"), "nas") == 0)
		fputs("   locks: on the NAS", out);
	fputc('\n', out);
}

static void
print_hits(const json_t *cache, FILE *out)
{
	double hits = number_of(cache, "hits"), calls = hits + number_of(cache, "misses");

	if (hits >= 0 && calls >= hits && calls > 0)
		fprintf(out, "%u%% hits, ", (unsigned)(100 * hits / calls));
}

static void
print_use(const json_t *cache, const char *used, const char *limit, FILE *out)
{
	char cell[CELL_SIZE];

	fputs(units_scaled(number_of(cache, used), 1024, cell), out);
	if (number_of(cache, limit) > 0)
		fprintf(out, " of %s", units_scaled(number_of(cache, limit), 1024, cell));
}

static void
print_metadata(const json_t *metadata, FILE *out)
{
	double files = number_of(metadata, "files");
	char cell[CELL_SIZE];

	fputs("metadata ", out);
	print_hits(metadata, out);
	fprintf(out, "%s file%s, ", units_scaled(files, 1000, cell), plural((uint64_t)files));
	print_use(metadata, "bytes", "limit", out);
}

/* A block may be in both tiers, so their sizes do not add up. */
static void
print_blocks(const json_t *blocks, FILE *out)
{
	fputs("blocks ", out);
	print_hits(blocks, out);
	if (json_array_size(json_object_get(blocks, "disks")) > 0) {
		print_use(blocks, "disk_bytes", "disk_limit", out);
		fputs(" on disk, ", out);
	}
	print_use(blocks, "memory_bytes", "memory_limit", out);
	fputs(" in memory", out);
}

static void
print_disk(const json_t *disk, FILE *out)
{
	print_text(out, "disk  ", text_of(disk, "path"), GAP);
	print_text(out, "", text_of(disk, "state"), "");
	if (*text_of(disk, "reason") != '\0')
		print_text(out, ": ", text_of(disk, "reason"), "");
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
		if (strcmp(text_of(disk, "state"), "up") != 0)
			print_disk(disk, out);
}

static void
print_cluster(const json_t *cluster, FILE *out)
{
	const json_t *nodes = json_object_get(cluster, "nodes"), *node;
	size_t i, up = 0;

	if (!json_is_object(cluster))
		return;
	json_array_foreach(nodes, i, node)
		up += strcmp(text_of(node, "state"), "up") == 0;
	print_text(out, "cluster  ", text_of(cluster, "state"), ": ");
	fprintf(out, "%zu of %zu node%s up   ", up, json_array_size(nodes),
		plural(json_array_size(nodes)));
	print_hits(cluster, out);
	print_use(cluster, "memory_bytes", "memory_limit", out);
	fputs(json_is_true(json_object_get(cluster, "tls")) ? "   TLS\n" : "\n", out);
}

/* A number of seconds, or "forever". */
static void
print_delay(FILE *out, const char *what, const json_t *seconds)
{
	double span = json_number_value(seconds) * (double)QUANTITY_SECOND;
	char text[QUANTITY_TEXT_SIZE];

	if (json_is_string(seconds) || span >= (double)INT64_MAX)
		fprintf(out, "%s only after a refresh", what);
	else if (span <= 0)
		fprintf(out, "%s at once", what);
	else
		fprintf(out, "%s within %s", what,
			quantity_format(QUANTITY_TIME, (uint64_t)(span + 0.5), text));
}

static bool
has_ttl(const json_t *subtree)
{
	return json_is_string(json_object_get(subtree, "ttl_s")) || number_of(subtree, "ttl_s") > 0;
}

/* Says nothing of an export that is as fresh throughout as a direct mount. */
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
		print_text(out, "ttl  ", text_of(subtree, "path"), GAP);
		if (has_ttl(subtree)) {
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
	json_int_t fences = integer_of(export, "fences");
	size_t i;

	if (fences > 0)
		fprintf(out, "fences  %lld abandoned call%s may still be carried out\n", fences,
			plural((uint64_t)fences));
	json_array_foreach(held_calls, i, held) {
		print_text(out, "held  ", text_of(held, "call"), " of ");
		print_text(out, "",
			   *text_of(held, "path") != '\0' ? text_of(held, "path") : "a file", "");
		fprintf(out, " for %.0f s", number_of(held, "held_s"));
		print_text(out, ": ", text_of(held, "reason"), "\n");
	}
}

void
table_print(const json_t *status, FILE *out)
{
	const json_t *exports = json_object_get(status, "exports"), *export, *link, *warning;
	int widths[COLUMNS];
	size_t i, j;

	for (i = 0; i < COLUMNS; i++)
		widths[i] = measure(&columns[i], exports);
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
	json_array_foreach(json_object_get(status, "warnings"), i, warning)
		if (json_is_string(warning))
			print_text(out,
				   i == 0 ? "\nwarning: " : "warning: ", json_string_value(warning),
				   "\n");
}
