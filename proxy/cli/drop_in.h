/*
 * The drop-in is the file in /etc/nfsmount.conf.d that points mount.nfs at the daemon. Its text is
 * in nfsplus.conf.in. Without Proto and mountvers there, mount.nfs would ask rpcbind despite the
 * ports. The "-" before the included path tells mount.nfs that the file may be absent.
 */
#ifndef PROXY_CLI_DROP_IN_H
#define PROXY_CLI_DROP_IN_H

#include "proxy/config/config.h"

/* Returns the drop-in that fits `config`. The caller frees it. Any thread may call this. */
char *drop_in_format(const struct config *config);

#endif
