#include "nfs/listing.h"

#include <string.h>

uint32_t
zdr_listing(ZDR *zdr, struct listing *listing)
{
	if (!zdr_nfsstat3(zdr, &listing->status) ||
	    !zdr_post_op_attr(zdr, &listing->dir_attributes))
		return FALSE;
	if (listing->status != NFS3_OK)
		return TRUE;
	if (!zdr_cookieverf3(zdr, listing->verifier))
		return FALSE;
	if (zdr->x_op == ZDR_DECODE) {
		listing->entries = zdr->buf + zdr->pos;
		listing->size = (uint32_t)(zdr->size - zdr->pos);
	}
	return TRUE;
}

static bool
zdr_entry(struct listing_cursor *cursor, struct listing_entry *entry)
{
	ZDR *zdr = &cursor->zdr;

	if (!zdr_fileid3(zdr, &entry->fileid) ||
	    !zdr_bytes(zdr, &entry->name, &entry->name_size, WIRE_MAX_STRING) ||
	    !zdr_cookie3(zdr, &entry->cookie))
		return false;
	return !cursor->plus ||
	       (zdr_post_op_attr(zdr, &entry->attributes) && zdr_post_op_fh3(zdr, &entry->handle));
}

void
listing_open(struct listing_cursor *cursor, const struct listing *listing, bool plus)
{
	*cursor = (struct listing_cursor){ .plus = plus };
	zdrmem_create(&cursor->zdr, listing->entries, listing->size, ZDR_DECODE);
}

bool
listing_next(struct listing_cursor *cursor, struct listing_entry *entry)
{
	bool_t more = FALSE, eof = FALSE;

	*entry = (struct listing_entry){ 0 };
	if (zdr_bool(&cursor->zdr, &more) && more)
		return zdr_entry(cursor, entry);
	cursor->eof = zdr_bool(&cursor->zdr, &eof) && eof;
	return false;
}

size_t
listing_capacity(const struct listing *listing, uint32_t count)
{
	/* RFC 1813 does not count the status word, but some clients do, so we count it. */
	size_t head = 4 + 4 + NFS3_COOKIEVERFSIZE;

	if (listing->dir_attributes.attributes_follow)
		head += FATTR_SIZE;
	return count > head ? (count - head) & ~(size_t)3 : 0;
}

void
listing_create(struct listing_cursor *cursor, struct buffer *buffer, bool plus)
{
	assert(buffer->size >= LISTING_END_SIZE && buffer->size % 4 == 0);
	*cursor = (struct listing_cursor){ .plus = plus };
	zdrmem_create(&cursor->zdr, buffer->data, buffer->size - LISTING_END_SIZE, ZDR_ENCODE);
}

bool
listing_add(struct listing_cursor *cursor, struct listing_entry *entry)
{
	uint32_t start = zdr_getpos(&cursor->zdr);
	bool_t more = TRUE;

	if (zdr_bool(&cursor->zdr, &more) && zdr_entry(cursor, entry))
		return true;
	zdr_setpos(&cursor->zdr, start);
	return false;
}

void
listing_finish(struct listing_cursor *cursor, bool eof, struct listing *listing)
{
	bool_t more = FALSE, at_end = eof;

	cursor->zdr.size += LISTING_END_SIZE;
	zdr_bool(&cursor->zdr, &more);
	zdr_bool(&cursor->zdr, &at_end);
	listing->entries = cursor->zdr.buf;
	listing->size = zdr_getpos(&cursor->zdr);
}

bool
listing_entry_is(const struct listing_entry *entry, const char *name)
{
	return entry->name_size == strlen(name) && memcmp(entry->name, name, entry->name_size) == 0;
}

struct buffer *
listing_rewrite(struct listing *listing, bool from_plus, bool to_plus, uint32_t count,
		listing_edit_fn *edit, void *context)
{
	size_t capacity = listing_capacity(listing, count);
	struct buffer *entries =
		buffer_new(capacity > LISTING_END_SIZE ? capacity : LISTING_END_SIZE);
	struct listing_cursor in, out;
	struct listing_entry entry;
	bool all_fit = true;

	if (entries == NULL)
		return NULL;
	listing_open(&in, listing, from_plus);
	listing_create(&out, entries, to_plus);
	while (all_fit && listing_next(&in, &entry)) {
		if (edit != NULL)
			edit(context, &entry);
		all_fit = listing_add(&out, &entry);
	}
	listing_finish(&out, all_fit && in.eof, listing);
	if (listing->size > capacity || (!all_fit && listing->size == LISTING_END_SIZE))
		listing->status = NFS3ERR_TOOSMALL;
	return entries;
}
