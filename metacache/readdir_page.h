/* Answers READDIR and READDIRPLUS from a cached listing. For metacache/ only. */
#ifndef METACACHE_READDIR_PAGE_H
#define METACACHE_READDIR_PAGE_H

#include "metacache/icache.h"

/* Sets the verifier and entries of a reply that has its attributes. Returns false for a miss. */
bool readdir_page_copy(struct names *names, const struct call *call, struct reply *reply,
		       bool with_handles);

/*
 * Adds the entries' attributes to a READDIRPLUS reply, outside any spot. Returns false if so many
 * are missing that the NAS should be asked instead.
 */
bool readdir_page_add_attributes(struct meta_export *export, const struct call *call,
				 struct reply *reply, bool must_serve, int64_t now);

#endif
