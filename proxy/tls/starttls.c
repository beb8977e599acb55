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
starttls_encode_call(uint32_t call[STARTTLS_CALL_WORDS], uint32_t xid)
{
	/* The AUTH_TLS credential and the AUTH_NONE verifier both have empty bodies. */
	const uint32_t words[STARTTLS_CALL_WORDS - 1] = {
		xid,       CALL, RPC_MSG_VERSION, NFS_PROGRAM, NFS_V3, NFS3_NULL, FLAVOR_TLS, 0,
		AUTH_NONE, 0
	};

	record_mark((char *)call, sizeof(words));
	for (size_t i = 1; i < STARTTLS_CALL_WORDS; i++)
		call[i] = htonl(words[i - 1]);
}

/* If the verifier has the STARTTLS token, the accept_stat after it does not matter. */
enum starttls_result
starttls_parse_reply(struct buffer *reply, uint32_t xid)
{
	const uint32_t accepted_header[] = { htonl(xid), htonl(REPLY), htonl(MSG_ACCEPTED),
					     htonl(AUTH_NONE), htonl(TOKEN_SIZE) };
	struct rpc_status status;
	uint32_t reply_xid;

	if (!rpc_peek_xid(reply, &reply_xid) || reply_xid != xid ||
	    rpc_reply_parse(reply, &status) == 0)
		return STARTTLS_MALFORMED;
	if (reply->size >= sizeof(accepted_header) + TOKEN_SIZE &&
	    memcmp(reply->data, accepted_header, sizeof(accepted_header)) == 0 &&
	    memcmp(reply->data + sizeof(accepted_header), TOKEN, TOKEN_SIZE) == 0)
		return STARTTLS_ACCEPTED;
	if (status.result == RPC_RESULT_PROG_UNAVAIL || status.result == RPC_RESULT_PROG_MISMATCH)
		return STARTTLS_NO_NFS;
	return STARTTLS_REFUSED;
}
