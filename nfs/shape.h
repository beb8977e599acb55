/*
 * Validates XDR bytes before they are decoded. libnfs's codecs trust every length that they read,
 * so every message must pass shape_check() first. Any thread may call it.
 *
 * A shape is a string with a letter for each field, named here as in RFC 1813:
 *
 *	4  a 32-bit word        h  nfs_fh3          S  sattr3          e  dirlist3
 *	8  a 64-bit word        H  post_op_fh3      g  sattrguard3     E  dirlistplus3
 *	s  a string, no NULs    F  fattr3           c  createhow3      v  an array of words
 *	d  file data            a  post_op_attr     m  mknoddata3      L  an ACL (acl.h)
 *	t  stable_how           w  wcc_data         A  post_op_attr, or the end of the message
 *	n  netobj               T  nlm4_testrply    x  exports
 */
#ifndef NFS_SHAPE_H
#define NFS_SHAPE_H

#include <stdbool.h>
#include <stddef.h>

/* Returns true if `data` begins with `shape`, and then sets *size to the bytes it covers. */
bool shape_check(const char *shape, const char *data, size_t *size);

#endif
