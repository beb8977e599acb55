#include "nfs/version.h"

#include <xxhash.h>

#include "nfs/byteorder.h"

static bool
has_size_and_times(const fattr3 *attributes, wcc_attr other)
{
	return attributes->size == other.size &&
	       nfstime_compare(attributes->mtime, other.mtime) == 0 &&
	       nfstime_compare(attributes->ctime, other.ctime) == 0;
}

bool
version_same_data(const fattr3 *a, const fattr3 *b)
{
	return a->fileid == b->fileid &&
	       has_size_and_times(a, (wcc_attr){ b->size, b->mtime, b->ctime });
}

bool
version_equal(const fattr3 *a, const fattr3 *b)
{
	return version_same_data(a, b) && a->mode == b->mode && a->uid == b->uid &&
	       a->gid == b->gid && a->nlink == b->nlink && a->type == b->type;
}

bool
version_matches_pre_op(const fattr3 *attributes, const pre_op_attr *before)
{
	return before != NULL && before->attributes_follow &&
	       has_size_and_times(attributes, before->pre_op_attr_u.attributes);
}

static void *
put_time(void *to, nfstime3 time)
{
	return put_be32(put_be32(to, time.seconds), time.nseconds);
}

void *
version_pack(void *to, const fattr3 *attributes)
{
	to = put_be64(to, attributes->fileid);
	to = put_be64(to, attributes->size);
	to = put_time(to, attributes->mtime);
	return put_time(to, attributes->ctime);
}

uint64_t
version_hash(const fattr3 *attributes)
{
	uint32_t words[5 + VERSION_PACKED_SIZE / 4] = { attributes->mode, attributes->uid,
							attributes->gid, attributes->nlink,
							attributes->type };

	version_pack(words + 5, attributes);
	return XXH3_64bits(words, sizeof(words));
}
