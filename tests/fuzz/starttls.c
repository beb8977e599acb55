/* The NAS's reply to STARTTLS, for XID 1. Only one with the token is a yes. */
#include <assert.h>
#include <string.h>

#include "proxy/tls/starttls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The XID, REPLY, MSG_ACCEPTED, and a verifier of AUTH_NONE. */
	static const char consent[] = "\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\10STARTTLS";
	bool consents = size >= sizeof(consent) && memcmp(data, consent, sizeof(consent) - 1) == 0;
	struct buffer *reply = buffer_copy(data, size);
	enum starttls_answer answer = starttls_judge(reply, 1);

	assert(answer == STARTTLS_MALFORMED || (answer == STARTTLS_YES) == consents);
	buffer_release(reply);
	return 0;
}
