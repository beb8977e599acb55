#include "nfs/reply.h"

#include <string.h>

#include "nfs/byteorder.h"
#include "nfs/shape.h"

static bool
status_is_ok(const char *data, size_t size)
{
	return size >= 4 && get_be32(data) == NFS3_OK;
}

/*
 * Checks what a shape cannot. For example, a READ count above the call's would give the client
 * bytes that are not the file's.
 */
static bool
results_are_valid(struct reply *reply, const struct call *call)
{
	const nfs_fh3 *child = reply_parts(reply, call->proc).child;
	const READ3resok *read = &reply->results.read.READ3res_u.resok;

	if (reply->results.status != NFS3_OK)
		return true;
	if (call->proc->id == NFS3_READ)
		return read->count == read->data.data_len && read->count <= call->args.read.count;
	if (call->proc->id == NFS3_WRITE)
		return reply->results.write.WRITE3res_u.resok.count <= call->args.write.count;
	return child == NULL || child->data.data_len > 0;
}

static bool
decode_results(struct reply *reply, const struct call *call, char *data, size_t size)
{
	const struct proc *proc = call->proc;
	bool decoded;
	ZDR zdr;

	if (!shape_check(status_is_ok(data, size) ? proc->ok_shape : proc->failed_shape, data,
			 &size))
		return false;
	zdrmem_create(&zdr, data, (uint32_t)size, ZDR_DECODE);
	decoded = proc->results_codec(&zdr, &reply->results);
	reply->strings = zdr.mem;
	return decoded && results_are_valid(reply, call);
}

bool
reply_decode(struct reply *reply, const struct call *call, struct buffer *record)
{
	size_t start;

	memset(reply, 0, sizeof(*reply));
	reply->record = buffer_hold(record);
	start = rpc_reply_parse(record, &reply->rpc);
	if (start > 0 && (reply->rpc.result != RPC_RESULT_SUCCESS ||
			  decode_results(reply, call, record->data + start, record->size - start)))
		return true;
	reply_clear(reply);
	return false;
}

void
reply_clear(struct reply *reply)
{
	if (reply->strings != NULL)
		zdr_destroy(&(ZDR){ .mem = reply->strings });
	buffer_release(reply->record);
	memset(reply, 0, sizeof(*reply));
}

void
reply_move(struct reply *to, struct reply *from)
{
	reply_clear(to);
	*to = *from;
	memset(from, 0, sizeof(*from));
}

void
reply_set_status(struct reply *reply, nfsstat3 status)
{
	reply_clear(reply);
	reply->results.status = status;
}

void
reply_set_read(struct reply *reply, const fattr3 *attributes, struct buffer *buffer, char *data,
	       uint32_t count, bool eof)
{
	READ3resok *ok = &reply->results.read.READ3res_u.resok;

	reply_set_status(reply, NFS3_OK);
	reply->record = buffer;
	if (attributes != NULL)
		ok->file_attributes = (post_op_attr){ TRUE, { *attributes } };
	ok->count = ok->data.data_len = count;
	ok->data.data_val = data;
	ok->eof = eof;
}

void
reply_set_record(struct reply *reply, struct buffer *record)
{
	buffer_release(reply->record);
	reply->record = record;
}

nfsstat3
reply_status(const struct reply *reply)
{
	return reply->rpc.result == RPC_RESULT_SUCCESS ? reply->results.status
						       : NFS3ERR_SERVERFAULT;
}

bool
reply_lacks_acls(const struct reply *reply, const struct proc *proc)
{
	enum rpc_result result = reply->rpc.result;

	return proc->program == NFSACL_PROGRAM &&
	       (result == RPC_RESULT_PROG_UNAVAIL || result == RPC_RESULT_PROG_MISMATCH ||
		result == RPC_RESULT_PROC_UNAVAIL);
}

nfsstat3
reply_reported_status(const struct reply *reply, const struct proc *proc)
{
	return reply_lacks_acls(reply, proc) ? NFS3ERR_NOTSUPP : reply_status(reply);
}

static void
set_wcc(struct reply_parts *parts, unsigned index, wcc_data *wcc)
{
	parts->before[index] = &wcc->before;
	parts->after[index] = &wcc->after;
}

static void
set_lookup_parts(struct reply_parts *parts, LOOKUP3res *results)
{
	LOOKUP3resok *ok = &results->LOOKUP3res_u.resok;

	if (results->status != NFS3_OK) {
		parts->after[0] = &results->LOOKUP3res_u.resfail.dir_attributes;
		return;
	}
	parts->after[0] = &ok->dir_attributes;
	parts->child = &ok->object;
	parts->child_attributes = &ok->obj_attributes;
}

static void
set_create_parts(struct reply_parts *parts, CREATE3res *results)
{
	CREATE3resok *ok = &results->CREATE3res_u.resok;

	if (results->status != NFS3_OK) {
		set_wcc(parts, 0, &results->CREATE3res_u.resfail.dir_wcc);
		return;
	}
	set_wcc(parts, 0, &ok->dir_wcc);
	if (ok->obj.handle_follows)
		parts->child = &ok->obj.post_op_fh3_u.handle;
	parts->child_attributes = &ok->obj_attributes;
}

struct reply_parts
reply_parts(struct reply *reply, const struct proc *proc)
{
	union proc_results *results = &reply->results;
	struct reply_parts parts = { 0 };

	if (reply->rpc.result != RPC_RESULT_SUCCESS)
		return parts;

	/* Where a case uses only resok, resfail begins with the same fields. */
	switch (proc->id) {
	case NFS3_LOOKUP:
		set_lookup_parts(&parts, &results->lookup);
		break;
	case NFS3_CREATE:
	case NFS3_MKDIR:
	case NFS3_SYMLINK:
	case NFS3_MKNOD:
		set_create_parts(&parts, &results->create);
		break;
	case NFS3_SETATTR:
		set_wcc(&parts, 0, &results->setattr.SETATTR3res_u.resok.obj_wcc);
		break;
	case NFS3_WRITE:
		set_wcc(&parts, 0, &results->write.WRITE3res_u.resok.file_wcc);
		break;
	case NFS3_COMMIT:
		set_wcc(&parts, 0, &results->commit.COMMIT3res_u.resok.file_wcc);
		break;
	case NFS3_REMOVE:
	case NFS3_RMDIR:
		set_wcc(&parts, 0, &results->remove.REMOVE3res_u.resok.dir_wcc);
		break;
	case NFS3_RENAME:
		set_wcc(&parts, 0, &results->rename.RENAME3res_u.resok.fromdir_wcc);
		set_wcc(&parts, 1, &results->rename.RENAME3res_u.resok.todir_wcc);
		break;
	case NFS3_LINK:
		parts.after[0] = &results->link.LINK3res_u.resok.file_attributes;
		set_wcc(&parts, 1, &results->link.LINK3res_u.resok.linkdir_wcc);
		break;
	case NFS3_ACCESS:
		parts.after[0] = &results->access.ACCESS3res_u.resok.obj_attributes;
		break;
	case NFS3_READLINK:
		parts.after[0] = &results->readlink.READLINK3res_u.resok.symlink_attributes;
		break;
	case NFS3_READ:
		parts.after[0] = &results->read.READ3res_u.resok.file_attributes;
		break;
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
		parts.after[0] = &results->listing.dir_attributes;
		break;
	case NFS3_FSSTAT:
		parts.after[0] = &results->fsstat.FSSTAT3res_u.resok.obj_attributes;
		break;
	case NFS3_FSINFO:
		parts.after[0] = &results->fsinfo.FSINFO3res_u.resok.obj_attributes;
		break;
	case NFS3_PATHCONF:
		parts.after[0] = &results->pathconf.PATHCONF3res_u.resok.obj_attributes;
		break;
	case PROC_GETACL:
	case PROC_SETACL:
		parts.after[0] = &results->acl.attributes;
		break;
	default:
		break;
	}
	return parts;
}

fattr3 *
reply_optional_attributes(post_op_attr *optional)
{
	if (optional == NULL || !optional->attributes_follow)
		return NULL;
	return &optional->post_op_attr_u.attributes;
}

fattr3 *
reply_attributes(struct reply *reply, const struct proc *proc)
{
	if (proc->id == NFS3_GETATTR && reply_status(reply) == NFS3_OK)
		return &reply->results.getattr.GETATTR3res_u.resok.obj_attributes;
	return reply_optional_attributes(reply_parts(reply, proc).after[0]);
}

static char *
put_pair(char *at, uint32_t first, uint32_t second)
{
	return put_be32(put_be32(at, first), second);
}

/* Encodes an fattr3 (RFC 1813 section 2.6). */
static char *
put_attributes(char *at, const fattr3 *attributes)
{
	at = put_pair(at, attributes->type, attributes->mode);
	at = put_be32(at, attributes->nlink);
	at = put_pair(at, attributes->uid, attributes->gid);
	at = put_be64(put_be64(at, attributes->size), attributes->used);
	at = put_pair(at, attributes->rdev.specdata1, attributes->rdev.specdata2);
	at = put_be64(put_be64(at, attributes->fsid), attributes->fileid);
	at = put_pair(at, attributes->atime.seconds, attributes->atime.nseconds);
	at = put_pair(at, attributes->mtime.seconds, attributes->mtime.nseconds);
	return put_pair(at, attributes->ctime.seconds, attributes->ctime.nseconds);
}

static char *
put_read_head(char *at, READ3resok *ok, struct iovec *tail)
{
	const fattr3 *attributes = reply_optional_attributes(&ok->file_attributes);

	*tail = (struct iovec){ ok->data.data_val, ok->data.data_len };
	at = put_be32(at, attributes != NULL);
	if (attributes != NULL)
		at = put_attributes(at, attributes);
	return put_be32(put_pair(at, ok->count, ok->eof != 0), ok->data.data_len);
}

/*
 * Encodes a successful READ or GETATTR. These are the most common replies, and libnfs's codecs
 * would take a tenth of the time of a cache hit.
 */
static size_t
encode_success(union proc_results *results, unsigned proc, char *out, struct iovec *tail)
{
	char *at = put_be32(out, NFS3_OK);

	if (proc == NFS3_READ)
		at = put_read_head(at, &results->read.READ3res_u.resok, tail);
	else
		at = put_attributes(at, &results->getattr.GETATTR3res_u.resok.obj_attributes);
	return (size_t)(at - out);
}

size_t
reply_encode(struct reply *reply, const struct proc *proc, uint32_t xid, char head[REPLY_HEAD_MAX],
	     struct iovec *tail)
{
	union proc_results *results = &reply->results;
	size_t size = rpc_reply_format(head, xid, reply->rpc);
	bool encoded;
	ZDR zdr;

	*tail = (struct iovec){ NULL, 0 };
	if (reply->rpc.result != RPC_RESULT_SUCCESS)
		return size;
	if ((proc->id == NFS3_READ || proc->id == NFS3_GETATTR) && results->status == NFS3_OK)
		return size + encode_success(results, proc->id, head + size, tail);
	zdrmem_create(&zdr, head + size, (uint32_t)(REPLY_HEAD_MAX - size), ZDR_ENCODE);
	encoded = proc->results_codec(&zdr, results);
	assert(encoded);
	(void)encoded;
	if (proc_is_readdir(proc) && results->status == NFS3_OK)
		*tail = (struct iovec){ results->listing.entries, results->listing.size };
	else if (proc->id == PROC_GETACL && results->status == NFS3_OK)
		*tail = (struct iovec){ results->acl.lists.data, results->acl.lists.size };
	return size + zdr_getpos(&zdr);
}
