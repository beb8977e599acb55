#include "proxy/trace/trace_reads.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

#define RECORDS_PER_LINE 256
#define RECENT_FILES 4096

/* Records are dropped at this many unread bytes. Names may take only half, as READs matter more. */
#define MAX_BACKLOG (32 << 20)

struct trace_reads {
	struct control_conn *conn;
	json_t *records; /* not sent yet, or NULL */
	uint64_t lost;
	json_int_t recent[RECENT_FILES]; /* direct-mapped; these files' READs have been reported */
};

struct trace_reads *
trace_reads_new(struct control_conn *conn)
{
	struct trace_reads *reads = NEW(struct trace_reads);

	reads->conn = conn;
	return reads;
}

void
trace_reads_free(struct trace_reads *reads)
{
	json_decref(reads->records);
	free(reads);
}

void
trace_reads_flush(struct trace_reads *reads)
{
	if (reads->records != NULL)
		control_conn_send(reads->conn, must(json_pack("{s:{s:o}}", "progress", "reads",
							      reads->records)));
	reads->records = NULL;
}

static void
add_record(struct trace_reads *reads, json_t *record)
{
	if (reads->records == NULL)
		reads->records = must(json_array());
	json_array_append_new(reads->records, must(record));
	if (json_array_size(reads->records) == RECORDS_PER_LINE)
		trace_reads_flush(reads);
}

/* The export is part of the key, because two NASes may have equal handles. */
static json_int_t
file_key(const struct trace_event *event)
{
	return (json_int_t)((event->key ^ event->export->id) & INT64_MAX);
}

/* Returns `text`, or NULL if the name's directory is unknown. */
static const char *
format_name(struct path_lookup *lookup, const struct export *export, const struct trace_name *name,
	    char text[PATH_LOOKUP_TEXT_SIZE])
{
	struct path_location location;

	path_location_from_name(&location, export, name);
	return path_lookup_format(lookup, &location, text, PATH_LOOKUP_TEXT_SIZE) ? text : NULL;
}

static bool
removes_name(unsigned proc)
{
	return proc == NFS3_REMOVE || proc == NFS3_RENAME;
}

/* A name that is dropped here is not counted, as the client finds out if it lacks one. */
void
trace_reads_add_name(struct trace_reads *reads, const struct trace_event *event,
		     struct path_lookup *lookup)
{
	char path[PATH_LOOKUP_TEXT_SIZE], target[PATH_LOOKUP_TEXT_SIZE];
	size_t backlog = control_conn_backlog(reads->conn);

	if (event->status != NFS3_OK || event->name.dir == 0 ||
	    strcmp(event->name.text, ".") == 0 || strcmp(event->name.text, "..") == 0 ||
	    format_name(lookup, event->export, &event->name, path) == NULL)
		return;
	if (!removes_name(event->proc)) {
		if (event->key != 0 && !event->is_dir && backlog < MAX_BACKLOG / 2)
			add_record(reads, json_pack("[s, I, s]", "name", file_key(event), path));
	} else if (backlog >= MAX_BACKLOG ||
		   (event->target.dir != 0 &&
		    format_name(lookup, event->export, &event->target, target) == NULL)) {
		reads->lost++;
	} else {
		add_record(reads, json_pack("[s, s, s?]", "move", path,
					    event->target.dir != 0 ? target : NULL));
	}
}

void
trace_reads_add_read(struct trace_reads *reads, const struct trace_event *event,
		     const struct path_location *location, struct path_lookup *lookup)
{
	char dir_text[ESCAPE_SIZE(PATH_MAX)], name_text[ESCAPE_SIZE(TRACE_MAX_NAME)];
	json_int_t key = file_key(event), *recent = &reads->recent[key % RECENT_FILES];
	const char *dir, *name = NULL;

	if (event->status != NFS3_OK || *recent == key)
		return;
	if (control_conn_backlog(reads->conn) >= MAX_BACKLOG) {
		reads->lost++;
		return;
	}
	*recent = key;
	if ((dir = path_lookup_dir(lookup, location)) != NULL)
		dir = escape_string(dir_text, sizeof(dir_text), dir);
	if (location->name[0] != '\0')
		name = escape_string(name_text, sizeof(name_text), location->name);
	add_record(reads, json_pack("[s, I, s?, s?, I, I]", "read", key, dir, name,
				    (json_int_t)event->fileid, (json_int_t)event->uid));
}

void
trace_reads_add_dropped(struct trace_reads *reads, unsigned proc, uint64_t calls)
{
	if (proc == NFS3_READ || removes_name(proc))
		reads->lost += calls;
}

uint64_t
trace_reads_lost(const struct trace_reads *reads)
{
	return reads->lost;
}
