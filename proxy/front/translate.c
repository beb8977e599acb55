#include "proxy/front/translate.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

/* Each listing in flight is charged twice its size, and a larger one saves little time. */
#define MAX_LISTING 131072U

static bool
is_root_handle(const struct export *export, const nfs_fh3 *handle)
{
	return export->identified && !export_is_prefix(export) &&
	       (handle_matches(&export->root.handle, handle) ||
		former_roots_contain(&export->former, handle));
}

static nfsstat3
confine_name(const struct export *export, const struct proc *proc, diropargs3 *where)
{
	static char self[] = ".";

	/* Some servers would treat a name with a slash as a path, and follow it. */
	if (strchr(where->name, '/') != NULL)
		return NFS3ERR_ACCES;
	if (strcmp(where->name, "..") != 0)
		return NFS3_OK;
	if (proc_creates(proc))
		return NFS3ERR_EXIST; /* the NAS might return the parent's handle */
	if (!export->identified)
		return NFS3ERR_JUKEBOX;
	if (is_root_handle(export, &where->dir))
		where->name = self;
	return NFS3_OK;
}

nfsstat3
translate_call(const struct export *export, struct call *call, struct handle *scratch)
{
	nfs_fh3 *second = call_second_handle(call);
	uint32_t *limit = call_reply_limit(call);
	diropargs3 *where;

	if (second != NULL && !handle_unwrap(export_tag(export), second, scratch))
		return NFS3ERR_XDEV;
	if (export->config->read_only && proc_mutates(call->proc))
		return NFS3ERR_ROFS;
	if (limit != NULL)
		*limit = MIN(*limit, proc_is_readdir(call->proc) ? MAX_LISTING : WIRE_MAX_DATA);
	for (unsigned i = 0; (where = call_name(call, i)) != NULL; i++) {
		nfsstat3 status = confine_name(export, call->proc, where);

		if (status != NFS3_OK)
			return status;
	}
	return NFS3_OK;
}

/*
 * Asks the registry of exports to save a way to wrap `nas`. It takes one request at a time, and any
 * other is made again when its call is retried.
 */
static void
request_handle_form(struct export *export, const nfs_fh3 *nas)
{
	struct handle *wanted = NEW(struct handle), *none = NULL;

	handle_set(wanted, nas);
	if (!atomic_compare_exchange_strong(&export->handle_wanted, &none, wanted))
		free(wanted);
}

nfsstat3
translate_handle(struct export *export, const nfs_fh3 *nas, struct handle *ours)
{
	bool refused = export->bare_refused; /* set after the last template, so read before it */

	if (handle_wrap(export_tag(export), nas, ours))
		return NFS3_OK;
	if (refused)
		return NFS3ERR_SERVERFAULT;
	request_handle_form(export, nas);
	return NFS3ERR_JUKEBOX;
}

static void
translate_fsid(const struct export *export, fattr3 *attributes)
{
	if (attributes != NULL)
		attributes->fsid = export_client_fsid(export, attributes->fsid);
}

struct translate_context {
	struct export *export;
	struct handle scratch;
};

static void
translate_entry(void *context, struct listing_entry *entry)
{
	struct export *export = ((struct translate_context *)context)->export;
	struct handle *scratch = &((struct translate_context *)context)->scratch;
	nfs_fh3 *handle = &entry->handle.post_op_fh3_u.handle;

	translate_fsid(export, reply_optional_attributes(&entry->attributes));
	/*
	 * The handle and the attributes are optional. A client that needs those of ".." sends a
	 * LOOKUP, which is confined to the export.
	 */
	if (listing_entry_is(entry, "..")) {
		entry->handle.handle_follows = entry->attributes.attributes_follow = FALSE;
	} else if (entry->handle.handle_follows) {
		if (translate_handle(export, handle, scratch) == NFS3_OK)
			*handle = handle_view(scratch);
		else
			entry->handle.handle_follows = FALSE;
	}
}

/* Our handles are longer than the NAS's, so the last entries may be left for the next call. */
static void
translate_listing(struct export *export, const struct call *call, struct reply *reply)
{
	struct listing *listing = &reply->results.listing;
	struct translate_context entry_context = { .export = export };
	bool plus = call->proc->id == NFS3_READDIRPLUS;
	uint32_t count = call_payload_size(call);

	if (plus || listing->size > listing_capacity(listing, count))
		reply_set_record(reply, must(listing_rewrite(listing, plus, plus, count,
							     translate_entry, &entry_context)));
}

/* Makes ".." of the root the root itself, in case confine_name() did not know its handle. */
static void
confine_lookup(const struct export *export, const struct call *call, struct reply_parts parts)
{
	const diropargs3 *what = &call->args.name;

	/* A NAS may have several handles for one directory, so the attributes are compared too. */
	if (strcmp(what->name, "..") == 0 && export->identified && !export_is_prefix(export) &&
	    (is_root_handle(export, &what->dir) ||
	     identity_has_attributes(&export->root, reply_optional_attributes(parts.after[0])))) {
		*parts.child = what->dir;
		*parts.child_attributes = *parts.after[0];
	}
}

static void
translate_child(struct export *export, const struct call *call, struct reply *reply, nfs_fh3 *child,
		struct handle *scratch)
{
	nfsstat3 status = translate_handle(export, child, scratch);

	if (status == NFS3_OK)
		*child = handle_view(scratch);
	else if (call->proc->id == NFS3_LOOKUP)
		reply_set_status(reply, status);
	else /* the object exists now, and the client will look it up */
		reply->results.create.CREATE3res_u.resok.obj.handle_follows = FALSE;
}

static void
clamp_fsinfo(FSINFO3resok *info)
{
	info->dtpref = MIN(info->dtpref, MAX_LISTING);
}

void
translate_reply(struct export *export, const struct call *call, struct reply *reply,
		struct handle *scratch)
{
	struct reply_parts parts = reply_parts(reply, call->proc);
	union proc_results *results = &reply->results;
	unsigned proc = call->proc->id;

	if (proc == NFS3_LOOKUP && parts.child != NULL)
		confine_lookup(export, call, parts);
	translate_fsid(export, reply_attributes(reply, call->proc));
	translate_fsid(export, reply_optional_attributes(parts.after[1]));
	translate_fsid(export, reply_optional_attributes(parts.child_attributes));
	if (reply_status(reply) != NFS3_OK)
		return;
	if (parts.child != NULL)
		translate_child(export, call, reply, parts.child, scratch);
	else if (proc_is_readdir(call->proc))
		translate_listing(export, call, reply);
	else if (proc == NFS3_FSINFO)
		clamp_fsinfo(&results->fsinfo.FSINFO3res_u.resok);
	else if (proc == NFS3_ACCESS && export->config->read_only)
		results->access.ACCESS3res_u.resok.access &=
			~(uint32_t)(ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE);
}
