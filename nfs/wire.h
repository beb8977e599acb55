/*
 * The structures and codecs of NFSv3 and MOUNT, as libnfs declares them. Its headers clash with
 * libtirpc's, so no file includes both.
 */
#ifndef NFS_WIRE_H
#define NFS_WIRE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/time.h>
#include <sys/uio.h>

#include <nfsc/libnfs.h>

#include <nfsc/libnfs-raw.h>

#include <nfsc/libnfs-raw-mount.h>
#include <nfsc/libnfs-raw-nfs.h>
#include <nfsc/libnfs-raw-nlm.h>
#include <nfsc/libnfs-raw-portmap.h>

/* The most data in one READ or WRITE, which is all that Linux's client and libnfs 4 can take. */
#define WIRE_MAX_DATA 1048576U

/* The most that goes with the data: RPC header, credential, handle and attributes. */
#define WIRE_MAX_HEADERS 4096U
#define WIRE_MAX_RECORD (WIRE_MAX_DATA + WIRE_MAX_HEADERS)

/* A name or the target of a symbolic link. */
#define WIRE_MAX_STRING 4096U

/* NLM's cookies and owners. */
#define WIRE_MAX_NETOBJ 1024U

/* An encoded fattr3, RFC 1813 section 2.6. */
#define FATTR_SIZE 84

/* All that Linux's client asks about a file, in an ACCESS. */
#define FILE_ACCESS (ACCESS3_READ | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_EXECUTE)

#define WIRE_PADDED(size) (((size) + 3U) & ~3U)

static inline int64_t
nfstime_nanoseconds(nfstime3 time)
{
	return time.seconds * INT64_C(1000000000) + time.nseconds;
}

static inline int
nfstime_compare(nfstime3 a, nfstime3 b)
{
	if (a.seconds != b.seconds)
		return a.seconds < b.seconds ? -1 : 1;
	return (a.nseconds > b.nseconds) - (a.nseconds < b.nseconds);
}

#endif
