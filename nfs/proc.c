#include "nfs/proc.h"

/* clang-format off */

/*	NAME         args         results: type, member   resend   change  args     ok      failed */
#define NFS_PROCS(ROW) \
    ROW(GETATTR,     getattr,     GETATTR3res,  getattr,  FREELY,  NONE,   "h",     "F",           "")   \
    ROW(SETATTR,     setattr,     SETATTR3res,  setattr,  CHECKED, OBJECT, "hSg",   "w",           "w")  \
    ROW(LOOKUP,      lookup,      LOOKUP3res,   lookup,   FREELY,  NONE,   "hs",    "haa",         "a")  \
    ROW(ACCESS,      access,      ACCESS3res,   access,   FREELY,  NONE,   "h4",    "a4",          "a")  \
    ROW(READLINK,    readlink,    READLINK3res, readlink, FREELY,  NONE,   "h",     "as",          "a")  \
    ROW(READ,        read,        READ3res,     read,     FREELY,  NONE,   "h84",   "a44d",        "a")  \
    ROW(WRITE,       write,       WRITE3res,    write,    FENCED,  OBJECT, "h84td", "w4t8",        "w")  \
    ROW(CREATE,      create,      CREATE3res,   create,   CHECKED, CREATE, "hsc",   "Haw",         "w")  \
    ROW(MKDIR,       mkdir,       CREATE3res,   create,   CHECKED, CREATE, "hsS",   "Haw",         "w")  \
    ROW(SYMLINK,     symlink,     CREATE3res,   create,   CHECKED, CREATE, "hsSs",  "Haw",         "w")  \
    ROW(MKNOD,       mknod,       CREATE3res,   create,   CHECKED, CREATE, "hsm",   "Haw",         "w")  \
    ROW(REMOVE,      remove,      REMOVE3res,   remove,   CHECKED, REMOVE, "hs",    "w",           "w")  \
    ROW(RMDIR,       rmdir,       REMOVE3res,   remove,   CHECKED, REMOVE, "hs",    "w",           "w")  \
    ROW(RENAME,      rename,      RENAME3res,   rename,   CHECKED, RENAME, "hshs",  "ww",          "ww") \
    ROW(LINK,        link,        LINK3res,     link,     CHECKED, LINK,   "hhs",   "aw",          "aw") \
    ROW(READDIR,     readdir,     listing,      listing,  FREELY,  NONE,   "h884",  "a8e",         "a")  \
    ROW(READDIRPLUS, readdirplus, listing,      listing,  FREELY,  NONE,   "h8844", "a8E",         "a")  \
    ROW(FSSTAT,      fsstat,      FSSTAT3res,   fsstat,   FREELY,  NONE,   "h",     "a8888884",    "a")  \
    ROW(FSINFO,      fsinfo,      FSINFO3res,   fsinfo,   FREELY,  NONE,   "h",     "a4444444884", "a")  \
    ROW(PATHCONF,    pathconf,    PATHCONF3res, pathconf, FREELY,  NONE,   "h",     "a444444",     "a")  \
    ROW(COMMIT,      commit,      COMMIT3res,   commit,   FREELY,  NONE,   "h84",   "w8",          "w")

#define CODECS(name, args_member, args_codec, results_member, results_codec) \
	static uint32_t name##_args(ZDR *zdr, union proc_args *args) \
	{ \
		return args_codec(zdr, &args->args_member); \
	} \
	static uint32_t name##_results(ZDR *zdr, union proc_results *results) \
	{ \
		return results_codec(zdr, &results->results_member); \
	}

#define NFS_CODECS(name, args, results_type, results, ...) \
	CODECS(name, args, zdr_##name##3args, results, zdr_##results_type)

#define NFS_ROW(name, args, results_type, results, resend, change, \
		args_shape, ok_shape, failed_shape) \
	[NFS3_##name] = { NFS3_##name, #name, NFS_PROGRAM, NFS_V3, NFS3_##name, RESEND_##resend, \
		name##_args, name##_results, args_shape, "4" ok_shape, "4" failed_shape, \
		CHANGE_##change },

NFS_PROCS(NFS_CODECS)
CODECS(NOTHING, handle, zdr_void, status, zdr_void)
CODECS(GETACL, getacl, zdr_GETACL3args, acl, zdr_getacl_results)
CODECS(SETACL, setacl, zdr_setacl_args, acl, zdr_setacl_results)
CODECS(MNT, mnt, zdr_dirpath, mnt, zdr_mountres3)
CODECS(EXPORT, handle, zdr_void, exports, zdr_export_list)
CODECS(GETPORT, getport, zdr_pmap2_mapping, port, zdr_u_int)
CODECS(TEST, nlm_test, zdr_NLM4_TESTargs, nlm_test, zdr_NLM4_TESTres)
CODECS(LOCK, nlm_lock, zdr_NLM4_LOCKargs, nlm, zdr_NLM4_LOCKres)
CODECS(CANCEL, nlm_cancel, zdr_NLM4_CANCargs, nlm, zdr_NLM4_LOCKres)
CODECS(UNLOCK, nlm_unlock, zdr_NLM4_UNLOCKargs, nlm, zdr_NLM4_LOCKres)

/*
 * NLM is in RFC 1813 section 6. Its results begin with a cookie and not a status, so one shape
 * serves for success and failure.
 */
#define NLM_LOCK_SHAPE "shn488"
#define NLM_ROW(name, args, results, args_shape, shape) \
	[PROC_NLM_##name] = { PROC_NLM_##name, "NLM " #name, NLM_PROGRAM, NLM_V4, \
		PROC_NLM_##name - PROC_NLM_NULL, RESEND_CHECKED, args##_args, results##_results, \
		args_shape, shape, shape, CHANGE_NONE }

const struct proc procs[PROC_COUNT] = {
	[NFS3_NULL] = { NFS3_NULL, "NULL", NFS_PROGRAM, NFS_V3, NFS3_NULL, RESEND_FREELY,
		NOTHING_args, NOTHING_results, "", "", "", CHANGE_NONE },
	NFS_PROCS(NFS_ROW)
	[PROC_GETACL] = { PROC_GETACL, "GETACL", NFSACL_PROGRAM, NFSACL_V3, NFSACL3_GETACL,
		RESEND_FREELY, GETACL_args, GETACL_results, "h4", "4a4LL", "4A", CHANGE_NONE },
	[PROC_SETACL] = { PROC_SETACL, "SETACL", NFSACL_PROGRAM, NFSACL_V3, NFSACL3_SETACL,
		RESEND_FENCED, SETACL_args, SETACL_results, "h4LL", "4a", "4A", CHANGE_OBJECT },
	[PROC_MNT] = { PROC_MNT, "MNT", MOUNT_PROGRAM, MOUNT_V3, MOUNT3_MNT, RESEND_FREELY,
		MNT_args, MNT_results, "s", "4hv", "4", CHANGE_NONE },
	[PROC_EXPORT] = { PROC_EXPORT, "EXPORT", MOUNT_PROGRAM, MOUNT_V3, MOUNT3_EXPORT,
		RESEND_FREELY, EXPORT_args, EXPORT_results, "", "x", "x", CHANGE_NONE },
	[PROC_GETPORT] = { PROC_GETPORT, "GETPORT", PMAP_PROGRAM, PMAP_V2, PMAP2_GETPORT,
		RESEND_FREELY, GETPORT_args, GETPORT_results, "4444", "4", "4", CHANGE_NONE },
	NLM_ROW(NULL,    NOTHING, NOTHING, "",                        ""),
	NLM_ROW(TEST,    TEST,    TEST,    "n4" NLM_LOCK_SHAPE,       "nT"),
	NLM_ROW(LOCK,    LOCK,    LOCK,    "n44" NLM_LOCK_SHAPE "44", "n4"),
	NLM_ROW(CANCEL,  CANCEL,  CANCEL,  "n44" NLM_LOCK_SHAPE,      "n4"),
	NLM_ROW(UNLOCK,  UNLOCK,  UNLOCK,  "n" NLM_LOCK_SHAPE,        "n4"),
	NLM_ROW(GRANTED, TEST,    LOCK,    "n4" NLM_LOCK_SHAPE,       "n4"),
};

/* clang-format on */

const struct proc *
proc_find_file_proc(uint32_t program, uint32_t number)
{
	if (number == 0)
		return NULL;
	if (program == NFS_PROGRAM && number < PROC_NFS_COUNT)
		return &procs[number];
	if (program == NFSACL_PROGRAM && number < ACL_PROCEDURES)
		return &procs[number == NFSACL3_GETACL ? PROC_GETACL : PROC_SETACL];
	return NULL;
}
