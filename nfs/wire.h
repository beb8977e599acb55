/*
 * Includes libnfs's structures and codecs for NFSv3, MOUNT, NLM and the portmapper, and defines the
 * size limits of messages. libnfs's headers clash with libtirpc's, so no file may include both.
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

/* The Linux client and libnfs 4 accept no more data than this in one READ or WRITE. */
#define WIRE_MAX_DATA 1048576U

/* This bounds what accompanies the data: RPC header, credential, handle and attributes. */
#define WIRE_MAX_HEADERS 4096U
#define WIRE_MAX_RECORD (WIRE_MAX_DATA + WIRE_MAX_HEADERS)

/* This bounds a name or the target of a symbolic link. */
#define WIRE_MAX_STRING 4096U

/* This bounds an NLM cookie or lock owner. */
#define WIRE_MAX_NETOBJ 1024U

/* This is the size of an encoded fattr3 (RFC 1813 section 2.6). */
#define FATTR_SIZE 84

/* The Linux client asks for all these bits in an ACCESS of a regular file. */
#define FILE_ACCESS (ACCESS3_READ | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_EXECUTE)

/* It asks for these in an ACCESS of a directory. */
#define DIR_ACCESS                                                                                 \
	(ACCESS3_READ | ACCESS3_LOOKUP | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE)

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
