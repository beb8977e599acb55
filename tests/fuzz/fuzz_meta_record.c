/*
 * Fuzzes a record of shared metadata, through its import into a cache. The input begins with one
 * byte for the procedure and the policy.
 */
#include <assert.h>

#include "proxy/shared_meta/host_clocks.h"
#include "proxy/shared_meta/meta_record.h"

#define NOW (1700000000 * META_SECOND)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool
check_object(void *record, size_t index, const nfs_fh3 *object, const fattr3 *attributes,
	     int64_t *age)
{
	(void)object, (void)attributes;
	return meta_record_age(record, index, age);
}

/* Caches the object with the user's permission for everything. */
static void
prime(struct meta_export *export, const struct call *call, const fattr3 *attributes)
{
	struct call access = { .proc = &procs[NFS3_ACCESS],
			       .args.access = { call->args.handle, DIR_ACCESS } };
	struct reply reply = { .results.access.ACCESS3res_u.resok = { { TRUE, { *attributes } },
								      DIR_ACCESS } };

	metacache_set_root(export, &call->args.handle);
	metacache_insert(export, &access, &reply, NOW - 2, NOW - 1);
}

static void
import(const struct call *call, struct meta_record *record, int64_t ttl)
{
	static struct host_clocks clocks;
	const fattr3 *attributes = reply_attributes(&record->reply, call->proc);
	struct metacache *cache = metacache_new(1 << 20);
	struct nas_clock *clock = nas_clock_new();
	struct meta_export *export = metacache_add_export(
		cache, 1, clock, (struct meta_policy){ true, ttl, ttl }, NULL, 0);
	struct meta_import how = { .access_at = NOW, .check = check_object, .context = record };

	if (attributes != NULL)
		prime(export, call, attributes);
	clocks.ahead[0].until = 0;
	if (host_clocks_convert(&clocks, 0, false, record->head.sent_at,
				(struct clock_pair){ NOW, NOW }, &how.times) &&
	    metacache_import(export, call, &record->reply, &how, NOW))
		assert(NOW - how.times.sent_at < ttl);
	metacache_free(cache);
	nas_clock_free(clock);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const unsigned shared[] = { NFS3_GETATTR, NFS3_ACCESS, NFS3_LOOKUP, NFS3_READLINK,
					   NFS3_READDIRPLUS };
	struct call call = { .args.handle = { { 4, "root" } } };
	struct meta_record record;

	if (size == 0)
		return 0;
	call.proc = &procs[shared[(data[0] & 0x7f) % (sizeof(shared) / sizeof(*shared))]];
	if (call.proc->id == NFS3_ACCESS)
		call.args.access.access = DIR_ACCESS;
	else if (call.proc->id == NFS3_LOOKUP)
		call.args.name.name = "name";
	else if (call.proc->id == NFS3_READDIRPLUS)
		call.args.readdirplus.maxcount = 4096;
	if (meta_record_decode(&record, &call, (const char *)data + 1, size - 1)) {
		import(&call, &record, data[0] & 0x80 ? META_FOREVER : 3600 * META_SECOND);
		reply_clear(&record.reply);
	}
	return 0;
}
