#include "proxy/tls/starttls.h"

#include <arpa/inet.h>
#include <string.h>

#include "nfs/record.h"
#include "nfs/rpc.h"
#include "nfs/wire.h"

#define FLAVOR_TLS 7
#define TOKEN "STARTTLS"
#define TOKEN_SIZE (sizeof(TOKEN) - 1)

void
starttls_call(uint32_t call[STARTTLS_CALL_WORDS], uint32_t xid)
{
	/* Both the credential and the verifier are empty. */
	const uint32_t words[STARTTLS_CALL_WORDS - 1] = {
		xid,       CALL, RPC_MSG_VERSION, NFS_PROGRAM, NFS_V3, NFS3_NULL, FLAVOR_TLS, 0,
		AUTH_NONE, 0
	};

	record_mark((char *)call, sizeof(words));
	for (size_t i = 1; i < STARTTLS_CALL_WORDS; i++)
		call[i] = htonl(words[i - 1]);
}

/* With the token, the accept_stat that follows does not matter. */
enum starttls_answer
starttls_judge(struct buffer *reply, uint32_t xid)
{
	const uint32_t consent[] = { htonl(xid), htonl(REPLY), htonl(MSG_ACCEPTED),
				     htonl(AUTH_NONE), htonl(TOKEN_SIZE) };
	struct rpc_status status;
	uint32_t answered;

	if (!rpc_peek_xid(reply, &answered) || answered != xid ||
	    rpc_reply_parse(reply, &status) == 0)
		return STARTTLS_MALFORMED;
	if (reply->size >= sizeof(consent) + TOKEN_SIZE &&
	    memcmp(reply->data, consent, sizeof(consent)) == 0 &&
	    memcmp(reply->data + sizeof(consent), TOKEN, TOKEN_SIZE) == 0)
		return STARTTLS_YES;
	if (status.result == RPC_RESULT_PROG_UNAVAIL || status.result == RPC_RESULT_PROG_MISMATCH)
		return STARTTLS_NO_NFS;
	return STARTTLS_NO;
}
