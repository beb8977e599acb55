#include "answer.h"

#include <sys/param.h>
#include <sys/time.h>
#include <sys/uio.h>

#include <nfsc/libnfs.h>

#include <nfsc/libnfs-raw.h>

#include <nfsc/libnfs-raw-mount.h>
#include <nfsc/libnfs-raw-nfs.h>

#include "../load/xdr.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)
#define EXPORT "/data"
#define BASE_TIME 1600000000
#define ENTRY_ROOM 256 /* for an entry, and the end of the list */

struct nfs_call {
	const struct shape *shape;
	struct node node; /* of the handle that the arguments begin with */
	struct reader *in;
	size_t *zeros;
};

static uint8_t *
put_handle(uint8_t *at, struct node node)
{
	at = put32(at, NODE_HANDLE_SIZE);
	node_to_handle(node, at);
	return at + NODE_HANDLE_SIZE;
}

/* No two files have the same times, as on a real NAS. */
static uint8_t *
put_attributes(uint8_t *at, const struct shape *shape, struct node node)
{
	bool is_dir = node_is_dir(node);
	uint64_t id = node_id(node), size = node_size(shape, node);

	at = put32(put32(at, is_dir ? NF3DIR : NF3REG), is_dir ? 0755 : 0644);
	at = put32(put32(put32(at, is_dir ? 2 : 1), 0), 0); /* links, owner, group */
	at = put64(put64(at, size), roundup(size, 4096));
	at = put64(put64(put64(at, 0), 1), id); /* device, file system */
	for (uint64_t which = 0; which < 3; which++)
		at = put32(put32(at, (uint32_t)(BASE_TIME + id % 1000000 + which)),
			   (uint32_t)((id + which) * 7919 % 1000000000));
	return at;
}

static uint8_t *
put_post_op(uint8_t *at, const struct shape *shape, struct node node)
{
	return put_attributes(put32(at, true), shape, node);
}

/*
 * Writes a status and post-op attributes. Most replies begin with these, and most failures have
 * nothing more.
 */
static uint8_t *
put_status(uint8_t *at, nfsstat3 status, const struct nfs_call *call)
{
	return put_post_op(put32(at, status), call->shape, call->node);
}

static uint8_t *
answer_getattr(uint8_t *at, const struct nfs_call *call)
{
	return put_attributes(put32(at, NFS3_OK), call->shape, call->node);
}

static uint8_t *
answer_lookup(uint8_t *at, const struct nfs_call *call)
{
	uint32_t size = get32(call->in);
	const char *name = (const char *)get_bytes(call->in, size);
	struct node found;

	if (!node_is_dir(call->node))
		return put_status(at, NFS3ERR_NOTDIR, call);
	if (name == NULL || !tree_find(call->shape, call->node, name, size, &found))
		return put_status(at, NFS3ERR_NOENT, call);
	at = put_handle(put32(at, NFS3_OK), found);
	at = put_post_op(at, call->shape, found);
	return put_post_op(at, call->shape, call->node);
}

static uint8_t *
answer_access(uint8_t *at, const struct nfs_call *call)
{
	uint32_t allowed = ACCESS3_READ | (node_is_dir(call->node) ? ACCESS3_LOOKUP : 0);

	return put32(put_status(at, NFS3_OK, call), get32(call->in) & allowed);
}

/* Every file is all zeros. */
static uint8_t *
answer_read(uint8_t *at, const struct nfs_call *call)
{
	uint64_t offset = get64(call->in), size = node_size(call->shape, call->node);
	uint32_t left = offset < size ? (uint32_t)(size - offset) : 0;
	uint32_t asked = get32(call->in), count = MIN(MIN(asked, left), ANSWER_MAX_DATA);

	if (node_is_dir(call->node))
		return put_status(at, NFS3ERR_ISDIR, call);
	at = put32(put32(put_status(at, NFS3_OK, call), count), count == left);
	if (!call->in->bad)
		*call->zeros = padded(count);
	return put32(at, count);
}

/* "." and ".." come first. An entry's cookie is the position of the next. */
static uint8_t *
put_entry(uint8_t *at, const struct nfs_call *call, uint64_t position, bool plus)
{
	char name[NODE_NAME_MAX] = "..";
	size_t size = position + 1;
	struct node node = call->node;

	if (position == 1) {
		node = tree_parent(call->shape, node);
	} else if (position > 1) {
		node = tree_child(call->shape, node, position - 2);
		size = node_name(node, name);
	}
	at = put64(put32(at, true), node_id(node));
	at = put64(put_opaque(at, name, size), position + 1);
	return plus ? put_handle(put32(put_post_op(at, call->shape, node), true), node) : at;
}

static uint8_t *
put_page(uint8_t *start, const struct nfs_call *call, bool plus)
{
	uint64_t first = get64(call->in), position = first;
	uint64_t end = tree_child_count(call->shape, call->node) + 2;
	uint32_t room;
	uint8_t *at;

	get64(call->in); /* the verifier */
	if (plus)
		get32(call->in); /* dircount, which is only a hint */
	room = get32(call->in);
	room = MIN(room, ANSWER_MAX_DATA);
	if (!node_is_dir(call->node))
		return put_status(start, NFS3ERR_NOTDIR, call);

	at = put64(put_status(start, NFS3_OK, call), 0);
	while (position < end && (size_t)(at - start) + ENTRY_ROOM <= room)
		at = put_entry(at, call, position++, plus);
	if (position == first && position < end)
		return put_status(start, NFS3ERR_TOOSMALL, call);
	return put32(put32(at, false), position >= end);
}

static uint8_t *
answer_readdir(uint8_t *at, const struct nfs_call *call)
{
	return put_page(at, call, false);
}

static uint8_t *
answer_readdirplus(uint8_t *at, const struct nfs_call *call)
{
	return put_page(at, call, true);
}

static uint8_t *
answer_fsinfo(uint8_t *at, const struct nfs_call *call)
{
	at = put_status(at, NFS3_OK, call);
	for (int direction = 0; direction < 2; direction++)
		at = put32(put32(put32(at, ANSWER_MAX_DATA), ANSWER_MAX_DATA), 4096);
	at = put64(put32(at, ANSWER_MAX_DATA), INT64_MAX); /* a listing's page, a file */
	return put32(put32(put32(at, 0), 1), FSF3_HOMOGENEOUS);
}

static uint8_t *(*const procedures[NFS3_COMMIT + 1])(uint8_t *, const struct nfs_call *) = {
	[NFS3_GETATTR] = answer_getattr, [NFS3_LOOKUP] = answer_lookup,
	[NFS3_ACCESS] = answer_access,   [NFS3_READ] = answer_read,
	[NFS3_READDIR] = answer_readdir, [NFS3_READDIRPLUS] = answer_readdirplus,
	[NFS3_FSINFO] = answer_fsinfo,
};

static uint8_t *
answer_nfs(uint8_t *at, const struct shape *shape, uint32_t procedure, struct reader *in,
	   struct answer *reply)
{
	struct nfs_call call = { .shape = shape, .in = in, .zeros = &reply->zeros };
	uint32_t size = get32(in);
	const uint8_t *handle = get_bytes(in, size);

	if (handle != NULL && node_from_handle(shape, handle, size, &call.node)) {
		reply->node = call.node;
		return procedures[procedure](at, &call);
	}
	at = put32(at, NFS3ERR_STALE);
	return procedure == NFS3_GETATTR ? at : put32(at, false);
}

static uint8_t *
answer_mnt(uint8_t *at, struct reader *in)
{
	uint32_t size = get32(in);
	const uint8_t *path = get_bytes(in, size);

	if (path == NULL || size != strlen(EXPORT) || memcmp(path, EXPORT, size) != 0)
		return put32(at, MNT3ERR_NOENT);
	at = put_handle(put32(at, MNT3_OK), (struct node){ NODE_ROOT, 0 });
	return put32(put32(at, 1), AUTH_UNIX);
}

/*
 * Reads the call from its program number on, and writes the reply from its accept_stat on.
 * Credentials are not checked.
 */
static uint8_t *
dispatch(uint8_t *at, const struct shape *shape, struct reader *in, struct answer *reply)
{
	uint32_t program = get32(in), version = get32(in), procedure = get32(in);
	uint8_t *end = put32(at, SUCCESS);

	for (int credential_and_verifier = 0; credential_and_verifier < 2;
	     credential_and_verifier++) {
		get32(in);
		get_bytes(in, get32(in));
	}
	if (program != NFS_PROGRAM && program != MOUNT_PROGRAM)
		return put32(at, PROG_UNAVAIL);
	if (version != 3)
		return put32(put32(put32(at, PROG_MISMATCH), 3), 3);
	if (program == MOUNT_PROGRAM && procedure == MOUNT3_MNT)
		end = answer_mnt(end, in);
	else if (program == NFS_PROGRAM && procedure <= NFS3_COMMIT && procedures[procedure])
		end = answer_nfs(end, shape, procedure, in, reply);
	else if (procedure != NFS3_NULL)
		return put32(at, PROC_UNAVAIL);
	return in->bad ? put32(at, GARBAGE_ARGS) : end;
}

struct answer
answer(const struct shape *shape, const uint8_t *call, size_t size, uint8_t *record)
{
	struct reader in = { .at = call, .left = size };
	struct answer reply = { 0 };
	uint8_t *body = record + sizeof(uint32_t);
	uint8_t *at = put32(put32(put32(body, get32(&in)), REPLY), MSG_ACCEPTED);

	if (get32(&in) != CALL || get32(&in) != RPC_MSG_VERSION)
		return reply;
	at = dispatch(put32(put32(at, AUTH_NONE), 0), shape, &in, &reply);
	put32(record, LAST_FRAGMENT | (uint32_t)((size_t)(at - body) + reply.zeros));
	reply.size = (size_t)(at - record);
	return reply;
}
