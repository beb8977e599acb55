/*
 * Finds what is mounted on a directory today, from fstab, the mount table or an autofs map. It
 * touches no mounted file system. Only the main thread calls these functions.
 */
#ifndef PROXY_INIT_DIRECT_MOUNT_H
#define PROXY_INIT_DIRECT_MOUNT_H

#include "proxy/init/file_change.h"

/* An NFS mount, as a line of fstab or of a map describes it. */
struct direct_mount {
	char *host; /* without brackets */
	char *path; /* in a map, it may have "&" and variables */
	char *options;
	bool is_version_4;
	char *key;         /* of a map's entry; else NULL */
	size_t start, end; /* the bytes of its lines in the file; both 0 for the mount table */
	char *new_path;    /* the path to mount from the daemon in its place, or NULL to leave it */
};

enum mount_target_kind {
	MOUNT_TARGET_UNUSED,
	MOUNT_TARGET_FSTAB,
	MOUNT_TARGET_MOUNTED, /* it is in the mount table alone */
	MOUNT_TARGET_AUTOFS,
};

struct mount_target {
	char *dir;
	enum mount_target_kind kind;
	struct direct_mount *mounts; /* only a map has more than one */
	size_t count;
	bool hides_files; /* it is unused, but not empty */

	/* These are of a map. */
	char **unread_keys; /* of the entries that are not one NFS mount of one server */
	size_t unread_count;
	char *master_options; /* those of the master map that are meant for the NAS */
};

/*
 * Opens `file` on the autofs map of `dir` if it has one, and otherwise on fstab. Fails if `dir` is
 * in use for something that is not NFS. In each case the caller must use mount_target_clear().
 */
bool mount_target_find(struct mount_target *target, const char *dir, struct file_change *file,
		       struct errmsg *errmsg);
void mount_target_clear(struct mount_target *target);

/* Adds a mount of `source`, which is like HOST:/PATH. Returns NULL if it has another form. */
struct direct_mount *mount_target_add(struct mount_target *target, const char *source,
				      const char *options);

bool direct_mount_is_of_daemon(const struct direct_mount *mount);

/*
 * Copies the old text from *position up to the mount's lines, and those lines as comments. The
 * caller adds the new line.
 */
void direct_mount_comment_out(const struct direct_mount *mount, struct file_change *file,
			      size_t *position);

/* Puts a line for `new_path` in place of the directory's line in fstab, or at its end. */
void mount_target_edit_fstab(const struct mount_target *target, const char *new_path,
			     struct file_change *fstab);

#endif
