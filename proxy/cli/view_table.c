#include "proxy/cli/view_table.h"

#include <stdio.h>
#include <string.h>

#include "proxy/cli/field.h"

#define LINE_WIDTH 80
#define OWNERS_WIDTH 16
#define CELL_SIZE 64

/* In the tables of --view the directory comes last, so that a long name shifts no column. */
#define RULE_ROW "%-*s  "
#define LEARNED_ROW "%-*s  %8s  %8s  "

static void
print_node(const json_t *node)
{
	const json_t *servers = json_object_get(node, "servers"), *server;
	int indent = printf("%-4lld  %-5s  ", field_integer(node, "node"),
			    field_is_true(node, "up") ? "up" : "down");
	size_t i, column = (size_t)indent;

	json_array_foreach(servers, i, server) {
		size_t length = json_string_length(server);

		if (i > 0 && column + 1 + length > LINE_WIDTH) {
			printf("\n%*s", indent, "");
			column = (size_t)indent;
		} else if (i > 0) {
			putchar(' ');
			column++;
		}
		field_print_escaped(length > 0 ? json_string_value(server) : "", stdout);
		column += length;
	}
	putchar('\n');
}

/* Lists the owners' node numbers. Those that do not fit are summarized as "+N". */
static const char *
format_owners(const json_t *owners, const char *none, char cell[CELL_SIZE])
{
	size_t count = json_array_size(owners), used = 0;

	for (size_t i = 0; i < count; i++) {
		size_t width = OWNERS_WIDTH - (i + 1 < count ? strlen(" +255") : 0);
		char number[CELL_SIZE];

		snprintf(number, sizeof(number), "%lld",
			 json_integer_value(json_array_get(owners, i)));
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
print_rule(const json_t *rule)
{
	char cell[CELL_SIZE];

	printf(RULE_ROW, OWNERS_WIDTH,
	       format_owners(json_object_get(rule, "owners"), "none", cell));
	field_print_escaped(field_text(rule, "path"), stdout);
	putchar('\n');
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
print_learned(const json_t *dir)
{
	char owners[CELL_SIZE], fastest[CELL_SIZE], others[CELL_SIZE];
	const char *none = field_is_true(dir, "complete") ? "any" : "learning";
	const char *path = field_text(dir, "path");

	printf(LEARNED_ROW "%9lld  ", OWNERS_WIDTH,
	       format_owners(json_object_get(dir, "owners"), none, owners),
	       format_time(dir, false, fastest), format_time(dir, true, others),
	       field_integer(dir, "calls"));
	field_print_escaped(*path != '\0' ? path : "(not named)", stdout);
	putchar('\n');
}

static void
print_export_view(const json_t *export)
{
	const json_t *nodes = json_object_get(export, "nodes");
	const json_t *rules = json_object_get(export, "rules");
	const json_t *learned = json_object_get(export, "learned"), *item;
	size_t i;

	field_print_escaped(field_text(export, "name"), stdout);
	fputs("  routing: ", stdout);
	field_print_escaped(field_text(export, "routing"), stdout);
	puts("\nNODE  STATE  SERVERS");
	json_array_foreach(nodes, i, item)
		print_node(item);
	if (json_array_size(rules) > 0)
		printf("\n" RULE_ROW "DIRECTORY\n", OWNERS_WIDTH, "OWNERS BY RULE");
	json_array_foreach(rules, i, item)
		print_rule(item);
	if (json_array_size(learned) > 0)
		printf("\n" LEARNED_ROW "%9s  DIRECTORY\n", OWNERS_WIDTH, "OWNERS INFERRED",
		       "FASTEST", "OTHERS", "CALLS");
	json_array_foreach(learned, i, item)
		print_learned(item);
}

void
view_table_print(const json_t *view)
{
	const json_t *export;
	size_t i;

	json_array_foreach(json_object_get(view, "exports"), i, export) {
		if (i > 0)
			putchar('\n');
		print_export_view(export);
	}
}
