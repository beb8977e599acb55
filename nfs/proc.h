/* The table of procedures: NFSv3, NFSACL, those that lead to an export, and NLM. Any thread. */
#ifndef NFS_PROC_H
#define NFS_PROC_H

#include <stdbool.h>

#include "nfs/acl.h"
#include "nfs/export_list.h"
#include "nfs/listing.h"
#include "nfs/wire.h"

/* An NFS procedure's id is its number, NFS3_NULL to NFS3_COMMIT. */
#define PROC_NFS_COUNT 22
#define PROC_GETACL 22
#define PROC_SETACL 23
#define PROC_FILE_COUNT 24 /* those so far pass through the stages */
#define PROC_MNT 24
#define PROC_GETPORT 25
#define PROC_NLM_NULL 26 /* and so on, in the order of their numbers */
#define PROC_NLM_TEST 27
#define PROC_NLM_LOCK 28
#define PROC_NLM_CANCEL 29
#define PROC_NLM_UNLOCK 30
#define PROC_NLM_GRANTED 31
#define PROC_EXPORT 32
#define PROC_COUNT 33

/* What may be done with a call whose outcome is unknown. */
enum resend_policy {
	RESEND_FREELY,  /* it changes nothing */
	RESEND_FENCED,  /* a second copy does no harm unless it overtakes a later call */
	RESEND_CHECKED, /* a second copy can fail, or hit the wrong object, because of the first */
};

union proc_args {
	nfs_fh3 handle;  /* every NFS call but NULL begins with one */
	diropargs3 name; /* and many with these */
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
	NLM4_TESTargs nlm_test; /* and of GRANTED */
	NLM4_LOCKargs nlm_lock;
	NLM4_CANCargs nlm_cancel;
	NLM4_UNLOCKargs nlm_unlock;
};

union proc_results {
	nfsstat3 status; /* all NFS results but NULL's begin with one */
	GETATTR3res getattr;
	SETATTR3res setattr;
	LOOKUP3res lookup;
	ACCESS3res access;
	READLINK3res readlink;
	READ3res read;
	WRITE3res write;
	CREATE3res create; /* and of MKDIR, SYMLINK and MKNOD, which are the same on the wire */
	REMOVE3res remove; /* and of RMDIR */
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
	NLM4_LOCKres nlm; /* of all others */
};

struct proc {
	unsigned id;
	const char *name;
	uint32_t program, version, number;
	enum resend_policy resend;
	uint32_t (*args_codec)(ZDR *, union proc_args *);
	uint32_t (*results_codec)(ZDR *, union proc_results *);

	/* See shape.h. The results' shapes begin with the status, where there is one. */
	const char *args_shape, *ok_shape, *failed_shape;
};

extern const struct proc procs[PROC_COUNT];

/* A procedure of NFS or NFSACL that acts on a handle; else NULL. */
const struct proc *proc_find_file_proc(uint32_t program, uint32_t number);

static inline bool
proc_mutates(const struct proc *proc)
{
	return proc->resend != RESEND_FREELY;
}

/* CREATE, MKDIR, SYMLINK or MKNOD. */
static inline bool
proc_creates(const struct proc *proc)
{
	return proc->id >= NFS3_CREATE && proc->id <= NFS3_MKNOD;
}

static inline bool
proc_is_readdir(const struct proc *proc)
{
	return proc->id == NFS3_READDIR || proc->id == NFS3_READDIRPLUS;
}

/*
 * Whether Linux sends the call again after NFS3ERR_JUKEBOX. It does for all of NFS, in
 * fs/nfs/nfs3proc.c. For NFSACL, fs/nfs/nfs3acl.c gives the program errno 528 instead.
 */
static inline bool
proc_retried_after_jukebox(const struct proc *proc)
{
	return proc->program != NFSACL_PROGRAM;
}

#endif
