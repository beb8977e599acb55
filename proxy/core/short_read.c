#include "proxy/core/short_read.h"

#include <string.h>

#include "nfs/version.h"

bool
read_reply_matches_version(const struct request *read, const fattr3 *expected)
{
	const READ3resok *ok = &read->reply.results.read.READ3res_u.resok;

	return ok->file_attributes.attributes_follow &&
	       version_equal(&ok->file_attributes.post_op_attr_u.attributes, expected) &&
	       ok->count > 0 &&
	       (!ok->eof || read->call.args.read.offset + ok->count == expected->size);
}

bool
short_read_collect(struct request *read, char *data, uint64_t data_offset)
{
	const READ3resok *ok = &read->reply.results.read.READ3res_u.resok;
	READ3args *args = &read->call.args.read;
	bool more = ok->count > 0 && ok->count < args->count && !ok->eof;

	assert(ok->count <= args->count); /* reply_decode() has checked it */
	if (ok->count > 0)
		memcpy(data + (args->offset - data_offset), ok->data.data_val, ok->count);
	args->offset += ok->count;
	args->count -= ok->count;
	request_reset(read);
	return more;
}
