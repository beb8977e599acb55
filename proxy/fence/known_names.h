/*
 * Remembers what the NAS has lately said about names, so that the replay stage need not look a name
 * up before it sends a mutation (see evidence.h). The sources are the replies to LOOKUP and
 * READDIRPLUS, and to this host's own mutations. A name is absent if a reply said so, or if it is
 * missing from a directory that was made or wholly listed.
 *
 * A name is known only to the credential that saw it, and only if one of these holds:
 * - A reply showed the name within KNOWN_NAME_FRESH_TIME.
 * - A reply showed the directory's attributes within that time, and they have changed only through
 *   this host's mutations since the name was seen. That misses another host's change in the same
 *   tick of the NAS's clock. So it needs fine-grained times, and is not enough for the source of a
 *   RENAME.
 *
 * Nothing is known of a directory while this host changes it, or for a while after another host was
 * seen to change it at the same time as we used it. doc/failover.md has the reasons.
 *
 * Any thread may call these functions.
 */
#ifndef PROXY_FENCE_KNOWN_NAMES_H
#define PROXY_FENCE_KNOWN_NAMES_H

#include "proxy/fence/evidence.h"
#include "proxy/lib/clock.h"

/* This is about a tick of a NAS's clock, within which its times cannot order two changes either. */
#define KNOWN_NAME_FRESH_TIME (20 * MILLISECOND)
#define KNOWN_NAME_LIFETIME MINUTE
#define KNOWN_NAME_SHARED_TIME (10 * SECOND)

/* GNU rm lists up to 100,000 names of a directory before it removes the first. */
#define KNOWN_NAMES_MAX 131072
#define KNOWN_DIRS_MAX 16384

struct known_names;

struct known_name {
	struct name_lookup lookup; /* without an atime */
	wcc_attr dir;              /* the directory's latest attributes, or zero */
};

struct known_names *known_names_new(void);
void known_names_free(struct known_names *names);

/* Returns whether calls of `proc` must be reported with the two functions below. */
bool known_names_follows(const struct proc *proc);

/* Reports that `call` is being sent. */
void known_names_begin_call(struct known_names *names, struct call *call);

/* Reports the end of a call. `reply` is NULL if there is none, or if it may not be relied on. */
void known_names_end_call(struct known_names *names, struct call *call, struct reply *reply,
			  int64_t sent_at, int64_t now);

/* Returns whether the name with this index in the mutation `call` is known. */
bool known_names_find(struct known_names *names, struct call *call, unsigned index, int64_t now,
		      struct known_name *found);

/* Frees what is older than KNOWN_NAME_LIFETIME, or a part of it if there is much. */
void known_names_expire(struct known_names *names, int64_t now);

#endif
