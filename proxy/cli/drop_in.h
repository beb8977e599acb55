/*
 * The drop-in for mount.nfs. local.mk cuts the file that is installed out of the format, so keep to
 * one string a line, with no escape but \" and \n.
 */
#ifndef PROXY_CLI_DROP_IN_H
#define PROXY_CLI_DROP_IN_H

#include "proxy/config/config.h"

/* Without Proto and mountvers, mount.nfs asks rpcbind after all. */
#define DROP_IN_FORMAT                                                                             \
	"# Sends every NFS mount of \"localhost\" to NFS+, with locks %s.\n"                       \
	"# \"nfsplus mount-config\" prints the version that fits the conf file.\n"                 \
	"[ Server \"localhost\" ]\n"                                                               \
	"Nfsvers=3\n"                                                                              \
	"Proto=tcp\n"                                                                              \
	"Port=%u\n"                                                                                \
	"mountvers=3\n"                                                                            \
	"mountproto=tcp\n"                                                                         \
	"mountport=%u\n"                                                                           \
	"Lock=%s\n"                                                                                \
	"nconnect=4\n"

#define DROP_IN_SIZE (sizeof(DROP_IN_FORMAT) + 64)

static inline const char *
drop_in_text(const struct config *config, char text[DROP_IN_SIZE])
{
	bool nas = config->locks == LOCKS_NAS;

	snprintf(text, DROP_IN_SIZE, DROP_IN_FORMAT, nas ? "on the NAS" : "local to this host",
		 config->port, config->port, nas ? "True" : "False");
	return text;
}

#endif
