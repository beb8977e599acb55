/* Parses the input as the reply to STARTTLS with XID 1. Only a reply with the token is accepted. */
#include <assert.h>
#include <string.h>

#include "proxy/tls/starttls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* This is the XID, REPLY, MSG_ACCEPTED, and an AUTH_NONE verifier with the token. */
	static const char accepted_reply[] = "\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\10STARTTLS";
	bool accepts = size >= sizeof(accepted_reply) &&
		       memcmp(data, accepted_reply, sizeof(accepted_reply) - 1) == 0;
	struct buffer *reply = buffer_copy(data, size);
	enum starttls_result result = starttls_parse_reply(reply, 1);

	assert(result == STARTTLS_MALFORMED || (result == STARTTLS_ACCEPTED) == accepts);
	buffer_release(reply);
	return 0;
}
