#include "nfs/credential.h"

#include <stddef.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static size_t
ids_size(const struct credential *credential)
{
	return offsetof(struct credential, groups) + credential->group_count * sizeof(uint32_t);
}

bool
credential_equal(const struct credential *a, const struct credential *b)
{
	return memcmp(a, b, ids_size(a)) == 0 && strcmp(a->machine, b->machine) == 0;
}

uint64_t
credential_hash(const struct credential *credential)
{
	return XXH3_64bits_withSeed(credential->machine, strlen(credential->machine),
				    XXH3_64bits(credential, ids_size(credential)));
}

void
credential_init_root(struct credential *credential)
{
	*credential = (struct credential){ 0 };
	if (gethostname(credential->machine, CREDENTIAL_MAX_MACHINE) != 0)
		credential->machine[0] = '\0';
}
