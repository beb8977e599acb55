/* The one call in plain text, which asks the NAS for TLS (RFC 9289 section 4.1). Pure. */
#ifndef PROXY_TLS_STARTTLS_H
#define PROXY_TLS_STARTTLS_H

#include "nfs/buffer.h"

#define STARTTLS_CALL_WORDS 11

/* Its header, and a verifier of the greatest size. */
#define STARTTLS_MAX_REPLY 512

enum starttls_result {
	STARTTLS_ACCEPTED,
	STARTTLS_REFUSED,
	STARTTLS_NO_NFS, /* as from a NAS that is starting */
	STARTTLS_MALFORMED,
};

/* Writes the whole record, with its mark. */
void starttls_encode_call(uint32_t call[STARTTLS_CALL_WORDS], uint32_t xid);

enum starttls_result starttls_parse_reply(struct buffer *reply, uint32_t xid);

#endif
