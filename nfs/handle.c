#include "nfs/handle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "nfs/byteorder.h"

/* This bit is set in the first byte of a one-byte tag. HANDLE_ID_MASK keeps it clear in an id. */
#define SLOT_BIT 0x80U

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

bool
handle_wrap(struct handle_tag tag, const nfs_fh3 *nas, struct handle *ours)
{
	size_t size = nas->data.data_len, tag_size;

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
handle_unwrap(struct handle_tag tag, nfs_fh3 *handle)
{
	const char *data = handle->data.data_val;
	uint32_t size = handle->data.data_len, tag_size;

	if (size == NFS3_FHSIZE) {
		if (tag.bare_size != 0)
			handle->data.data_len = tag.bare_size;
		return tag.bare_size != 0;
	}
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
