/* Who is asking: AUTH_SYS or AUTH_NONE (RFC 5531 appendix A and section 10.1). Any thread. */
#ifndef NFS_CREDENTIAL_H
#define NFS_CREDENTIAL_H

#include <stdbool.h>
#include <stdint.h>

#define CREDENTIAL_MAX_GROUPS 16
#define CREDENTIAL_MAX_MACHINE 255

struct credential {
	uint32_t anonymous; /* AUTH_NONE: the rest is zero */
	uint32_t uid;
	uint32_t gid;
	uint32_t group_count;
	uint32_t groups[CREDENTIAL_MAX_GROUPS];
	char machine[CREDENTIAL_MAX_MACHINE + 1];
};

bool credential_equal(const struct credential *a, const struct credential *b);

/* Equal credentials have equal hashes. */
uint64_t credential_hash(const struct credential *credential);

/* This host's root, as which the daemon mounts and probes. */
void credential_init_root(struct credential *credential);

#endif
