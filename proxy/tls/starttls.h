/*
 * Encodes the plaintext NULL call that asks the NAS to start TLS, and parses its reply (RFC 9289
 * section 4.1). These functions do no I/O, so any thread may call them.
 */
#ifndef PROXY_TLS_STARTTLS_H
#define PROXY_TLS_STARTTLS_H

#include "nfs/buffer.h"

#define STARTTLS_CALL_WORDS 11

/* This is enough for a reply header with a verifier of the maximum size. */
#define STARTTLS_MAX_REPLY 512

enum starttls_result {
	STARTTLS_ACCEPTED,
	STARTTLS_REFUSED,
	STARTTLS_NO_NFS, /* the program or version is unavailable, as on a NAS that is starting */
	STARTTLS_MALFORMED,
};

/* Writes the whole record, including its record mark. */
void starttls_encode_call(uint32_t call[STARTTLS_CALL_WORDS], uint32_t xid);

enum starttls_result starttls_parse_reply(struct buffer *reply, uint32_t xid);

#endif
