/*
 * Parses and formats the headers of RPC calls and replies (RFC 5531 section 9) with libtirpc. Any
 * thread may call these functions.
 */
#ifndef NFS_RPC_H
#define NFS_RPC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nfs/buffer.h"
#include "nfs/credential.h"

#define RPC_REPLY_HEADER_MAX 32
#define RPC_HEADER_CACHE_SIZE 256

/* An rpc_result is an accept_stat or a reject_stat. Only RPC_RESULT_SUCCESS has results. */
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

/* These are values of auth_stat. */
#define RPC_AUTH_BADCRED 1
#define RPC_AUTH_TOOWEAK 5

struct rpc_status {
	enum rpc_result result;
	uint32_t low, high; /* the supported versions, after a mismatch */
	uint32_t auth_stat; /* after RPC_RESULT_AUTH_ERROR */
};

struct rpc_header {
	uint32_t xid;
	uint32_t program;
	uint32_t version;
	uint32_t procedure;
	size_t size; /* the offset of the arguments */
	struct rpc_status status;
};

/* Returns false if `record` is not an RPC call. header->status says whether to reject it. */
bool rpc_call_parse(struct buffer *record, struct rpc_header *header, struct credential *caller);

/*
 * An rpc_header_cache holds the last header that was parsed. Most headers on a connection differ
 * from the previous one only in XID and procedure, and need no parsing.
 */
struct rpc_header_cache {
	struct rpc_header header;
	size_t size; /* of `bytes`; 0 if nothing is cached */
	struct credential caller;
	char bytes[RPC_HEADER_CACHE_SIZE];
};

/* Works like rpc_call_parse(), and leaves the results in cache->header and cache->caller. */
bool rpc_call_parse_cached(struct buffer *record, struct rpc_header_cache *cache);

bool rpc_peek_xid(const struct buffer *record, uint32_t *xid);

/* Returns the offset of the results, or 0 if `record` is not an RPC reply. */
size_t rpc_reply_parse(struct buffer *record, struct rpc_status *status);

/* Writes a reply header and returns its size. */
size_t rpc_reply_format(char out[RPC_REPLY_HEADER_MAX], uint32_t xid, struct rpc_status status);

const char *rpc_result_text(enum rpc_result result);

/* A NAS serves NFS on this port, unless its rpcbind or the conf file names another. */
#define DEFAULT_NFS_PORT 2049

#endif
