#include "proxy/core/trace_event.h"

#include <string.h>
#include <sys/param.h>

#define SMALL_FILE (1 << 20)

static void
set_name(struct trace_name *name, uint64_t dir, const char *text, size_t size)
{
	size = MIN(size, TRACE_MAX_NAME);
	name->dir = dir;
	memcpy(name->text, text, size);
	name->text[size] = '\0';
}

static void
set_name_from_args(struct trace_name *name, const diropargs3 *where)
{
	if (where != NULL)
		set_name(name, handle_hash(&where->dir), where->name, strlen(where->name));
	else
		name->dir = 0;
}

static void
describe_object(struct trace_event *event, struct request *request)
{
	const struct proc *proc = request->call.proc;
	const fattr3 *attributes;

	if (event->name.dir == 0 || proc->id == NFS3_LINK) {
		event->key = handle_hash(&request->call.args.handle);
		attributes = reply_attributes(&request->reply, proc);
	} else {
		struct reply_parts parts = reply_parts(&request->reply, proc);

		event->key = parts.child != NULL ? handle_hash(parts.child) : 0;
		attributes = reply_optional_attributes(parts.child_attributes);
	}
	if (attributes != NULL) {
		event->fileid = attributes->fileid;
		event->is_dir = attributes->type == NF3DIR;
		event->is_small = !event->is_dir && attributes->size < SMALL_FILE;
	} else {
		event->is_dir = proc_is_readdir(proc);
		event->is_small = proc->id == NFS3_REMOVE ||
				  (proc->id == NFS3_LOOKUP && event->status == NFS3ERR_NOENT);
	}
}

void
trace_event_init(struct trace_event *event, const struct export *export, struct request *request,
		 int64_t began_at, int64_t now)
{
	struct call *call = &request->call;

	memset(event, 0, offsetof(struct trace_event, handle));
	event->export = export;
	event->ended_at = now;
	event->duration = now - began_at;
	event->uid = request_uid(request);
	event->status = reply_reported_status(&request->reply, call->proc);
	event->trace = request->trace;
	event->proc = (uint8_t)call->proc->id;
	handle_set(&event->handle, &call->args.handle);
	set_name_from_args(&event->name, call_name(call, 0));
	set_name_from_args(&event->target, call_name(call, 1));
	describe_object(event, request);
	event->bytes = request_bytes_moved(request);
	if (event->proc == NFS3_READ)
		event->offset = call->args.read.offset;
	else if (event->proc == NFS3_WRITE)
		event->offset = call->args.write.offset;

	/* A call that passed no cache stage has no reason for its miss yet. */
	if (event->trace.source == SOURCE_NAS && event->trace.miss == MISS_NONE &&
	    !proc_mutates(call->proc) && event->proc != NFS3_COMMIT && event->proc != NFS3_FSSTAT)
		event->trace.miss = MISS_CACHE_OFF;
}

void
trace_event_init_entry(struct trace_event *event, const struct export *export, uint64_t dir,
		       const struct listing_entry *entry, int64_t now)
{
	memset(event, 0, offsetof(struct trace_event, handle));
	event->export = export;
	event->ended_at = now;
	event->is_entry = true;
	event->key = handle_hash(&entry->handle.post_op_fh3_u.handle);
	set_name(&event->name, dir, entry->name, entry->name_size);
	event->target.dir = 0;
}

struct trace_totals
trace_event_totals(const struct trace_event *event)
{
	enum reply_source source = event->trace.source;
	bool hit = source == SOURCE_METADATA || source == SOURCE_MEMORY || source == SOURCE_DISK ||
		   source == SOURCE_CLUSTER;

	return (struct trace_totals){ 1, hit, event->bytes, event->duration, event->duration };
}

void
trace_totals_add(struct trace_totals *totals, struct trace_totals more)
{
	totals->calls += more.calls;
	totals->hits += more.hits;
	totals->bytes += more.bytes;
	totals->duration += more.duration;
	totals->max_duration = MAX(totals->max_duration, more.max_duration);
}
