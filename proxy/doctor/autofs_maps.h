/*
 * Reads the automounter's maps as autofs 5.1 does, and lists their NFS entries for this host. It
 * reads only files in the sun format; see auto.master(5) and autofs(5). Only the main thread calls
 * these functions.
 */
#ifndef PROXY_DOCTOR_AUTOFS_MAPS_H
#define PROXY_DOCTOR_AUTOFS_MAPS_H

#include <stdbool.h>
#include <stddef.h>

/* One location of a map's entry whose server is localhost, with the options that apply to it. */
struct autofs_entry {
	char *map;
	unsigned line;
	char *key;
	char *path; /* as written, so it may have "&" and variables */
	bool nobind;
	long port; /* or 0 */
};

/* A map that the master map lists. */
struct autofs_listing {
	char *point; /* "/-" for a direct map */
	char *map;
	char *options; /* separated by commas */
};

struct autofs_maps {
	struct autofs_listing *listings;
	size_t listing_count;

	struct autofs_entry *entries; /* in the order in which they were read */
	size_t count;

	/* These maps lack nobind in the master map, and are unreadable, programs or not files. */
	char **unread;
	size_t unread_count;
};

/* `dir` is "/etc", except in tests. Without a master map, the lists are empty. */
void autofs_maps_read(struct autofs_maps *maps, const char *dir);
void autofs_maps_clear(struct autofs_maps *maps);

#endif
