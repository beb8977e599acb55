#include "proxy/fence/write_state.h"

#include <string.h>

/* Each magic number is seven ASCII characters and the format's version. */
static const struct shm_table_format mutation_format = { UINT64_C(0x4e46532b4d555401), /* NFS+MUT */
							 sizeof(struct mutation_record), 8192 };
static const struct shm_table_format unstable_format = { UINT64_C(0x4e46532b554e5301), /* NFS+UNS */
							 sizeof(struct unstable_record), 16384 };
static const struct shm_table_format verifier_format = { UINT64_C(0x4e46532b56455201), /* NFS+VER */
							 sizeof(struct verifier_record), 4096 };

_Static_assert(sizeof(struct mutation_record) == 592 && sizeof(struct unstable_record) == 200,
	       "doc/formats.md gives the format");

size_t
write_state_size(void)
{
	return shm_table_size(&mutation_format) + shm_table_size(&unstable_format) +
	       shm_table_size(&verifier_format);
}

static struct shm_table *
open_next_table(char **memory, const struct shm_table_format *format, uint64_t boot)
{
	struct shm_table *table = shm_table_open(*memory, format, boot);

	*memory += shm_table_size(format);
	return table;
}

struct write_state
write_state_open(void *memory, uint64_t boot)
{
	struct write_state state;
	char *next = memory;

	state.mutations = open_next_table(&next, &mutation_format, boot);
	state.unstable = open_next_table(&next, &unstable_format, boot);
	state.verifiers = open_next_table(&next, &verifier_format, boot);
	return state;
}

void
write_state_close(struct write_state *state)
{
	shm_table_close(state->mutations);
	shm_table_close(state->unstable);
	shm_table_close(state->verifiers);
}

struct object_record
write_state_make_object(uint32_t export, const nfs_fh3 *handle, const struct credential *caller)
{
	struct object_record object = { .export = export,
					.anonymous = caller->anonymous,
					.uid = caller->uid,
					.gid = caller->gid,
					.group_count = caller->group_count };

	memcpy(object.groups, caller->groups, caller->group_count * sizeof(object.groups[0]));
	handle_set(&object.handle, handle);
	return object;
}

bool
write_state_object_is_valid(const struct object_record *object)
{
	return object->group_count <= CREDENTIAL_MAX_GROUPS && object->handle.size <= NFS3_FHSIZE;
}

struct credential
write_state_object_caller(const struct object_record *object)
{
	struct credential caller = { .anonymous = true };

	if (!object->anonymous) {
		credential_init_root(&caller);
		caller.uid = object->uid;
		caller.gid = object->gid;
		caller.group_count = object->group_count;
		memcpy(caller.groups, object->groups, sizeof(caller.groups));
	}
	return caller;
}
