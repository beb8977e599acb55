/* The headers of RPC calls and replies (RFC 5531 section 9), through libtirpc. Any thread. */
#ifndef NFS_RPC_H
#define NFS_RPC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nfs/buffer.h"
#include "nfs/credential.h"

#define RPC_REPLY_HEADER_MAX 32
#define RPC_HEADER_CACHE_SIZE 256

/* What the RPC layer says of a call. Only RPC_RESULT_SUCCESS has results. */
enum rpc_result {
	RPC_RESULT_SUCCESS,
	RPC_RESULT_PROG_UNAVAIL,
	RPC_RESULT_PROG_MISMATCH,
	RPC_RESULT_PROC_UNAVAIL,
	RPC_RESULT_GARBAGE_ARGS,
	RPC_RESULT_SYSTEM_ERR,
	RPC_RESULT_RPC_MISMATCH,
	RPC_RESULT_AUTH_ERROR,
};

/* Values of auth_stat. */
#define RPC_AUTH_BADCRED 1
#define RPC_AUTH_TOOWEAK 5

struct rpc_status {
	enum rpc_result result;
	uint32_t low, high; /* the versions on offer, after a mismatch */
	uint32_t auth_stat; /* after RPC_RESULT_AUTH_ERROR */
};

struct rpc_header {
	uint32_t xid;
	uint32_t program;
	uint32_t version;
	uint32_t procedure;
	size_t size; /* where the arguments begin */
	struct rpc_status status;
};

/* Returns false for what is no RPC call. A call that must be refused has that in header->status. */
bool rpc_call_parse(struct buffer *record, struct rpc_header *header, struct credential *caller);

/* The last header that was parsed. Most differ from it only in their XID and procedure. */
struct rpc_header_cache {
	struct rpc_header header;
	size_t size; /* of the bytes; 0 for none */
	struct credential caller;
	char bytes[RPC_HEADER_CACHE_SIZE];
};

/* The same, leaving both in the memo. */
bool rpc_call_parse_cached(struct buffer *record, struct rpc_header_cache *cache);

bool rpc_peek_xid(const struct buffer *record, uint32_t *xid);

/* Returns where the results begin, or 0 for what is no RPC reply. */
size_t rpc_reply_parse(struct buffer *record, struct rpc_status *status);

/* Returns the header's size. */
size_t rpc_reply_format(char out[RPC_REPLY_HEADER_MAX], uint32_t xid, struct rpc_status status);

const char *rpc_result_text(enum rpc_result result);

#endif
