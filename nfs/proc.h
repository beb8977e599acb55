/*
 * The table of all procedures that the daemon sends or serves: NFSv3, NFSACL, MOUNT, the portmapper
 * and NLM. Each row has the procedure's codecs, its shapes and its rule for resending. The table is
 * constant, so any thread may use it.
 */
#ifndef NFS_PROC_H
#define NFS_PROC_H

#include <stdbool.h>

#include "nfs/acl.h"
#include "nfs/export_list.h"
#include "nfs/listing.h"
#include "nfs/wire.h"

/* A procedure's id is its index in procs[]. For NFS3_NULL to NFS3_COMMIT, that is its number. */
#define PROC_NFS_COUNT 22
#define PROC_GETACL 22
#define PROC_SETACL 23
#define PROC_FILE_COUNT 24 /* lower ids pass through the stages */
#define PROC_MNT 24
#define PROC_GETPORT 25
#define PROC_NLM_NULL 26 /* NLM's ids are in the order of its numbers */
#define PROC_NLM_TEST 27
#define PROC_NLM_LOCK 28
#define PROC_NLM_CANCEL 29
#define PROC_NLM_UNLOCK 30
#define PROC_NLM_GRANTED 31
#define PROC_EXPORT 32
#define PROC_COUNT 33

/* A resend_policy says what may be done with a call whose outcome is unknown. */
enum resend_policy {
	RESEND_FREELY,  /* the call changes nothing */
	RESEND_FENCED,  /* a second copy is harmless unless it overtakes a later call */
	RESEND_CHECKED, /* the first copy can make a second fail, or hit the wrong object */
};

/* changes.h works out the details for a call. */
enum change_kind {
	CHANGE_NONE,
	CHANGE_OBJECT, /* changes the data or the attributes of the call's handle */
	CHANGE_CREATE, /* adds a name for a new object */
	CHANGE_LINK,   /* adds a name for the call's handle */
	CHANGE_REMOVE,
	CHANGE_RENAME,
};

union proc_args {
	nfs_fh3 handle;  /* the start of every NFS call but NULL */
	diropargs3 name; /* the start of every call that has a name, but LINK */
	GETATTR3args getattr;
	SETATTR3args setattr;
	LOOKUP3args lookup;
	ACCESS3args access;
	READLINK3args readlink;
	READ3args read;
	WRITE3args write;
	CREATE3args create;
	MKDIR3args mkdir;
	SYMLINK3args symlink;
	MKNOD3args mknod;
	REMOVE3args remove;
	RMDIR3args rmdir;
	RENAME3args rename;
	LINK3args link;
	READDIR3args readdir;
	READDIRPLUS3args readdirplus;
	FSSTAT3args fsstat;
	FSINFO3args fsinfo;
	PATHCONF3args pathconf;
	COMMIT3args commit;
	GETACL3args getacl;
	struct setacl_args setacl;
	dirpath mnt;
	pmap2_mapping getport;
	NLM4_TESTargs nlm_test; /* also for GRANTED */
	NLM4_LOCKargs nlm_lock;
	NLM4_CANCargs nlm_cancel;
	NLM4_UNLOCKargs nlm_unlock;
};

union proc_results {
	nfsstat3 status; /* the start of every NFS result but NULL's */
	GETATTR3res getattr;
	SETATTR3res setattr;
	LOOKUP3res lookup;
	ACCESS3res access;
	READLINK3res readlink;
	READ3res read;
	WRITE3res write;
	CREATE3res create; /* also for MKDIR, SYMLINK and MKNOD, which are the same on the wire */
	REMOVE3res remove; /* also for RMDIR */
	RENAME3res rename;
	LINK3res link;
	struct listing listing;
	FSSTAT3res fsstat;
	FSINFO3res fsinfo;
	PATHCONF3res pathconf;
	COMMIT3res commit;
	struct acl_results acl;
	mountres3 mnt;
	struct export_list exports;
	uint32_t port;
	NLM4_TESTres nlm_test;
	NLM4_LOCKres nlm; /* for all other NLM procedures */
};

struct proc {
	unsigned id;
	const char *name;
	uint32_t program, version, number;
	enum resend_policy resend;
	uint32_t (*args_codec)(ZDR *, union proc_args *);
	uint32_t (*results_codec)(ZDR *, union proc_results *);

	/* shape.h explains these strings. A result's shape includes its status word. */
	const char *args_shape, *ok_shape, *failed_shape;

	enum change_kind change;
};

extern const struct proc procs[PROC_COUNT];

/*
 * Returns the NFS or NFSACL procedure with this number, or NULL if there is none that takes a
 * handle.
 */
const struct proc *proc_find_file_proc(uint32_t program, uint32_t number);

static inline bool
proc_mutates(const struct proc *proc)
{
	return proc->resend != RESEND_FREELY;
}

/* Returns true for CREATE, MKDIR, SYMLINK and MKNOD. */
static inline bool
proc_creates(const struct proc *proc)
{
	return proc->change == CHANGE_CREATE;
}

static inline bool
proc_is_readdir(const struct proc *proc)
{
	return proc->id == NFS3_READDIR || proc->id == NFS3_READDIRPLUS;
}

/*
 * Returns true if the Linux client resends the call after NFS3ERR_JUKEBOX. It does so for every NFS
 * procedure (fs/nfs/nfs3proc.c). For NFSACL, it fails the system call with errno 528
 * (fs/nfs/nfs3acl.c).
 */
static inline bool
proc_retried_after_jukebox(const struct proc *proc)
{
	return proc->program != NFSACL_PROGRAM;
}

#endif
