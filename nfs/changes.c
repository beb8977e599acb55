#include "nfs/changes.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "nfs/handle.h"

/* Changing a file's data gives it a new mtime, and may clear its set-ID bits. */
#define TOUCHED_BY_DATA (ATTRIBUTE_MTIME | ATTRIBUTE_SETID)

struct byte_range
byte_range_of_write(const WRITE3args *write)
{
	return (struct byte_range){ write->offset,
				    write->offset + MIN(write->count, UINT64_MAX - write->offset) };
}

static void
add_time(struct changes *changes, time_how how, enum changed_attribute attribute)
{
	if (how == SET_TO_CLIENT_TIME)
		changes->sets |= attribute;
	else if (how == SET_TO_SERVER_TIME)
		changes->touches |= attribute;
}

static void
add_attributes(struct changes *changes, const sattr3 *attributes)
{
	if (attributes->size.set_it) {
		changes->data =
			(struct byte_range){ attributes->size.set_size3_u.size, UINT64_MAX };
		changes->touches |= TOUCHED_BY_DATA;
	}
	if (attributes->mode.set_it || attributes->uid.set_it || attributes->gid.set_it)
		changes->sets |= ATTRIBUTE_PERMISSIONS;
	if (attributes->mode.set_it && (attributes->mode.set_mode3_u.mode & (S_ISUID | S_ISGID)))
		changes->sets |= ATTRIBUTE_SETID;
	add_time(changes, attributes->mtime.set_it, ATTRIBUTE_MTIME);
	add_time(changes, attributes->atime.set_it, ATTRIBUTE_ATIME);
}

static void
add_object_changes(struct changes *changes, const struct call *call)
{
	if (call->proc->id == NFS3_WRITE) {
		changes->data = byte_range_of_write(&call->args.write);
		changes->touches = TOUCHED_BY_DATA;
	} else if (call->proc->id == NFS3_SETATTR) {
		add_attributes(changes, &call->args.setattr.new_attributes);
	} else {
		assert(call->proc->id == PROC_SETACL);
		changes->sets = ATTRIBUTE_PERMISSIONS;
	}
	changes->touches |= changes->sets;
}

static struct changes
changes_of_mutation(const struct call *call)
{
	struct changes changes = { .kind = call->proc->change };
	const union proc_args *args = &call->args;

	switch (changes.kind) {
	case CHANGE_NONE:
		break;
	case CHANGE_OBJECT:
		add_object_changes(&changes, call);
		break;
	case CHANGE_CREATE:
		changes.added_name = &args->name;
		changes.may_find_file =
			call->proc->id == NFS3_CREATE && args->create.how.mode == UNCHECKED;
		changes.may_truncate = call_may_truncate_by_name(call);
		break;
	case CHANGE_LINK:
		changes.added_name = &args->link.link;
		break;
	case CHANGE_REMOVE:
		changes.removed_name = &args->name;
		break;
	case CHANGE_RENAME:
		changes.removed_name = &args->rename.from;
		changes.added_name = &args->rename.to;
		break;
	}
	if (changes.added_name != NULL && !handle_equal(&changes.added_name->dir, &args->handle))
		changes.other_dir = &changes.added_name->dir;
	return changes;
}

/* Every cache hit comes through here, and a constant is much quicker to return. */
struct changes
changes_of(const struct call *call)
{
	if (call->proc->change == CHANGE_NONE)
		return (struct changes){ .kind = CHANGE_NONE };
	return changes_of_mutation(call);
}
