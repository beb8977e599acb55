#include "metacache/readdir_page.h"

#include <string.h>

/*
 * A page is a miss if more than about one in this many entries lacks attributes, because the client
 * would fetch each of those with a call of its own.
 */
#define MISSING_ATTRS_DIVISOR 16

bool
readdir_page_copy(struct names *names, const struct call *call, struct reply *reply,
		  bool with_handles)
{
	bool plus = call->proc->id == NFS3_READDIRPLUS, fits = true;
	struct names_cursor cursor;
	struct listing_cursor out;
	struct buffer *page;
	struct name_entry name;
	size_t count = 0,
	       capacity = listing_capacity(&reply->results.listing, call_payload_size(call));

	if (!names_seek(names, call->args.readdir.cookie, &cursor) || capacity < LISTING_END_SIZE ||
	    (page = buffer_new(capacity)) == NULL)
		return false;
	listing_create(&out, page, plus);
	while (fits && names_next(names, &cursor, &name)) {
		/* Blank attributes reserve the space for readdir_page_add_attributes(). */
		struct listing_entry entry = {
			.fileid = name.fileid,
			.name = (char *)name.text,
			.name_size = (uint32_t)name.size,
			.cookie = name.cookie,
			.attributes.attributes_follow = TRUE,
			.handle = { with_handles && name.handle.data.data_len > 0, { name.handle } }
		};

		fits = listing_add(&out, &entry);
		count += fits;
	}
	memcpy(reply->results.listing.verifier, names->verifier, sizeof(names->verifier));
	listing_finish(&out, fits && names->complete, &reply->results.listing);
	reply_set_record(reply, page);
	return count > 0 || (fits && names->complete);
}

struct readdir_fill {
	struct meta_export *export;
	int64_t now;
	size_t count, missing;
};

static void
add_attributes(void *context, struct listing_entry *entry)
{
	struct readdir_fill *fill = context;
	struct locked_inode locked;

	fill->count++;
	entry->attributes.attributes_follow = FALSE;
	if (!entry->handle.handle_follows || listing_entry_is(entry, ".."))
		return;
	locked = icache_lock(fill->export, &entry->handle.post_op_fh3_u.handle);
	if (icache_attrs_valid(&locked, fill->now))
		entry->attributes = (post_op_attr){ TRUE, { inode_attributes(locked.inode) } };
	else
		fill->missing++;
	icache_unlock(&locked);
}

bool
readdir_page_add_attributes(struct meta_export *export, const struct call *call,
			    struct reply *reply, bool must_serve, int64_t now)
{
	struct readdir_fill fill = { .export = export, .now = now };
	struct buffer *page = listing_rewrite(&reply->results.listing, true, true,
					      call_payload_size(call), add_attributes, &fill);

	if (page == NULL)
		return false;
	reply_set_record(reply, page);
	return must_serve || fill.missing <= 1 + fill.count / MISSING_ATTRS_DIVISOR;
}
