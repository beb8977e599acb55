/*
 * File handles. The client gets the NAS's own handle with a tag in front that names the export. A
 * handle that leaves no room for a tag is shortened by the bytes that it shares with a template.
 * Clients keep handles across upgrades, so the layout in formats.md must never change. Any thread
 * may call these functions.
 */
#ifndef NFS_HANDLE_H
#define NFS_HANDLE_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

#define HANDLE_ID_MASK 0x7fffffffU
#define HANDLE_SLOTS 128
#define HANDLE_NO_SLOT HANDLE_SLOTS

/*
 * A NAS handle of HANDLE_LONG_MIN bytes or more has no space for the four-byte tag. One of
 * HANDLE_BARE_MIN bytes or more has no space for any tag.
 */
#define HANDLE_LONG_MIN 60
#define HANDLE_BARE_MIN 63

/* Unlike an nfs_fh3, a struct handle owns its bytes. */
struct handle {
	uint8_t size;
	char data[NFS3_FHSIZE];
};

/* A NAS handle. Others of its size are shortened to the bytes in which they differ from it. */
struct handle_template {
	uint16_t key; /* names the template in our handles; unique within an export */
	struct handle handle;
};

#define HANDLE_MAX_TEMPLATES 256

struct handle_tag {
	uint32_t id;       /* the four-byte tag */
	uint8_t slot;      /* the one-byte tag, for long handles; or HANDLE_NO_SLOT */
	uint8_t bare_size; /* the handle size of the one export that goes untagged; else 0 */

	/*
	 * The first template that fits is used. Templates may only be appended, and only for a
	 * handle that cannot be wrapped yet, so that no file ever gets a second handle.
	 */
	uint16_t template_count;
	const struct handle_template *templates;
};

void handle_set(struct handle *handle, const nfs_fh3 *from);

/* The result points into `handle`. */
nfs_fh3 handle_view(const struct handle *handle);

/* These convert a handle to and from lower-case hex digits. */
#define HANDLE_TEXT_SIZE (2 * NFS3_FHSIZE + 1)
const char *handle_format(const struct handle *handle, char text[HANDLE_TEXT_SIZE]);
bool handle_parse(struct handle *handle, const char *text);

bool handle_equal(const nfs_fh3 *a, const nfs_fh3 *b);
bool handle_matches(const struct handle *a, const nfs_fh3 *b);
uint64_t handle_hash(const nfs_fh3 *handle);

/*
 * Makes the client's handle from the NAS's. Returns false if no tag and no template fits, and the
 * export is not the one that may go untagged.
 */
bool handle_wrap(struct handle_tag tag, const nfs_fh3 *nas, struct handle *ours);

/*
 * Turns `handle` into the NAS's, which points into the same bytes or into `*scratch`. The bytes
 * themselves are not changed. Returns false, and changes nothing, if `handle` does not belong to
 * the export of `tag`.
 */
bool handle_unwrap(struct handle_tag tag, nfs_fh3 *handle, struct handle *scratch);

/* Returns the template to append to those of `tag`, so that `nas` can be wrapped. */
struct handle_template handle_new_template(struct handle_tag tag, const struct handle *nas);

/* Returns NULL if `tag` has no template with that key. */
const struct handle_template *handle_find_template(struct handle_tag tag, uint16_t key);

#endif
