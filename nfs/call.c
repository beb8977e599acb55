#include "nfs/call.h"

#include <string.h>

#include "nfs/record.h"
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
	if (call->strings != NULL)
		zdr_destroy(&(ZDR){ .mem = call->strings });
	buffer_release(call->record);
	call->strings = NULL;
	call->record = NULL;
}

static bool
put_word(ZDR *zdr, uint32_t word)
{
	return zdr_u_int(zdr, &word);
}

static bool
put_no_auth(ZDR *zdr)
{
	uint32_t size = 0;

	return put_word(zdr, AUTH_NONE) && put_word(zdr, size);
}

/* Encodes AUTH_SYS as in RFC 5531 appendix A, or AUTH_NONE. */
static bool
put_credential(ZDR *zdr, const struct credential *caller)
{
	char *machine = (char *)caller->machine;
	uint32_t size = WIRE_PADDED((uint32_t)strlen(machine)) + 4 * (5 + caller->group_count);
	bool fits;

	if (caller->anonymous)
		return put_no_auth(zdr);
	fits = put_word(zdr, AUTH_UNIX) && put_word(zdr, size) && put_word(zdr, 0) &&
	       zdr_string(zdr, &machine, CREDENTIAL_MAX_MACHINE) && put_word(zdr, caller->uid) &&
	       put_word(zdr, caller->gid) && put_word(zdr, caller->group_count);
	for (uint32_t i = 0; fits && i < caller->group_count; i++)
		fits = put_word(zdr, caller->groups[i]);
	return fits;
}

/* Encodes the header of RFC 5531 section 9. zdr_callmsg() would need a libnfs context. */
static bool
put_header(ZDR *zdr, const struct call *call, uint32_t xid)
{
	return put_word(zdr, xid) && put_word(zdr, CALL) && put_word(zdr, RPC_MSG_VERSION) &&
	       put_word(zdr, call->proc->program) && put_word(zdr, call->proc->version) &&
	       put_word(zdr, call->proc->number) && put_credential(zdr, &call->caller) &&
	       put_no_auth(zdr);
}

size_t
call_encode(const struct call *call, uint32_t xid, bool data_follows, struct iovec out)
{
	union proc_args args = call->args; /* a copy, as libnfs's codecs take no const */
	uint32_t data_size = 0;
	ZDR zdr;

	if (data_follows) {
		assert(call->proc->id == NFS3_WRITE);
		data_size = args.write.data.data_len;
		args.write.data.data_len = 0;
	}
	zdrmem_create(&zdr, (char *)out.iov_base + RECORD_MARK_SIZE,
		      (uint32_t)(out.iov_len - RECORD_MARK_SIZE), ZDR_ENCODE);
	if (!put_header(&zdr, call, xid) || !call->proc->args_codec(&zdr, &args))
		return 0;
	if (data_follows) {
		/* The last word is the data's length, which was encoded as 0. */
		zdr_setpos(&zdr, zdr_getpos(&zdr) - sizeof(uint32_t));
		put_word(&zdr, data_size);
	}
	record_mark(out.iov_base, zdr_getpos(&zdr) + WIRE_PADDED(data_size));
	return RECORD_MARK_SIZE + zdr_getpos(&zdr);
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

nfs_fh3 *
call_handle(struct call *call, unsigned index)
{
	return index == 0 ? &call->args.handle : call_second_handle(call);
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
call_payload_size(const struct call *call)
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
