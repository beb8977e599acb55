#include "proxy/cluster/tier.h"

#include <xxhash.h>

#include "proxy/lib/memory.h"

struct tier_file
tier_describe_file(const struct tier_ctx *ctx, nfs_fh3 handle, const fattr3 *attributes)
{
	return (struct tier_file){ ctx->tier->secret, ctx->export->config->cluster_name, handle,
				   attributes };
}

static size_t
write_seq_index(const nfs_fh3 *handle)
{
	return XXH3_64bits(handle->data.data_val, handle->data.data_len) % TIER_WRITE_SEQ_COUNT;
}

unsigned
tier_write_seq(const struct tier *tier, const nfs_fh3 *handle)
{
	return tier->write_seqs[write_seq_index(handle)];
}

void
tier_bump_write_seq(struct tier *tier, const nfs_fh3 *handle)
{
	tier->write_seqs[write_seq_index(handle)]++;
}

json_t *
tier_report(const struct tier *tier)
{
	/* clang-format off */
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
			      "hits", (json_int_t)tier->hits,
			      "misses", (json_int_t)tier->misses,
			      "hit_bytes", (json_int_t)tier->hit_bytes,
			      "stored_bytes", (json_int_t)tier->stored_bytes,
			      "not_admitted", (json_int_t)tier->not_admitted,
			      "waits", (json_int_t)tier->waits,
			      "rejected", (json_int_t)tier->rejected));
	/* clang-format on */
}
