/*
 * The text of the drop-in, the file in /etc/nfsmount.conf.d that points mount.nfs at the daemon.
 * The installed copy is made from nfsplus.conf.in, so change the two together. Any thread may call
 * drop_in_format().
 */
#ifndef PROXY_CLI_DROP_IN_H
#define PROXY_CLI_DROP_IN_H

#include "proxy/config/config.h"

/*
 * Without Proto and mountvers, mount.nfs would ask rpcbind despite the ports. The "-" before the
 * included path tells mount.nfs that the file may be absent.
 */
#define DROP_IN_TEMPLATE                                                                           \
	"# Sends every NFS mount of \"localhost\" to NFS+.\n"                                      \
	"# \"nfsplus mount-config\" prints the version that fits the conf file.\n"                 \
	"[ Server \"localhost\" ]\n"                                                               \
	"Nfsvers=3\n"                                                                              \
	"Proto=tcp\n"                                                                              \
	"Port=%u\n"                                                                                \
	"mountvers=3\n"                                                                            \
	"mountproto=tcp\n"                                                                         \
	"mountport=%u\n"                                                                           \
	"Lock=%s\n"                                                                                \
	"# nfsplusd keeps Lock=False in this file while it runs with locks = local.\n"             \
	"include=\"-%s.mount\"\n"                                                                  \
	"nconnect=4\n"

#define DROP_IN_SIZE (sizeof(DROP_IN_TEMPLATE) + 256)

static inline const char *
drop_in_format(const struct config *config, char text[DROP_IN_SIZE])
{
	snprintf(text, DROP_IN_SIZE, DROP_IN_TEMPLATE, config->port, config->port,
		 config->locks == LOCKS_NAS ? "True" : "False",
		 config->control != NULL ? config->control : CONFIG_DEFAULT_CONTROL);
	return text;
}

#endif
