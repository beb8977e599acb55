#include "proxy/locks/nfsfs.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IPV4_LOOPBACK "7f000001"
#define IPV6_LOOPBACK "00000000000000000000000000000001"

/* A line begins with the version, and the address and port in hex, as in "v3 7f000001  126". */
static bool
is_loopback_mount(const char *line, uint16_t port)
{
	char address[sizeof(IPV6_LOOPBACK)], port_text[sizeof("ffff")];

	return sscanf(line, "v3 %32s %4s", address, port_text) == 2 &&
	       (strcmp(address, IPV4_LOOPBACK) == 0 || strcmp(address, IPV6_LOOPBACK) == 0) &&
	       strtoul(port_text, NULL, 16) == port;
}

enum nfsfs_state
nfsfs_port_state(uint16_t port)
{
	FILE *file = fopen("/proc/net/nfsfs/volumes", "re");
	bool found = false;
	char line[256];

	if (file == NULL)
		return NFSFS_UNKNOWN;
	while (!found && fgets(line, sizeof(line), file) != NULL)
		found = is_loopback_mount(line, port);
	fclose(file);
	return found ? NFSFS_MOUNTED : NFSFS_NOT_MOUNTED;
}
