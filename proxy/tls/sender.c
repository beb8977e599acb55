#include "proxy/tls/sender.h"

#include <assert.h>
#include <string.h>

#include "nfs/record.h"
#include "proxy/base/memory.h"

/* A smaller WRITE is copied, so that it shares one TLS record with its header. */
#define LARGE_WRITE 15360U

/* The room must be there beforehand, as libnfs may write past the end of a buffer. */
#define MAX_ENCODED (WIRE_MAX_HEADERS + ACL_LISTS_MAX)

static_assert(ACL_LISTS_MAX >= LARGE_WRITE + 2 * WIRE_MAX_STRING, "SETACL is the longest call");

static bool
put(ZDR *zdr, uint32_t word)
{
	return zdr_u_int(zdr, &word);
}

static bool
put_no_auth(ZDR *zdr)
{
	uint32_t size = 0;

	return put(zdr, AUTH_NONE) && put(zdr, size);
}

/* RFC 5531 appendix A. */
static bool
put_credential(ZDR *zdr, const struct credential *caller)
{
	char *machine = (char *)caller->machine;
	uint32_t size = WIRE_PADDED((uint32_t)strlen(machine)) + 4 * (5 + caller->group_count);
	bool fits;

	if (caller->anonymous)
		return put_no_auth(zdr);
	fits = put(zdr, AUTH_UNIX) && put(zdr, size) && put(zdr, 0) &&
	       zdr_string(zdr, &machine, CREDENTIAL_MAX_MACHINE) && put(zdr, caller->uid) &&
	       put(zdr, caller->gid) && put(zdr, caller->group_count);
	for (uint32_t i = 0; fits && i < caller->group_count; i++)
		fits = put(zdr, caller->groups[i]);
	return fits;
}

/* RFC 5531 section 9. zdr_callmsg() would need a context of libnfs's. */
static bool
put_header(ZDR *zdr, const struct call *call, uint32_t xid)
{
	return put(zdr, xid) && put(zdr, CALL) && put(zdr, RPC_MSG_VERSION) &&
	       put(zdr, call->proc->program) && put(zdr, call->proc->version) &&
	       put(zdr, call->proc->number) && put_credential(zdr, &call->caller) &&
	       put_no_auth(zdr);
}

static char *
make_room(struct tls_sender *sender)
{
	size_t wanted = sender->size + RECORD_MARK_SIZE + MAX_ENCODED;

	if (sender->encoded == NULL || sender->encoded->size < wanted)
		sender->encoded = must(buffer_resize(sender->encoded, wanted + sender->size));
	return sender->encoded->data + sender->size;
}

bool
tls_sender_queue(struct tls_sender *sender, const struct call *call, uint32_t xid)
{
	union proc_args args = call->args; /* libnfs knows no const */
	char *record = make_room(sender);
	struct iovec data = { 0 };
	ZDR zdr;

	assert(sender->data.iov_len == 0);
	if (call->proc->id == NFS3_WRITE && args.write.data.data_len >= LARGE_WRITE) {
		data = (struct iovec){ args.write.data.data_val, args.write.data.data_len };
		args.write.data.data_len = 0;
	}
	zdrmem_create(&zdr, record + RECORD_MARK_SIZE, MAX_ENCODED, ZDR_ENCODE);
	if (!put_header(&zdr, call, xid) || !call->proc->args_codec(&zdr, &args))
		return false;
	if (data.iov_len > 0) {
		/* The last word is the data's length. */
		zdr_setpos(&zdr, zdr_getpos(&zdr) - sizeof(uint32_t));
		put(&zdr, (uint32_t)data.iov_len);
	}
	record_mark(record, zdr_getpos(&zdr) + WIRE_PADDED(data.iov_len));
	sender->size += RECORD_MARK_SIZE + zdr_getpos(&zdr);
	sender->data = data;
	return true;
}

enum tls_result
tls_sender_flush(struct tls_sender *sender, struct tls_session *session)
{
	static char zeros[sizeof(uint32_t)];
	const struct iovec parts[] = {
		{ sender->encoded->data, sender->size },
		sender->data,
		{ zeros, WIRE_PADDED(sender->data.iov_len) - sender->data.iov_len },
	};
	enum tls_result result;

	for (; sender->written < sizeof(parts) / sizeof(parts[0]); sender->written++) {
		struct iovec part = parts[sender->written];

		if (part.iov_len > 0 && (result = tls_session_write(session, part)) != TLS_DONE)
			return result;
	}
	if ((result = tls_session_flush(session)) == TLS_DONE)
		*sender = (struct tls_sender){ .encoded = sender->encoded };
	return result;
}

void
tls_sender_clear(struct tls_sender *sender)
{
	buffer_release(sender->encoded);
	*sender = (struct tls_sender){ 0 };
}
