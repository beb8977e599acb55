/*
 * File handles, and the form in which the client gets them: the NAS's own, tagged with their
 * export. doc/architecture.md gives the format, which clients hold across upgrades. Any thread.
 */
#ifndef NFS_HANDLE_H
#define NFS_HANDLE_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

#define HANDLE_ID_MASK 0x7fffffffU
#define HANDLE_SLOTS 128
#define HANDLE_NO_SLOT HANDLE_SLOTS

/* NAS handles of these sizes or more leave no room for the id, and none for any tag. */
#define HANDLE_LONG_MIN 60
#define HANDLE_BARE_MIN 63

/* A handle that owns its bytes. */
struct handle {
	uint8_t size;
	char data[NFS3_FHSIZE];
};

struct handle_tag {
	uint32_t id;       /* the four-byte tag */
	uint8_t slot;      /* the one-byte tag, for long handles; or HANDLE_NO_SLOT */
	uint8_t bare_size; /* for the one export that may go untagged, its handles' size; else 0 */
};

void handle_set(struct handle *handle, const nfs_fh3 *from);

/* The view lasts as long as the handle. */
nfs_fh3 handle_view(const struct handle *handle);

/* In lower-case hex digits. */
#define HANDLE_TEXT_SIZE (2 * NFS3_FHSIZE + 1)
const char *handle_format(const struct handle *handle, char text[HANDLE_TEXT_SIZE]);
bool handle_parse(struct handle *handle, const char *text);

bool handle_equal(const nfs_fh3 *a, const nfs_fh3 *b);
bool handle_matches(const struct handle *a, const nfs_fh3 *b);
uint64_t handle_hash(const nfs_fh3 *handle);

/* Returns false if the handle leaves no room for a tag, and the export may not go without. */
bool handle_wrap(struct handle_tag tag, const nfs_fh3 *nas, struct handle *ours);

/* If the handle belongs to this export, makes it the NAS's again. */
bool handle_unwrap(struct handle_tag tag, nfs_fh3 *handle);

#endif
