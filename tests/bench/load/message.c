#include "message.h"

#include <sys/time.h>
#include <sys/uio.h>

#include <nfsc/libnfs.h>

#include <nfsc/libnfs-raw.h>

#include <nfsc/libnfs-raw-mount.h>
#include <nfsc/libnfs-raw-nfs.h>

#include "pattern.h"
#include "xdr.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)
#define FIXED_ROOM 256 /* the header, handles, and the arguments of fixed size */
#define FATTR_BEFORE_SIZE 20
#define FATTR_AFTER_SIZE 56
#define WCC_ATTR_BYTES 24

static uint8_t *
put_handle(uint8_t *at, const struct request *request)
{
	return put_opaque(at, request->handle->bytes, request->handle->size);
}

static uint8_t *
put_path(uint8_t *at, const struct request *request)
{
	return put_opaque(at, request->name, strlen(request->name));
}

static uint8_t *
put_entry(uint8_t *at, const struct request *request)
{
	return put_path(put_handle(at, request), request);
}

static uint8_t *
put_rename(uint8_t *at, const struct request *request)
{
	at = put_handle(put_entry(at, request), request);
	return put_opaque(at, request->new_name, strlen(request->new_name));
}

static uint8_t *
put_access(uint8_t *at, const struct request *request)
{
	return put32(put_handle(at, request), ACCESS3_READ);
}

static uint8_t *
put_range(uint8_t *at, const struct request *request)
{
	return put32(put64(put_handle(at, request), request->offset), request->count);
}

static uint8_t *
put_listing(uint8_t *at, const struct request *request)
{
	at = put64(put64(put_handle(at, request), request->offset), request->verifier);
	return put32(put32(at, request->count), request->count);
}

static uint8_t *
put_write(uint8_t *at, const struct request *request)
{
	at = put32(put_range(at, request), request->stable ? FILE_SYNC : UNSTABLE);
	at = put32(at, request->count);
	pattern_fill(request->key, request->offset, at, request->count);
	return put_padding(at + request->count, request->count);
}

/* Writes a sattr3 that leaves the owner, group, size and both times unset. */
static uint8_t *
put_mode(uint8_t *at, uint32_t mode)
{
	at = put32(put32(at, true), mode);
	for (int unset = 0; unset < 5; unset++)
		at = put32(at, false);
	return at;
}

static uint8_t *
put_create(uint8_t *at, const struct request *request)
{
	return put_mode(put32(put_entry(at, request), GUARDED), 0644);
}

static uint8_t *
put_mkdir(uint8_t *at, const struct request *request)
{
	return put_mode(put_entry(at, request), 0755);
}

static void
get_handle(struct reader *in, struct reply *reply)
{
	uint32_t size = get32(in);
	const uint8_t *bytes = get_bytes(in, size);

	if (bytes == NULL || size > HANDLE_MAX) {
		in->bad = true;
		return;
	}
	reply->handle.size = size;
	memcpy(reply->handle.bytes, bytes, size);
}

static void
get_attributes(struct reader *in, struct reply *reply)
{
	get_bytes(in, FATTR_BEFORE_SIZE);
	reply->size = get64(in);
	reply->has_size = true;
	get_bytes(in, FATTR_AFTER_SIZE);
}

static void
get_post_op(struct reader *in, struct reply *reply)
{
	if (get32(in))
		get_attributes(in, reply);
}

static void
get_wcc(struct reader *in, struct reply *reply)
{
	if (get32(in))
		get_bytes(in, WCC_ATTR_BYTES);
	get_post_op(in, reply);
}

static void
get_lookup(struct reader *in, struct reply *reply)
{
	get_handle(in, reply);
	get_post_op(in, reply);
}

static void
get_read(struct reader *in, struct reply *reply)
{
	get_post_op(in, reply);
	reply->count = get32(in);
	reply->eof = get32(in);
	if (get32(in) != reply->count)
		in->bad = true;
	reply->data = get_bytes(in, reply->count);
}

static void
get_write(struct reader *in, struct reply *reply)
{
	get_wcc(in, reply);
	reply->count = get32(in);
	reply->stable = get32(in) != UNSTABLE;
	reply->verifier = get64(in);
}

static void
get_created(struct reader *in, struct reply *reply)
{
	if (get32(in))
		get_handle(in, reply);
}

static void
get_listing(struct reader *in, struct reply *reply)
{
	get_post_op(in, reply);
	reply->verifier = get64(in);
	while (get32(in)) {
		const uint8_t *name;
		uint32_t size;

		get64(in); /* file id */
		size = get32(in);
		name = get_bytes(in, size);
		reply->count += name != NULL && (size > 2 || memcmp(name, "..", size) != 0);
		reply->cookie = get64(in);
		get_post_op(in, reply);
		if (get32(in))
			get_handle(in, reply);
	}
	reply->eof = get32(in);
}

static void
get_commit(struct reader *in, struct reply *reply)
{
	get_wcc(in, reply);
	reply->verifier = get64(in);
}

static const struct {
	const char *name;
	uint32_t program;
	uint32_t number;
	uint8_t *(*put)(uint8_t *at, const struct request *request);
	void (*get)(struct reader *in, struct reply *reply);
} procedures[] = {
	[PROC_MNT] = { "MNT", MOUNT_PROGRAM, MOUNT3_MNT, put_path, get_handle },
	[PROC_GETATTR] = { "GETATTR", NFS_PROGRAM, NFS3_GETATTR, put_handle, get_attributes },
	[PROC_LOOKUP] = { "LOOKUP", NFS_PROGRAM, NFS3_LOOKUP, put_entry, get_lookup },
	[PROC_ACCESS] = { "ACCESS", NFS_PROGRAM, NFS3_ACCESS, put_access, get_post_op },
	[PROC_READ] = { "READ", NFS_PROGRAM, NFS3_READ, put_range, get_read },
	[PROC_WRITE] = { "WRITE", NFS_PROGRAM, NFS3_WRITE, put_write, get_write },
	[PROC_CREATE] = { "CREATE", NFS_PROGRAM, NFS3_CREATE, put_create, get_created },
	[PROC_MKDIR] = { "MKDIR", NFS_PROGRAM, NFS3_MKDIR, put_mkdir, get_created },
	[PROC_REMOVE] = { "REMOVE", NFS_PROGRAM, NFS3_REMOVE, put_entry, get_wcc },
	[PROC_RENAME] = { "RENAME", NFS_PROGRAM, NFS3_RENAME, put_rename, get_wcc },
	[PROC_READDIRPLUS] = { "READDIRPLUS", NFS_PROGRAM, NFS3_READDIRPLUS, put_listing,
			       get_listing },
	[PROC_COMMIT] = { "COMMIT", NFS_PROGRAM, NFS3_COMMIT, put_range, get_commit },
};

const char *
procedure_name(enum procedure procedure)
{
	return procedures[procedure].name;
}

const char *
status_name(enum procedure procedure, uint32_t status)
{
	return procedure == PROC_MNT ? mountstat3_to_str((int)status)
				     : nfsstat3_to_str((int)status);
}

size_t
request_room(const struct request *request)
{
	return FIXED_ROOM +
	       (request->procedure == PROC_WRITE ? request->count : 2 * REQUEST_NAME_MAX);
}

/* Writes an AUTH_SYS credential and an empty verifier (RFC 5531 appendix A). */
static uint8_t *
put_credential(uint8_t *at, const struct credential *credential)
{
	static const char machine[] = "loadgen";
	uint8_t *length = put32(at, AUTH_UNIX);
	uint8_t *body = length + sizeof(uint32_t);

	at = put32(body, 0); /* stamp */
	at = put_opaque(at, machine, strlen(machine));
	at = put32(put32(at, credential->uid), credential->gid);
	at = put32(at, 0); /* further groups */
	put32(length, (uint32_t)(at - body));
	return put32(put32(at, AUTH_NONE), 0);
}

size_t
request_encode(const struct request *request, uint32_t xid, const struct credential *credential,
	       uint8_t *record)
{
	uint8_t *body = record + sizeof(uint32_t);
	uint8_t *at = put32(put32(put32(body, xid), CALL), RPC_MSG_VERSION);

	at = put32(at, procedures[request->procedure].program);
	at = put32(at, 3); /* the version of both programs */
	at = put32(at, procedures[request->procedure].number);
	at = put_credential(at, credential);
	at = procedures[request->procedure].put(at, request);
	put32(record, LAST_FRAGMENT | (uint32_t)(at - body));
	return (size_t)(at - record);
}

uint32_t
reply_xid(const uint8_t *record, size_t size)
{
	struct reader in = { .at = record, .left = size };

	return get32(&in);
}

const char *
reply_decode(enum procedure procedure, const uint8_t *record, size_t size, struct reply *reply)
{
	struct reader in = { .at = record, .left = size };

	*reply = (struct reply){ 0 };
	get32(&in); /* XID */
	if (get32(&in) != REPLY)
		return "the server sent something other than a reply";
	if (get32(&in) != MSG_ACCEPTED)
		return "the server denied the call; does it want a reserved source port?";
	get32(&in); /* the verifier's flavor, then its body */
	get_bytes(&in, get32(&in));
	if (get32(&in) != SUCCESS)
		return "the server answered with an RPC error; is this the right port?";
	reply->status = get32(&in);
	if (reply->status == STATUS_OK)
		procedures[procedure].get(&in, reply);
	return in.bad ? "the reply is malformed" : NULL;
}
