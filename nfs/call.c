#include "nfs/call.h"

#include <string.h>

#include "nfs/shape.h"

bool
call_decode(struct call *call, const struct proc *proc, struct buffer *record, size_t start)
{
	size_t size = record->size - start;
	bool decoded;
	ZDR zdr;

	call->proc = proc;
	call->record = buffer_hold(record);
	call->strings = NULL;
	memset(&call->args, 0, sizeof(call->args));
	if (!shape_check(proc->args_shape, record->data + start, &size))
		return false;
	zdrmem_create(&zdr, record->data + start, (uint32_t)size, ZDR_DECODE);
	decoded = proc->args_codec(&zdr, &call->args);
	call->strings = zdr.mem;
	return decoded &&
	       (proc->id != NFS3_WRITE || call->args.write.count == call->args.write.data.data_len);
}

void
call_clear(struct call *call)
{
	ZDR zdr = { .mem = call->strings };

	zdr_destroy(&zdr);
	buffer_release(call->record);
	call->strings = NULL;
	call->record = NULL;
}

diropargs3 *
call_name(struct call *call, unsigned index)
{
	switch (call->proc->id) {
	case NFS3_LOOKUP:
	case NFS3_CREATE:
	case NFS3_MKDIR:
	case NFS3_SYMLINK:
	case NFS3_MKNOD:
	case NFS3_REMOVE:
	case NFS3_RMDIR:
		return index == 0 ? &call->args.name : NULL;
	case NFS3_LINK:
		return index == 0 ? &call->args.link.link : NULL;
	case NFS3_RENAME:
		if (index == 0)
			return &call->args.rename.from;
		return index == 1 ? &call->args.rename.to : NULL;
	default:
		return NULL;
	}
}

nfs_fh3 *
call_second_handle(struct call *call)
{
	if (call->proc->id == NFS3_RENAME)
		return &call->args.rename.to.dir;
	return call->proc->id == NFS3_LINK ? &call->args.link.link.dir : NULL;
}

uint32_t *
call_reply_limit(struct call *call)
{
	switch (call->proc->id) {
	case NFS3_READ:
		return &call->args.read.count;
	case NFS3_READDIR:
		return &call->args.readdir.count;
	case NFS3_READDIRPLUS:
		return &call->args.readdirplus.maxcount;
	default:
		return NULL;
	}
}

uint32_t
call_payload(const struct call *call)
{
	const uint32_t *limit = call_reply_limit((struct call *)call);

	if (limit != NULL)
		return *limit;
	return call->proc->id == NFS3_WRITE ? call->args.write.count : 0;
}

bool
call_may_truncate_by_name(const struct call *call)
{
	const createhow3 *how = &call->args.create.how;

	return call->proc->id == NFS3_CREATE && how->mode == UNCHECKED &&
	       how->createhow3_u.obj_attributes.size.set_it;
}
