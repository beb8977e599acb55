noinst_LIBRARIES += libprotocol.a
libprotocol_a_SOURCES = \
	nfs/acl.c nfs/acl.h \
	nfs/buffer.c nfs/buffer.h \
	nfs/byteorder.h \
	nfs/call.c nfs/call.h \
	nfs/changes.c nfs/changes.h \
	nfs/credential.c nfs/credential.h \
	nfs/export_list.c nfs/export_list.h \
	nfs/handle.c nfs/handle.h \
	nfs/huge_pool.c nfs/huge_pool.h \
	nfs/listing.c nfs/listing.h \
	nfs/path.c nfs/path.h \
	nfs/proc.c nfs/proc.h \
	nfs/record.c nfs/record.h \
	nfs/reply.c nfs/reply.h \
	nfs/rpc.c nfs/rpc.h \
	nfs/shape.c nfs/shape.h \
	nfs/version.c nfs/version.h \
	nfs/wire.h
