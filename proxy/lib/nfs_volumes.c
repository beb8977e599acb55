#include "proxy/lib/nfs_volumes.h"

#include <stdlib.h>
#include <string.h>

#define IPV4_LOOPBACK "7f000001"
#define IPV6_LOOPBACK "00000000000000000000000000000001"

/* After a heading, the lines are like "v3 7f000001  126 0:52  8:0  no". Only the device is decimal.
 */
bool
nfs_volumes_next(FILE *file, struct nfs_volume *volume)
{
	char line[256], version[4], server[sizeof(IPV6_LOOPBACK)], port[8], fsid[64];

	while (fgets(line, sizeof(line), file) != NULL) {
		if (sscanf(line, "v%3s %32s %7s %31s %63s", version, server, port, volume->device,
			   fsid) != 5)
			continue;
		volume->version = (unsigned)strtoul(version, NULL, 10);
		volume->on_loopback =
			strcmp(server, IPV4_LOOPBACK) == 0 || strcmp(server, IPV6_LOOPBACK) == 0;
		volume->port = (unsigned)strtoul(port, NULL, 16);
		volume->fsid = strtoull(fsid, NULL, 16);
		return true;
	}
	return false;
}
