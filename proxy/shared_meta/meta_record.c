#include "proxy/shared_meta/meta_record.h"

#include <string.h>
#include <sys/param.h>

#include "metacache/users.h"
#include "nfs/byteorder.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define RECORD_FORMAT 1
#define FLAG_HAS_MARK 1
#define HEAD_SIZE (1 + 1 + 8 + 8 + 8 + CHANGE_MARK_SIZE + 4)
#define AGE_SIZE 8

/* Times and ages stay within this, so that no sum of them overflows. */
#define MAX_TIME (DAY * 365 * 146)
#define MAX_AGE (DAY * 365 * 50)

static char *
put_credential(char *at, const struct credential *caller)
{
	struct meta_user user = users_key(caller);

	at = put_be32(put_be32(put_be(at, user.anonymous, 1), user.uid), user.gid);
	for (uint32_t i = 0; i < user.group_count; i++)
		at = put_be32(at, user.groups[i]);
	return at;
}

size_t
meta_record_subject(const struct call *call, uint64_t path_hash, uint32_t allowed,
		    char subject[META_SUBJECT_MAX_SIZE])
{
	const union proc_args *args = &call->args;
	char *at = put_be64(put_be(subject, call->proc->id, 1), path_hash);

	at = put_be(at, args->handle.data.data_len, 1);
	at = mempcpy(at, args->handle.data.data_val, args->handle.data.data_len);
	if (call->proc->id == NFS3_ACCESS) {
		at = put_be32(put_be32(at, args->access.access), allowed);
		at = put_credential(at, &call->caller);
	} else if (call->proc->id == NFS3_LOOKUP) {
		if (strlen(args->name.name) > NAME_MAX)
			return 0;
		at = mempcpy(at, args->name.name, strlen(args->name.name));
	} else if (call->proc->id == NFS3_READDIRPLUS && args->readdirplus.cookie != 0) {
		at = mempcpy(put_be64(at, args->readdirplus.cookie), args->readdirplus.cookieverf,
			     NFS3_COOKIEVERFSIZE);
	}
	return (size_t)(at - subject);
}

static size_t
count_objects(const struct call *call, struct reply *reply)
{
	struct listing_cursor cursor;
	struct listing_entry entry;
	size_t count = 1;

	if (call->proc->id != NFS3_READDIRPLUS || reply_status(reply) != NFS3_OK)
		return count + (reply_parts(reply, call->proc).child != NULL);
	for (listing_open(&cursor, &reply->results.listing, true); listing_next(&cursor, &entry);)
		count++;
	return count;
}

static char *
put_age(char *at, const nfs_fh3 *object, const fattr3 *attributes, meta_age_fn *age_of,
	void *context)
{
	int64_t age = 0;

	if (attributes != NULL && object->data.data_len > 0)
		age = age_of(context, object, attributes);
	return put_be64(at, (uint64_t)MAX(MIN(age, MAX_AGE), -MAX_AGE));
}

static char *
put_ages(char *at, const struct call *call, struct reply *reply, meta_age_fn *age_of, void *context)
{
	struct reply_parts parts = reply_parts(reply, call->proc);
	struct listing_cursor cursor;
	struct listing_entry entry;

	at = put_age(at, &call->args.handle, reply_attributes(reply, call->proc), age_of, context);
	if (parts.child != NULL)
		return put_age(at, parts.child, reply_optional_attributes(parts.child_attributes),
			       age_of, context);
	if (call->proc->id != NFS3_READDIRPLUS || reply_status(reply) != NFS3_OK)
		return at;
	for (listing_open(&cursor, &reply->results.listing, true); listing_next(&cursor, &entry);)
		at = put_age(at, &entry.handle.post_op_fh3_u.handle,
			     reply_optional_attributes(&entry.attributes), age_of, context);
	return at;
}

struct buffer *
meta_record_encode(const struct meta_record_head *head, const struct call *call,
		   struct reply *reply, meta_age_fn *age_of, void *context)
{
	_Alignas(uint32_t) char start[REPLY_HEAD_MAX];
	struct iovec tail;
	size_t start_size = reply_encode(reply, call->proc, 0, start, &tail);
	size_t count = count_objects(call, reply);
	struct buffer *record =
		must(buffer_new(HEAD_SIZE + count * AGE_SIZE + start_size + tail.iov_len));
	char *at = put_be(record->data, RECORD_FORMAT, 1);

	at = put_be(at, head->has_mark ? FLAG_HAS_MARK : 0, 1);
	at = put_be64(put_be64(at, head->run_id), (uint64_t)head->sent_at);
	at = mempcpy(put_be64(at, head->generation), head->mark.bytes, CHANGE_MARK_SIZE);
	at = put_be32(at, (uint32_t)count);
	/* Each object is evidence of the NAS's clock, so a second pass finds greater ages. */
	if (count > 1)
		put_ages(at, call, reply, age_of, context);
	at = mempcpy(put_ages(at, call, reply, age_of, context), start, start_size);
	if (tail.iov_len > 0)
		memcpy(at, tail.iov_base, tail.iov_len);
	return record;
}

bool
meta_record_decode(struct meta_record *record, const struct call *call, const char *bytes,
		   size_t size)
{
	struct meta_record_head *head = &record->head;
	struct buffer *message;
	size_t start;
	bool decoded;

	if (size < HEAD_SIZE || bytes[0] != RECORD_FORMAT || (bytes[1] & ~FLAG_HAS_MARK) != 0)
		return false;
	*head = (struct meta_record_head){ .has_mark = bytes[1] != 0,
					   .run_id = get_be64(bytes + 2),
					   .sent_at = (int64_t)get_be64(bytes + 10),
					   .generation = get_be64(bytes + 18) };
	memcpy(head->mark.bytes, bytes + 26, CHANGE_MARK_SIZE);
	record->age_count = get_be32(bytes + HEAD_SIZE - 4);
	record->ages = bytes + HEAD_SIZE;
	if (head->sent_at < 0 || head->sent_at > MAX_TIME ||
	    record->age_count > (size - HEAD_SIZE) / AGE_SIZE)
		return false;
	start = HEAD_SIZE + record->age_count * AGE_SIZE;
	message = must(buffer_copy(bytes + start, size - start));
	decoded = reply_decode(&record->reply, call, message);
	buffer_release(message);
	return decoded;
}

bool
meta_record_age(const struct meta_record *record, size_t index, int64_t *age)
{
	if (index >= record->age_count)
		return false;
	*age = (int64_t)get_be64(record->ages + index * AGE_SIZE);
	return *age >= -MAX_AGE && *age <= MAX_AGE;
}
