/* What the writer and the reader of snapshots and seals share. For metacache/ only. */
#ifndef METACACHE_FORMAT_H
#define METACACHE_FORMAT_H

#define FORMAT_SNAPSHOT_MAGIC 0x4e46532b4d455441 /* "NFS+META" */
#define FORMAT_SEAL_MAGIC 0x4e46532b5345414c     /* "NFS+SEAL" */

/*
 * Format 2 lacks the time by which an object was stamped, and the time that names were read. Format
 * 1 also lacks everything about ACLs.
 */
#define FORMAT_VERSION 3

enum saved_kind {
	SAVED_VOLUME = 1,
	SAVED_NODE,
	SAVED_NAMES,
	SAVED_NAME,
	SAVED_NAMES_END,
	SAVED_CHANGED,
	SAVED_USER,
	SAVED_PLACE,
	SAVED_ACL,
	SAVED_ACL_REFUSAL,
};

#define NODE_FLAG_UNCHECKED 1
#define NODE_FLAG_ACL 2
#define NODE_FLAG_DIRECTORY_CHANGED 4

#endif
