/*
 * The drop-in for mount.nfs, as a printf format that takes the port twice. local.mk cuts the file
 * that is installed out of this one, so keep to one string a line, with no escape but \" and \n.
 */
#ifndef PROXY_CLI_DROP_IN_H
#define PROXY_CLI_DROP_IN_H

/* Without Proto and mountvers, mount.nfs asks rpcbind after all. */
#define DROP_IN_FORMAT                                                                             \
	"# Sends every NFS mount of \"localhost\" to NFS+, with locks local to this host.\n"       \
	"# \"nfsplus mount-config\" prints the version that fits the conf file.\n"                 \
	"[ Server \"localhost\" ]\n"                                                               \
	"Nfsvers=3\n"                                                                              \
	"Proto=tcp\n"                                                                              \
	"Port=%u\n"                                                                                \
	"mountvers=3\n"                                                                            \
	"mountproto=tcp\n"                                                                         \
	"mountport=%u\n"                                                                           \
	"Lock=False\n"                                                                             \
	"nconnect=4\n"

#endif
