/*
 * The constants that the snapshot's writer and reader share. This header is private to metacache/.
 * The values are stored on disk, so they must not change.
 */
#ifndef METACACHE_SNAPSHOT_FORMAT_H
#define METACACHE_SNAPSHOT_FORMAT_H

#define SNAPSHOT_MAGIC 0x4e46532b4d455441      /* "NFS+META" */
#define SNAPSHOT_SEAL_MAGIC 0x4e46532b5345414c /* "NFS+SEAL" */

#define SNAPSHOT_FORMAT 3

/* Format 2 is still read. It lacks meta_inode.ctime_reached_at and names.read_at. */
#define SNAPSHOT_OLDEST_FORMAT 2

/* The number of a saved ACL is below this. */
#define SAVED_ACL_NUMBERS 8192

enum snapshot_record_type {
	SAVED_EXPORT = 1,
	SAVED_INODE,
	SAVED_NAMES,
	SAVED_NAME,
	SAVED_NAMES_END,
	SAVED_CHANGED,
	SAVED_USER,
	SAVED_DIR,
	SAVED_ACL,
	SAVED_ACL_UNSUPPORTED,
};

/* These are the fields of a saved fattr3, in order, with their sizes. */
/* clang-format off */
#define SAVED_ATTRIBUTES(FIELD) \
	FIELD(type, 4) FIELD(mode, 4) FIELD(nlink, 4) FIELD(uid, 4) FIELD(gid, 4) \
	FIELD(rdev.specdata1, 4) FIELD(rdev.specdata2, 4) \
	FIELD(atime.seconds, 4) FIELD(atime.nseconds, 4) \
	FIELD(mtime.seconds, 4) FIELD(mtime.nseconds, 4) \
	FIELD(ctime.seconds, 4) FIELD(ctime.nseconds, 4) \
	FIELD(size, 8) FIELD(used, 8) FIELD(fsid, 8) FIELD(fileid, 8)
/* clang-format on */

#define SAVED_FLAG_NEEDS_REVALIDATION 1
#define SAVED_FLAG_HAS_ACL 2
#define SAVED_FLAG_DIR_CHANGED 4

#endif
