#include "nfs/rpc.h"

#include <arpa/inet.h>
#include <rpc/rpc.h>
#include <string.h>

#include "nfs/byteorder.h"

_Static_assert(CREDENTIAL_MAX_GROUPS == NGRPS && CREDENTIAL_MAX_MACHINE == MAX_MACHINE_NAME,
	       "libtirpc decodes straight into a credential");
_Static_assert((int)RPC_RESULT_SUCCESS == (int)SUCCESS &&
		       (int)RPC_RESULT_SYSTEM_ERR == (int)SYSTEM_ERR,
	       "the first values of rpc_result must equal accept_stat");

/* In a call, the procedure follows the XID, direction, RPC version, program and version. */
#define PROCEDURE_OFFSET 20

static bool
word_at(const struct buffer *record, size_t index, uint32_t *word)
{
	if (record->size < (index + 1) * sizeof(*word))
		return false;
	*word = get_be32(record->data + index * sizeof(*word));
	return true;
}

bool
rpc_peek_xid(const struct buffer *record, uint32_t *xid)
{
	return word_at(record, 0, xid);
}

static bool
parse_credential(const struct opaque_auth *auth, struct credential *caller)
{
	struct authunix_parms parms = { .aup_machname = caller->machine,
					.aup_gids = caller->groups };
	XDR xdr;

	*caller = (struct credential){ .anonymous = auth->oa_flavor == AUTH_NONE };
	if (auth->oa_flavor != AUTH_SYS)
		return caller->anonymous;
	xdrmem_create(&xdr, auth->oa_base, auth->oa_length, XDR_DECODE);
	if (!xdr_authunix_parms(&xdr, &parms))
		return false;
	caller->uid = parms.aup_uid;
	caller->gid = parms.aup_gid;
	caller->group_count = parms.aup_len;
	return true;
}

bool
rpc_call_parse(struct buffer *record, struct rpc_header *header, struct credential *caller)
{
	uint32_t cred[MAX_AUTH_BYTES / sizeof(uint32_t)], verf[MAX_AUTH_BYTES / sizeof(uint32_t)];
	struct rpc_msg msg = { 0 };
	uint32_t direction, rpc_version;
	XDR xdr;

	*header = (struct rpc_header){ 0 };
	if (!word_at(record, 0, &header->xid) || !word_at(record, 1, &direction) ||
	    !word_at(record, 2, &rpc_version) || direction != CALL)
		return false;
	if (rpc_version != RPC_MSG_VERSION) {
		header->status = (struct rpc_status){ .result = RPC_RESULT_RPC_MISMATCH,
						      .low = RPC_MSG_VERSION,
						      .high = RPC_MSG_VERSION };
		return true;
	}

	msg.rm_call.cb_cred.oa_base = (char *)cred;
	msg.rm_call.cb_verf.oa_base = (char *)verf;
	xdrmem_create(&xdr, record->data, record->size, XDR_DECODE);
	if (!xdr_callmsg(&xdr, &msg))
		return false;
	header->program = msg.rm_call.cb_prog;
	header->version = msg.rm_call.cb_vers;
	header->procedure = msg.rm_call.cb_proc;
	header->size = xdr_getpos(&xdr);
	if (!parse_credential(&msg.rm_call.cb_cred, caller))
		header->status = (struct rpc_status){ .result = RPC_RESULT_AUTH_ERROR,
						      .auth_stat = RPC_AUTH_BADCRED };
	return true;
}

static bool
matches_cached(const struct buffer *record, const struct rpc_header_cache *cache, size_t from,
	       size_t to)
{
	return memcmp(record->data + from, cache->bytes + from, to - from) == 0;
}

bool
rpc_call_parse_cached(struct buffer *record, struct rpc_header_cache *cache)
{
	struct rpc_header *header = &cache->header;

	if (cache->size > 0 && record->size >= cache->size &&
	    matches_cached(record, cache, 4, PROCEDURE_OFFSET) &&
	    matches_cached(record, cache, PROCEDURE_OFFSET + 4, cache->size))
		return word_at(record, 0, &header->xid) &&
		       word_at(record, PROCEDURE_OFFSET / 4, &header->procedure);
	cache->size = 0;
	if (!rpc_call_parse(record, header, &cache->caller))
		return false;
	if (header->status.result == RPC_RESULT_SUCCESS && header->size <= sizeof(cache->bytes)) {
		cache->size = header->size;
		memcpy(cache->bytes, record->data, cache->size);
	}
	return true;
}

/* xdr_replymsg() needs a codec for the results, but libnfs handles those. */
static bool_t
skip_results(XDR *xdr, ...)
{
	(void)xdr;
	return TRUE;
}

size_t
rpc_reply_parse(struct buffer *record, struct rpc_status *status)
{
	uint32_t verf[MAX_AUTH_BYTES / sizeof(uint32_t)];
	struct rpc_msg msg = { 0 };
	const struct accepted_reply *accepted = &msg.acpted_rply;
	const struct rejected_reply *rejected = &msg.rjcted_rply;
	XDR xdr;

	msg.acpted_rply.ar_verf.oa_base = (char *)verf;
	msg.acpted_rply.ar_results.proc = skip_results;
	xdrmem_create(&xdr, record->data, record->size, XDR_DECODE);
	if (!xdr_replymsg(&xdr, &msg))
		return 0;

	*status = (struct rpc_status){ 0 };
	if (msg.rm_reply.rp_stat == MSG_ACCEPTED) {
		if ((uint32_t)accepted->ar_stat > SYSTEM_ERR)
			return 0;
		status->result = (enum rpc_result)accepted->ar_stat;
		if (accepted->ar_stat == PROG_MISMATCH) {
			status->low = accepted->ar_vers.low;
			status->high = accepted->ar_vers.high;
		}
	} else if (rejected->rj_stat == RPC_MISMATCH) {
		status->result = RPC_RESULT_RPC_MISMATCH;
		status->low = rejected->rj_vers.low;
		status->high = rejected->rj_vers.high;
	} else {
		status->result = RPC_RESULT_AUTH_ERROR;
		status->auth_stat = rejected->rj_why;
	}
	return xdr_getpos(&xdr);
}

static size_t
format_error(char out[RPC_REPLY_HEADER_MAX], uint32_t xid, struct rpc_status status)
{
	struct rpc_msg msg = { .rm_xid = xid, .rm_direction = REPLY };
	XDR xdr;

	if (status.result == RPC_RESULT_AUTH_ERROR) {
		msg.rm_reply.rp_stat = MSG_DENIED;
		msg.rjcted_rply.rj_stat = AUTH_ERROR;
		msg.rjcted_rply.rj_why = (enum auth_stat)status.auth_stat;
	} else if (status.result == RPC_RESULT_RPC_MISMATCH) {
		msg.rm_reply.rp_stat = MSG_DENIED;
		msg.rjcted_rply.rj_stat = RPC_MISMATCH;
		msg.rjcted_rply.rj_vers.low = status.low;
		msg.rjcted_rply.rj_vers.high = status.high;
	} else if (status.result == RPC_RESULT_PROG_MISMATCH) {
		msg.acpted_rply.ar_stat = PROG_MISMATCH;
		msg.acpted_rply.ar_vers.low = status.low;
		msg.acpted_rply.ar_vers.high = status.high;
	} else {
		msg.acpted_rply.ar_stat = (enum accept_stat)status.result;
		msg.acpted_rply.ar_results.proc = skip_results;
	}
	xdrmem_create(&xdr, out, RPC_REPLY_HEADER_MAX, XDR_ENCODE);
	xdr_replymsg(&xdr, &msg);
	return xdr_getpos(&xdr);
}

size_t
rpc_reply_format(char out[RPC_REPLY_HEADER_MAX], uint32_t xid, struct rpc_status status)
{
	const uint32_t success[] = { htonl(REPLY), htonl(MSG_ACCEPTED), htonl(AUTH_NONE), 0,
				     htonl(SUCCESS) };

	if (status.result != RPC_RESULT_SUCCESS)
		return format_error(out, xid, status);
	memcpy(put_be32(out, xid), success, sizeof(success));
	return sizeof(xid) + sizeof(success);
}

const char *
rpc_result_text(enum rpc_result result)
{
	static const char *const texts[] = {
		[RPC_RESULT_SUCCESS] = "success",
		[RPC_RESULT_PROG_UNAVAIL] = "program unavailable",
		[RPC_RESULT_PROG_MISMATCH] = "version unavailable",
		[RPC_RESULT_PROC_UNAVAIL] = "procedure unavailable",
		[RPC_RESULT_GARBAGE_ARGS] = "arguments not understood",
		[RPC_RESULT_SYSTEM_ERR] = "system error",
		[RPC_RESULT_RPC_MISMATCH] = "RPC version 2 unavailable",
		[RPC_RESULT_AUTH_ERROR] = "credential refused",
	};

	return texts[result];
}
