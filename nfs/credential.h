/*
 * The credential of a call, which is AUTH_SYS or AUTH_NONE (RFC 5531 appendix A and section 10.1).
 * Any thread may call these functions.
 */
#ifndef NFS_CREDENTIAL_H
#define NFS_CREDENTIAL_H

#include <stdbool.h>
#include <stdint.h>

#define CREDENTIAL_MAX_GROUPS 16
#define CREDENTIAL_MAX_MACHINE 255

struct credential {
	uint32_t anonymous; /* set for AUTH_NONE, with all other fields zero */
	uint32_t uid;
	uint32_t gid;
	uint32_t group_count;
	uint32_t groups[CREDENTIAL_MAX_GROUPS];
	char machine[CREDENTIAL_MAX_MACHINE + 1];
};

bool credential_equal(const struct credential *a, const struct credential *b);

/* Returns the same hash for any two credentials that credential_equal() accepts. */
uint64_t credential_hash(const struct credential *credential);

/* Sets `credential` to root on this host, which the daemon uses to mount and to probe. */
void credential_init_root(struct credential *credential);

#endif
