#include "nfs/handle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/byteorder.h"

/* This bit is set in the first byte of a one-byte tag. HANDLE_ID_MASK keeps it clear in an id. */
#define SLOT_BIT 0x80U

/*
 * A packed handle has the id with its top bit set, the key of a template, a mask with a bit for
 * each pair of bytes that differs from the template, and those pairs. Its size tells it from a
 * handle with a one-byte tag, which is longer.
 */
#define PACKED_BIT (HANDLE_ID_MASK + 1)
#define PACKED_KEY_OFFSET 4
#define PACKED_MASK_OFFSET 6
#define PACKED_HEADER_SIZE 10
#define PACKED_MAX_SIZE HANDLE_LONG_MIN
#define PAIR_SIZE 2
#define PAIR_BIT(offset) (0x80000000U >> (offset) / PAIR_SIZE)

void
handle_set(struct handle *handle, const nfs_fh3 *from)
{
	assert(from->data.data_len <= NFS3_FHSIZE);
	handle->size = (uint8_t)from->data.data_len;
	if (handle->size > 0)
		memmove(handle->data, from->data.data_val, handle->size);
}

nfs_fh3
handle_view(const struct handle *handle)
{
	return (nfs_fh3){ { handle->size, (char *)handle->data } };
}

const char *
handle_format(const struct handle *handle, char text[HANDLE_TEXT_SIZE])
{
	text[0] = '\0';
	for (size_t i = 0; i < handle->size; i++)
		snprintf(text + 2 * i, 3, "%02x", (unsigned char)handle->data[i]);
	return text;
}

bool
handle_parse(struct handle *handle, const char *text)
{
	size_t digits = strlen(text);

	if (digits % 2 != 0 || digits >= HANDLE_TEXT_SIZE ||
	    strspn(text, "0123456789abcdef") != digits)
		return false;
	for (handle->size = 0; *text != '\0'; text += 2)
		handle->data[handle->size++] =
			(char)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
	return true;
}

bool
handle_equal(const nfs_fh3 *a, const nfs_fh3 *b)
{
	return a->data.data_len == b->data.data_len &&
	       memcmp(a->data.data_val, b->data.data_val, a->data.data_len) == 0;
}

bool
handle_matches(const struct handle *a, const nfs_fh3 *b)
{
	nfs_fh3 view = handle_view(a);

	return handle_equal(&view, b);
}

uint64_t
handle_hash(const nfs_fh3 *handle)
{
	return XXH3_64bits(handle->data.data_val, handle->data.data_len);
}

const struct handle_template *
handle_find_template(struct handle_tag tag, uint16_t key)
{
	for (size_t i = 0; i < tag.template_count; i++)
		if (tag.templates[i].key == key)
			return &tag.templates[i];
	return NULL;
}

/*
 * The key is a hash and not an index, so that a handle is stale if its template has been lost with
 * the export's state, and is not unpacked with another one.
 */
struct handle_template
handle_new_template(struct handle_tag tag, const struct handle *nas)
{
	struct handle_template template = { (uint16_t)XXH3_64bits(nas->data, nas->size), *nas };

	while (handle_find_template(tag, template.key) != NULL)
		template.key++;
	return template;
}

/* Returns false if `nas` has another size than the template, or differs from it too much. */
static bool
pack(uint32_t id, const struct handle_template *template, const nfs_fh3 *nas, struct handle *ours)
{
	size_t size = nas->data.data_len;
	uint32_t mask = 0;

	if (size != template->handle.size)
		return false;
	ours->size = PACKED_HEADER_SIZE;
	for (size_t at = 0; at < size; at += PAIR_SIZE) {
		size_t length = MIN(PAIR_SIZE, size - at);

		if (memcmp(nas->data.data_val + at, template->handle.data + at, length) == 0)
			continue;
		if (ours->size + length > PACKED_MAX_SIZE)
			return false;
		memcpy(ours->data + ours->size, nas->data.data_val + at, length);
		ours->size += (uint8_t)length;
		mask |= PAIR_BIT(at);
	}
	put_be32(ours->data, PACKED_BIT | id);
	put_be(ours->data + PACKED_KEY_OFFSET, template->key, sizeof(template->key));
	put_be32(ours->data + PACKED_MASK_OFFSET, mask);
	return true;
}

static bool
unpack(struct handle_tag tag, nfs_fh3 *handle, struct handle *nas)
{
	const char *data = handle->data.data_val;
	const struct handle_template *template = handle_find_template(
		tag, (uint16_t)get_be(data + PACKED_KEY_OFFSET, sizeof(uint16_t)));
	uint32_t mask = get_be32(data + PACKED_MASK_OFFSET);
	size_t used = PACKED_HEADER_SIZE;

	if (template == NULL)
		return false;
	*nas = template->handle;
	for (size_t at = 0; at < nas->size; at += PAIR_SIZE) {
		size_t length = MIN(PAIR_SIZE, nas->size - at);

		if ((mask & PAIR_BIT(at)) == 0)
			continue;
		if (used + length > handle->data.data_len)
			return false;
		memcpy(nas->data + at, data + used, length);
		used += length;
		mask &= ~PAIR_BIT(at);
	}
	if (mask != 0 || used != handle->data.data_len)
		return false;
	*handle = handle_view(nas);
	return true;
}

/* Templates come first, as an export may later gain the right to a slot or to go untagged. */
bool
handle_wrap(struct handle_tag tag, const nfs_fh3 *nas, struct handle *ours)
{
	size_t size = nas->data.data_len, tag_size;

	for (size_t i = 0; size >= HANDLE_LONG_MIN && i < tag.template_count; i++)
		if (pack(tag.id, &tag.templates[i], nas, ours))
			return true;
	if (size >= HANDLE_BARE_MIN) {
		if (size != tag.bare_size)
			return false;
		ours->size = NFS3_FHSIZE;
		ours->data[NFS3_FHSIZE - 1] = 0;
		memcpy(ours->data, nas->data.data_val, size);
		return true;
	}
	if (sizeof(tag.id) + size < NFS3_FHSIZE) {
		tag_size = sizeof(tag.id);
		put_be32(ours->data, tag.id);
	} else if (tag.slot == HANDLE_NO_SLOT) {
		return false;
	} else {
		tag_size = 1;
		ours->data[0] = (char)(SLOT_BIT | tag.slot);
	}
	memcpy(ours->data + tag_size, nas->data.data_val, size);
	ours->size = (uint8_t)(tag_size + size);
	return true;
}

bool
handle_unwrap(struct handle_tag tag, nfs_fh3 *handle, struct handle *scratch)
{
	const char *data = handle->data.data_val;
	uint32_t size = handle->data.data_len, tag_size;

	if (size == NFS3_FHSIZE) {
		if (tag.bare_size != 0)
			handle->data.data_len = tag.bare_size;
		return tag.bare_size != 0;
	}
	if (size >= PACKED_HEADER_SIZE && size <= PACKED_MAX_SIZE &&
	    get_be32(data) == (PACKED_BIT | tag.id))
		return unpack(tag, handle, scratch);
	if (size >= sizeof(tag.id) && get_be32(data) == tag.id)
		tag_size = sizeof(tag.id);
	else if (size > NFS3_FHSIZE - sizeof(tag.id) && tag.slot != HANDLE_NO_SLOT &&
		 (uint8_t)data[0] == (SLOT_BIT | tag.slot))
		tag_size = 1;
	else
		return false;
	handle->data.data_val += tag_size;
	handle->data.data_len -= tag_size;
	return true;
}
