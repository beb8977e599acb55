/* The headers of RPC calls and replies (RFC 5531 section 9), through libtirpc. Any thread. */
#ifndef NFS_RPC_H
#define NFS_RPC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nfs/buffer.h"
#include "nfs/credential.h"

#define RPC_REPLY_HEADER_MAX 32
#define RPC_MEMO_SIZE 256

/* What the RPC layer says of a call. Only VERDICT_RAN has results. */
enum rpc_verdict {
	VERDICT_RAN,
	VERDICT_NO_PROGRAM,
	VERDICT_NO_VERSION,
	VERDICT_NO_PROCEDURE,
	VERDICT_GARBAGE,
	VERDICT_SYSTEM_ERROR,
	VERDICT_NOT_RPC_2,
	VERDICT_DENIED,
};

/* Values of auth_stat. */
#define DENIED_BAD_CREDENTIAL 1
#define DENIED_TOO_WEAK 5

struct rpc_status {
	enum rpc_verdict verdict;
	uint32_t low, high; /* the versions on offer, after a mismatch */
	uint32_t why;       /* after VERDICT_DENIED */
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
struct rpc_memo {
	struct rpc_header header;
	size_t size; /* of the bytes; 0 for none */
	struct credential caller;
	char bytes[RPC_MEMO_SIZE];
};

/* The same, leaving both in the memo. */
bool rpc_call_recall(struct buffer *record, struct rpc_memo *memo);

bool rpc_peek_xid(const struct buffer *record, uint32_t *xid);

/* Returns where the results begin, or 0 for what is no RPC reply. */
size_t rpc_reply_parse(struct buffer *record, struct rpc_status *status);

/* Returns the header's size. */
size_t rpc_reply_format(char out[RPC_REPLY_HEADER_MAX], uint32_t xid, struct rpc_status status);

const char *rpc_verdict_text(enum rpc_verdict verdict);

#endif
