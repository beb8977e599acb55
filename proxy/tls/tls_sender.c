#include "proxy/tls/tls_sender.h"

#include <assert.h>

#include "nfs/record.h"
#include "proxy/lib/memory.h"

/* A smaller WRITE is copied, so that it shares one TLS record with its header. */
#define LARGE_WRITE 15360U

/* The room must be there beforehand, as libnfs may write past the end of a buffer. */
#define MAX_ENCODED (RECORD_MARK_SIZE + WIRE_MAX_HEADERS + ACL_LISTS_MAX)

static_assert(ACL_LISTS_MAX >= LARGE_WRITE + 2 * WIRE_MAX_STRING, "SETACL is the longest call");

static char *
reserve_space(struct tls_sender *sender)
{
	size_t wanted = sender->size + MAX_ENCODED;

	if (sender->encoded == NULL || sender->encoded->size < wanted)
		sender->encoded = must(buffer_resize(sender->encoded, wanted + sender->size));
	return sender->encoded->data + sender->size;
}

bool
tls_sender_queue(struct tls_sender *sender, const struct call *call, uint32_t xid)
{
	const WRITE3args *write = &call->args.write;
	bool large = call->proc->id == NFS3_WRITE && write->data.data_len >= LARGE_WRITE;
	size_t size =
		call_encode(call, xid, large, (struct iovec){ reserve_space(sender), MAX_ENCODED });

	assert(sender->data.iov_len == 0);
	if (size == 0)
		return false;
	sender->size += size;
	if (large)
		sender->data = (struct iovec){ write->data.data_val, write->data.data_len };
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

	for (; sender->parts_written < sizeof(parts) / sizeof(parts[0]); sender->parts_written++) {
		struct iovec part = parts[sender->parts_written];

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
