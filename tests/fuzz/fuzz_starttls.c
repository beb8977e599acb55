/* The NAS's reply to STARTTLS, for XID 1. Only one with the token is a yes. */
#include <assert.h>
#include <string.h>

#include "proxy/tls/starttls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The XID, REPLY, MSG_ACCEPTED, and a verifier of AUTH_NONE. */
	static const char accepted_reply[] = "\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\10STARTTLS";
	bool accepts = size >= sizeof(accepted_reply) &&
		       memcmp(data, accepted_reply, sizeof(accepted_reply) - 1) == 0;
	struct buffer *reply = buffer_copy(data, size);
	enum starttls_result result = starttls_parse_reply(reply, 1);

	assert(result == STARTTLS_MALFORMED || (result == STARTTLS_ACCEPTED) == accepts);
	buffer_release(reply);
	return 0;
}
