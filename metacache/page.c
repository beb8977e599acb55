#include "metacache/page.h"

#include <string.h>

/* The client would ask for each missing one by itself. */
#define MISSING_ONE_IN 16

bool
page_copy(struct names *names, const struct call *call, struct reply *reply, bool with_handles)
{
	bool plus = call->proc->id == NFS3_READDIRPLUS, fits = true;
	struct names_cursor cursor;
	struct listing_cursor out;
	struct buffer *page;
	struct name name;
	size_t count = 0, room = listing_room(&reply->results.listing, call_payload(call));

	if (!names_seek(names, call->args.readdir.cookie, &cursor) || room < LISTING_END_SIZE ||
	    (page = buffer_new(room)) == NULL)
		return false;
	listing_create(&out, page, plus);
	while (fits && names_next(names, &cursor, &name)) {
		/* The attributes are blank as yet, and keep their room. */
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
	listing_finish(&out, fits && names->whole, &reply->results.listing);
	reply_set_record(reply, page);
	return count > 0 || (fits && names->whole);
}

struct filler {
	struct volume *volume;
	int64_t now;
	size_t count, missing;
};

static void
add_attributes(void *context, struct listing_entry *entry)
{
	struct filler *filler = context;
	struct spot spot;

	filler->count++;
	entry->attributes.attributes_follow = FALSE;
	if (!entry->handle.handle_follows || listing_entry_is(entry, ".."))
		return;
	spot = store_enter(filler->volume, &entry->handle.post_op_fh3_u.handle);
	if (spot_trusted(&spot, filler->now))
		entry->attributes = (post_op_attr){ TRUE, { node_attributes(spot.node) } };
	else
		filler->missing++;
	store_leave(&spot);
}

bool
page_add_attributes(struct volume *volume, const struct call *call, struct reply *reply,
		    bool must_serve, int64_t now)
{
	struct filler filler = { .volume = volume, .now = now };
	struct buffer *page = listing_rewrite(&reply->results.listing, true, true,
					      call_payload(call), add_attributes, &filler);

	if (page == NULL)
		return false;
	reply_set_record(reply, page);
	return must_serve || filler.missing <= 1 + filler.count / MISSING_ONE_IN;
}
