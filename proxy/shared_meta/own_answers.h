/*
 * Remembers what the NAS has last answered this host's ACCESS calls, for each credential and each
 * class of objects. The NAS may squash or refuse one host and not another, so a permission that
 * another host got counts only if this host got the same one. Any thread may call these functions.
 */
#ifndef PROXY_SHARED_META_OWN_ANSWERS_H
#define PROXY_SHARED_META_OWN_ANSWERS_H

#include <pthread.h>

#include "metacache/users.h"
#include "nfs/wire.h"

#define OWN_ANSWERS_SETS 1024
#define OWN_ANSWERS_WAYS 4

/*
 * The objects of a class have the same type, owner, group and mode. They also lie in the same file
 * system and below the same mount point, as each export of the NAS has options of its own. The
 * struct has no padding.
 */
struct access_class {
	uint64_t fsid, mount_key;
	uint32_t export_id, asked, type, uid, gid, mode;
	struct meta_user user;
};

struct own_answer {
	uint32_t allowed; /* ACCESS3_ bits */
	int64_t at;       /* when the call was sent; 0 if there is no answer */
};

struct own_answers {
	pthread_mutex_t lock;
	struct own_answer_entry {
		struct access_class class;
		struct own_answer answer;
	} sets[OWN_ANSWERS_SETS][OWN_ANSWERS_WAYS];
};

/* `answers` must be zeroed. */
void own_answers_init(struct own_answers *answers);
void own_answers_clear(struct own_answers *answers);

struct access_class access_class_of(uint32_t export_id, uint64_t mount_key,
				    const fattr3 *attributes, const struct credential *caller,
				    uint32_t asked);

/*
 * Returns the class that stands for all calls of `caller`. Its `allowed` is 1 if the NAS served the
 * latest one, and else 0.
 */
struct access_class access_class_of_caller(uint32_t export_id, uint64_t mount_key,
					   const struct credential *caller);

uint64_t access_class_hash(const struct access_class *class);

struct own_answer own_answers_find(struct own_answers *answers, const struct access_class *class);

/* Keeps the answer to the call that was sent last. A new class may replace the oldest. */
void own_answers_note(struct own_answers *answers, const struct access_class *class,
		      struct own_answer answer);

#endif
