#include "tests/unit/metacache/meta_fixture.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "metacache/import.h"

#define EXPORT_ID 7
#define PAGE_SIZE 32768

struct meta_fixture fixture;

nfs_fh3
fh(const char *handle)
{
	return (nfs_fh3){ { (u_int)strlen(handle), (char *)handle } };
}

void
fixture_open(uint64_t limit, struct meta_policy policy, const struct subtree_rule *rules,
	     size_t count)
{
	int64_t now = fixture.now != 0 ? fixture.now + 1 : START;
	nfs_fh3 root = fh("/");

	fixture_close(NULL);
	fixture = (struct meta_fixture){ metacache_new(limit),
					 .now = now,
					 .uid = 1,
					 .ctime = START - 7 * DAY + 1,
					 .mode = 0755,
					 .clock = nas_clock_new(),
					 .age = 6 * DAY };
	nas_clock_observe(fixture.clock,
			  &(fattr3){ .ctime = { 1, 1 }, .atime = { now / META_SECOND, 1 } },
			  NAS_CLOCK_ACCESSED, 0, now);
	fixture.export =
		metacache_add_export(fixture.cache, EXPORT_ID, fixture.clock, policy, rules, count);
	metacache_set_root(fixture.export, &root);
}

int
fixture_close(void **state)
{
	(void)state;
	if (fixture.cache != NULL)
		metacache_free(fixture.cache);
	nas_clock_free(fixture.clock);
	fixture = (struct meta_fixture){ 0 };
	return 0;
}

static post_op_attr
attributes_of(const char *handle)
{
	nfstime3 time = { (u_int)(fixture.ctime / META_SECOND),
			  (u_int)(fixture.ctime % META_SECOND) };
	bool dir = handle[0] == '/';

	return (post_op_attr){ TRUE,
			       { { .type = dir ? NF3DIR : NF3REG,
				   .mode = fixture.mode,
				   .nlink = 1,
				   .uid = fixture.owner,
				   .size = dir ? 0 : fixture.size,
				   .mtime = time,
				   .ctime = time } } };
}

static struct call
call_on(unsigned proc, const char *handle, const char *name)
{
	return (struct call){ .proc = &procs[proc],
			      .args.name = { fh(handle), (char *)name },
			      .caller.uid = fixture.uid };
}

static void
add_attributes(const struct call *call, struct reply *reply)
{
	post_op_attr *after = reply_parts(reply, call->proc).after[0];

	if (after != NULL)
		*after = attributes_of(call->args.handle.data.data_val);
}

static bool
get_age(void *context, size_t index, const nfs_fh3 *object, const fattr3 *attributes, int64_t *age)
{
	(void)context, (void)index, (void)object, (void)attributes;
	*age = fixture.age;
	return true;
}

static bool
import_reply(const struct call *call, struct reply *reply, int64_t ago)
{
	int64_t now = ++fixture.now;
	struct meta_import import = { .times = { now - ago, now - ago + 2 * IMPORT_CLOCK_SKEW },
				      .access_at = now,
				      .check = get_age };
	bool answers;

	add_attributes(call, reply);
	answers = metacache_import(fixture.export, call, reply, &import, now);
	reply_clear(reply);
	return answers;
}

static void
insert_reply(const struct call *call, struct reply *reply)
{
	int64_t sent_at = fixture.sent_at != 0 ? fixture.sent_at : ++fixture.now;

	add_attributes(call, reply);
	metacache_insert(fixture.export, call, reply, sent_at, ++fixture.now);
	reply_clear(reply);
}

void
insert_getattr(const char *handle)
{
	struct call call = call_on(NFS3_GETATTR, handle, NULL);
	struct reply reply = { 0 };

	reply.results.getattr.GETATTR3res_u.resok.obj_attributes =
		attributes_of(handle).post_op_attr_u.attributes;
	insert_reply(&call, &reply);
}

static struct reply
lookup_reply(const char *child)
{
	struct reply reply = { 0 };

	if (child != NULL)
		reply.results.lookup.LOOKUP3res_u.resok =
			(LOOKUP3resok){ .object = fh(child),
					.obj_attributes = attributes_of(child) };
	else
		reply.results.status = NFS3ERR_NOENT;
	return reply;
}

void
insert_lookup(const char *dir, const char *name, const char *child)
{
	struct call call = call_on(NFS3_LOOKUP, dir, name);
	struct reply reply = lookup_reply(child);

	insert_reply(&call, &reply);
}

bool
import_lookup(const char *dir, const char *name, const char *child, int64_t ago)
{
	struct call call = call_on(NFS3_LOOKUP, dir, name);
	struct reply reply = lookup_reply(child);

	return import_reply(&call, &reply, ago);
}

bool
import_access(const char *handle, uint32_t allowed, int64_t ago)
{
	struct call call = call_on(NFS3_ACCESS, handle, NULL);
	struct reply reply = { .results.access.ACCESS3res_u.resok.access = allowed };

	call.args.access.access = ACCESS3_READ | ACCESS3_LOOKUP;
	return import_reply(&call, &reply, ago);
}

void
insert_access(const char *handle, uint32_t allowed)
{
	struct call call = call_on(NFS3_ACCESS, handle, NULL);
	struct reply reply = { 0 };

	call.args.access.access = ACCESS3_READ | ACCESS3_LOOKUP;
	reply.results.access.ACCESS3res_u.resok.access = allowed;
	insert_reply(&call, &reply);
}

void
insert_readlink(const char *handle, const char *target)
{
	struct call call = call_on(NFS3_READLINK, handle, NULL);
	struct reply reply = { 0 };

	reply.results.readlink.READLINK3res_u.resok.data = (char *)target;
	insert_reply(&call, &reply);
}

/* Builds the lists that `mask` selects, in wire form. The caller releases the buffer. */
static struct buffer *
make_lists(uint32_t mask, uint32_t named_uid)
{
	uint32_t words[16];
	size_t count = 0;

	for (int is_default = 0; is_default < 2; is_default++) {
		uint32_t flag = is_default ? NFSACL_TYPE_DEFAULT : 0;
		bool asked = (mask & (is_default ? ACL_MASK_DEFAULT : ACL_MASK_ACCESS)) != 0;
		const uint32_t list[] = { 2,
					  2,
					  NFSACL_TYPE_USER_OBJ | flag,
					  fixture.owner,
					  6,
					  NFSACL_TYPE_USER | flag,
					  named_uid,
					  4 };

		for (size_t i = 0; i < (asked ? COUNT(list) : 2); i++)
			words[count++] = asked ? htonl(list[i]) : 0;
	}
	return buffer_copy(words, count * sizeof(words[0]));
}

void
insert_acl(const char *handle, uint32_t mask, uint32_t named_uid)
{
	struct call call = call_on(PROC_GETACL, handle, NULL);
	struct reply reply = { .record = make_lists(mask, named_uid) };

	reply.results.acl.mask = call.args.getacl.mask = mask;
	reply.results.acl.lists = (struct acl_lists){ reply.record->data, reply.record->size };
	insert_reply(&call, &reply);
}

void
insert_acl_error(const char *handle, nfsstat3 status, enum rpc_result result)
{
	struct call call = call_on(PROC_GETACL, handle, NULL);
	struct reply reply = { .rpc.result = result, .results.status = status };

	call.args.getacl.mask = ACL_MASK_ACCESS;
	fixture.now += 2;
	metacache_insert(fixture.export, &call, &reply, fixture.now - 1, fixture.now);
}

void
insert_listing(const char *dir, const char *const *names, size_t count)
{
	struct call call = call_on(NFS3_READDIRPLUS, dir, NULL);
	struct reply reply = { .record = buffer_new(PAGE_SIZE) };
	struct listing_cursor cursor;

	listing_create(&cursor, reply.record, true);
	for (size_t i = 0; i < count; i++) {
		struct listing_entry entry = { .name = (char *)names[i],
					       .name_size = (uint32_t)strlen(names[i]),
					       .cookie = i + 1,
					       .attributes = attributes_of(names[i]),
					       .handle = { TRUE, { fh(names[i]) } } };

		assert_true(listing_add(&cursor, &entry));
	}
	listing_finish(&cursor, true, &reply.results.listing);
	insert_reply(&call, &reply);
}

/* The reply shows the same times before and after, which is the hardest case for the cache. */
static void
run_mutation(struct call *call, struct reply *reply, const char *name_handle)
{
	const nfs_fh3 *handles[] = { &call->args.handle, call_second_handle(call) };
	struct reply_parts parts = reply_parts(reply, call->proc);
	nfs_fh3 object = fh(name_handle);
	struct handle objects[2] = { 0 };
	int64_t sent_at = ++fixture.now;

	handle_set(&objects[0], &object);
	for (size_t i = 0; i < 2 && handles[i] != NULL; i++) {
		const fattr3 *after = &parts.after[i]->post_op_attr_u.attributes;

		*parts.after[i] = attributes_of(handles[i]->data.data_val);
		if (parts.before[i] != NULL)
			*parts.before[i] =
				(pre_op_attr){ TRUE, { { 0, after->mtime, after->ctime } } };
	}
	metacache_begin_mutation(fixture.export, call);
	metacache_end_mutation(fixture.export, call, reply, objects, sent_at, ++fixture.now);
}

void
do_write(const char *handle)
{
	struct call call = call_on(NFS3_WRITE, handle, NULL);

	run_mutation(&call, &(struct reply){ 0 }, "");
}

void
do_setacl(const char *handle)
{
	struct call call = call_on(PROC_SETACL, handle, NULL);

	run_mutation(&call, &(struct reply){ 0 }, "");
}

void
do_create(const char *dir, const char *name)
{
	struct call call = call_on(NFS3_CREATE, dir, name);
	struct reply reply = { 0 };

	call.args.create.how.mode = GUARDED;
	reply.results.create.CREATE3res_u.resok.obj = (post_op_fh3){ TRUE, { fh(name) } };
	reply.results.create.CREATE3res_u.resok.obj_attributes = attributes_of(name);
	run_mutation(&call, &reply, "");
}

void
do_refused_truncation(const char *dir, const char *name)
{
	struct call call = call_on(NFS3_CREATE, dir, name);

	call.args.create.how.createhow3_u.obj_attributes.size.set_it = TRUE;
	run_mutation(&call, &(struct reply){ .results.status = NFS3ERR_ACCES }, "");
}

void
do_remove(const char *dir, const char *name)
{
	struct call call = call_on(NFS3_REMOVE, dir, name);

	run_mutation(&call, &(struct reply){ 0 }, name);
}

void
do_rename(const char *from, const char *to, const char *name, const char *object)
{
	struct call call = call_on(NFS3_RENAME, from, name);

	call.args.rename.to = (diropargs3){ fh(to), (char *)name };
	run_mutation(&call, &(struct reply){ 0 }, object);
}

static bool
lookup_call(const struct call *call, struct reply *reply)
{
	struct meta_hints hints;

	*reply = (struct reply){ 0 };
	return metacache_lookup(fixture.export, call, reply, &hints, ++fixture.now);
}

int64_t
cached_size(const char *handle)
{
	struct call call = call_on(NFS3_GETATTR, handle, NULL);
	struct reply reply;

	return lookup_call(&call, &reply) ? (int64_t)reply_attributes(&reply, call.proc)->size
					  : MISS;
}

int64_t
cached_lookup(const char *dir, const char *name)
{
	struct call call = call_on(NFS3_LOOKUP, dir, name);
	struct reply reply;
	int64_t status = lookup_call(&call, &reply) ? (int64_t)reply_status(&reply) : MISS;

	reply_clear(&reply);
	return status;
}

int64_t
cached_access(const char *handle)
{
	struct call call = call_on(NFS3_ACCESS, handle, NULL);
	struct reply reply;

	call.args.access.access = ACCESS3_READ | ACCESS3_LOOKUP;
	return lookup_call(&call, &reply) ? (int64_t)reply.results.access.ACCESS3res_u.resok.access
					  : MISS;
}

bool
access_reply_is_cached(const char *handle, uint32_t allowed)
{
	struct call call = call_on(NFS3_ACCESS, handle, NULL);
	struct reply reply = { .results.access.ACCESS3res_u.resok.access = allowed };
	struct meta_hints hints;

	call.args.access.access = FILE_ACCESS | ACCESS3_LOOKUP | ACCESS3_DELETE;
	insert_reply(&call, &reply);
	if (!metacache_lookup(fixture.export, &call, &reply, &hints, ++fixture.now))
		return false;
	assert_int_equal(reply.results.access.ACCESS3res_u.resok.access, allowed);
	return !hints.only_if_offline;
}

int64_t
cached_acl_user(const char *handle, uint32_t mask)
{
	struct call call = call_on(PROC_GETACL, handle, NULL);
	struct buffer *expected;
	struct reply reply;
	uint32_t answer;

	call.args.getacl.mask = mask;
	if (!lookup_call(&call, &reply))
		return MISS;
	answer = reply_reported_status(&reply, call.proc);
	if (answer == NFS3_OK) {
		struct acl_lists lists = reply.results.acl.lists;

		memcpy(&answer, lists.data + (mask == ACL_MASK_DEFAULT ? 32 : 24), sizeof(answer));
		answer = ntohl(answer);
		expected = make_lists(mask, answer);
		assert_int_equal(reply.results.acl.mask, mask);
		assert_int_equal(lists.size, expected->size);
		assert_memory_equal(lists.data, expected->data, lists.size);
		buffer_release(expected);
	}
	reply_clear(&reply);
	return answer;
}

const char *
cached_readlink(const char *handle)
{
	static char target[64];
	struct call call = call_on(NFS3_READLINK, handle, NULL);
	struct reply reply;

	if (!lookup_call(&call, &reply))
		return "miss";
	snprintf(target, sizeof(target), "%s", reply.results.readlink.READLINK3res_u.resok.data);
	reply_clear(&reply);
	return target;
}

const char *
cached_names(const char *dir, uint64_t *cookie, size_t max)
{
	static char text[256];
	struct call call = call_on(NFS3_READDIR, dir, NULL);
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct reply reply;

	call.args.readdir.cookie = *cookie;
	call.args.readdir.count = PAGE_SIZE;
	if (!lookup_call(&call, &reply))
		return "miss";
	text[0] = '\0';
	listing_open(&cursor, &reply.results.listing, false);
	for (size_t i = 0; i < max && listing_next(&cursor, &entry); i++) {
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%.*s",
			 i > 0 ? " " : "", (int)entry.name_size, entry.name);
		*cookie = entry.cookie;
	}
	reply_clear(&reply);
	return text;
}
