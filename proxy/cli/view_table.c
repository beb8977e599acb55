#include "proxy/cli/view_table.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "proxy/cli/field.h"
#include "proxy/lib/escape.h"

#define LINE_WIDTH 80
#define OWNERS_WIDTH 16
#define CELL_SIZE 64

/* The directory is the last column, so that a long name shifts no other column. */
#define NODE_ROW "%-4s  %-5s  "
#define RULE_ROW "%-*s  "
#define LEARNED_ROW "%-*s  %8s  %8s  %9s  "

/*
 * The daemon has escaped the names already, and escaping them again would double their backslashes.
 */
static void
print_text(const char *text, FILE *out)
{
	char escaped[ESCAPE_SIZE(PATH_MAX)];

	fputs(escape_is_printable(text) ? text : escape_string(escaped, sizeof(escaped), text),
	      out);
}

static const char *
format_integer(const json_t *value, char cell[CELL_SIZE])
{
	snprintf(cell, CELL_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	return cell;
}

static void
print_node(const json_t *node, FILE *out)
{
	const json_t *servers = json_object_get(node, "servers"), *server;
	char cell[CELL_SIZE];
	int indent = fprintf(out, NODE_ROW, format_integer(json_object_get(node, "node"), cell),
			     field_is_true(node, "up") ? "up" : "down");
	size_t i, column = (size_t)indent;

	json_array_foreach(servers, i, server) {
		size_t length = json_string_length(server);

		if (i > 0 && column + 1 + length > LINE_WIDTH) {
			fprintf(out, "\n%*s", indent, "");
			column = (size_t)indent;
		} else if (i > 0) {
			fputc(' ', out);
			column++;
		}
		print_text(length > 0 ? json_string_value(server) : "", out);
		column += length;
	}
	fputc('\n', out);
}

/* Lists the owners' node numbers. Those that do not fit are summarized as "+N". */
static const char *
format_owners(const json_t *owners, const char *none, char cell[CELL_SIZE])
{
	size_t count = json_array_size(owners), used = 0;

	for (size_t i = 0; i < count; i++) {
		size_t width = OWNERS_WIDTH - (i + 1 < count ? strlen(" +255") : 0);
		char number[CELL_SIZE];

		format_integer(json_array_get(owners, i), number);
		if (used + (i > 0) + strlen(number) > width) {
			snprintf(cell + used, CELL_SIZE - used, " +%zu", count - i);
			break;
		}
		used += (size_t)snprintf(cell + used, CELL_SIZE - used, "%s%.*s", i > 0 ? "," : "",
					 OWNERS_WIDTH, number);
	}
	return count > 0 ? cell : none;
}

static void
print_rule(const json_t *rule, FILE *out)
{
	char cell[CELL_SIZE];

	fprintf(out, RULE_ROW, OWNERS_WIDTH,
		format_owners(json_object_get(rule, "owners"), "none", cell));
	print_text(field_text(rule, "path"), out);
	fputc('\n', out);
}

static bool
is_owner(const json_t *dir, const json_t *node)
{
	const json_t *owners = json_object_get(dir, "owners"), *owner;
	size_t i;

	json_array_foreach(owners, i, owner)
		if (json_equal(owner, node))
			return true;
	return false;
}

/*
 * Formats the time of the fastest node. With of_others, it considers only the nodes that are not
 * owners, and gives "-" if there are no owners.
 */
static const char *
format_time(const json_t *dir, bool of_others, char cell[CELL_SIZE])
{
	const json_t *times = json_object_get(dir, "times"), *time;
	double fastest = 0;
	size_t i;

	json_array_foreach(times, i, time) {
		double ms = field_number(time, "ms");

		if (!(of_others && is_owner(dir, json_object_get(time, "node"))) &&
		    (fastest <= 0 || ms < fastest))
			fastest = ms;
	}
	if (fastest <= 0 || (of_others && json_array_size(json_object_get(dir, "owners")) == 0))
		return "-";
	snprintf(cell, CELL_SIZE, "%.*f ms", fastest < 0.995 ? 2 : fastest < 9.95 ? 1 : 0, fastest);
	return cell;
}

static void
print_learned(const json_t *dir, FILE *out)
{
	char owners[CELL_SIZE], fastest[CELL_SIZE], others[CELL_SIZE], calls[CELL_SIZE];
	const char *none = field_is_true(dir, "complete") ? "any" : "learning";
	const char *path = field_text(dir, "path");

	fprintf(out, LEARNED_ROW, OWNERS_WIDTH,
		format_owners(json_object_get(dir, "owners"), none, owners),
		format_time(dir, false, fastest), format_time(dir, true, others),
		format_integer(json_object_get(dir, "calls"), calls));
	print_text(*path != '\0' ? path : "(not named)", out);
	fputc('\n', out);
}

static void
print_export(const json_t *export, FILE *out)
{
	const json_t *nodes = json_object_get(export, "nodes");
	const json_t *rules = json_object_get(export, "rules");
	const json_t *learned = json_object_get(export, "learned"), *item;
	size_t i;

	print_text(field_text(export, "name"), out);
	fputs("  routing: ", out);
	print_text(field_text(export, "routing"), out);
	fprintf(out, "\n" NODE_ROW "SERVERS\n", "NODE", "STATE");
	json_array_foreach(nodes, i, item)
		print_node(item, out);
	if (json_array_size(rules) > 0)
		fprintf(out, "\n" RULE_ROW "DIRECTORY\n", OWNERS_WIDTH, "OWNERS BY RULE");
	json_array_foreach(rules, i, item)
		print_rule(item, out);
	if (json_array_size(learned) > 0)
		fprintf(out, "\n" LEARNED_ROW "DIRECTORY\n", OWNERS_WIDTH, "OWNERS INFERRED",
			"FASTEST", "OTHERS", "CALLS");
	json_array_foreach(learned, i, item)
		print_learned(item, out);
}

void
view_table_print(const json_t *view, FILE *out)
{
	const json_t *exports = json_object_get(view, "exports"), *export;
	size_t i;

	json_array_foreach(exports, i, export) {
		if (i > 0)
			fputc('\n', out);
		print_export(export, out);
	}
}
