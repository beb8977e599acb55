#include "proxy/shared_meta/own_answers.h"

#include <string.h>
#include <xxhash.h>

_Static_assert(sizeof(struct access_class) == 2 * 8 + 6 * 4 + sizeof(struct meta_user),
	       "classes are hashed and compared as bytes");

void
own_answers_init(struct own_answers *answers)
{
	pthread_mutex_init(&answers->lock, NULL);
}

void
own_answers_clear(struct own_answers *answers)
{
	pthread_mutex_destroy(&answers->lock);
}

struct access_class
access_class_of(uint32_t export_id, uint64_t mount_key, const fattr3 *attributes,
		const struct credential *caller, uint32_t asked)
{
	return (struct access_class){ .fsid = attributes->fsid,
				      .mount_key = mount_key,
				      .export_id = export_id,
				      .asked = asked,
				      .type = attributes->type,
				      .uid = attributes->uid,
				      .gid = attributes->gid,
				      .mode = attributes->mode,
				      .user = users_key(caller) };
}

struct access_class
access_class_of_caller(uint32_t export_id, uint64_t mount_key, const struct credential *caller)
{
	return access_class_of(export_id, mount_key, &(fattr3){ 0 }, caller, 0);
}

uint64_t
access_class_hash(const struct access_class *class)
{
	return XXH3_64bits(class, sizeof(*class));
}

/* Locks `answers`, and returns the entry of `class`, or else the one that it would replace. */
static struct own_answer_entry *
lock_entry(struct own_answers *answers, const struct access_class *class, bool *found)
{
	struct own_answer_entry *set = answers->sets[access_class_hash(class) % OWN_ANSWERS_SETS];
	struct own_answer_entry *oldest = set;

	pthread_mutex_lock(&answers->lock);
	for (struct own_answer_entry *entry = set; entry < set + OWN_ANSWERS_WAYS; entry++) {
		*found = memcmp(&entry->class, class, sizeof(*class)) == 0;
		if (*found)
			return entry;
		if (entry->answer.at < oldest->answer.at)
			oldest = entry;
	}
	return oldest;
}

struct own_answer
own_answers_find(struct own_answers *answers, const struct access_class *class)
{
	bool found;
	const struct own_answer_entry *entry = lock_entry(answers, class, &found);
	struct own_answer answer = found ? entry->answer : (struct own_answer){ 0 };

	pthread_mutex_unlock(&answers->lock);
	return answer;
}

void
own_answers_note(struct own_answers *answers, const struct access_class *class,
		 struct own_answer answer)
{
	bool found;
	struct own_answer_entry *entry = lock_entry(answers, class, &found);

	if (!found || answer.at >= entry->answer.at)
		*entry = (struct own_answer_entry){ *class, answer };
	pthread_mutex_unlock(&answers->lock);
}
