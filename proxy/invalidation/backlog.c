#include "proxy/invalidation/backlog.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "metacache/hashtable.h"
#include "proxy/lib/memory.h"

struct backlog_item {
	struct hashtable_item link;
	STAILQ_ENTRY(backlog_item) entry;
	struct inval_event event;
};

struct backlog {
	pthread_mutex_t lock;
	struct hashtable table;
	STAILQ_HEAD(, backlog_item) queue;
	struct backlog_counts counts;
};

struct backlog *
backlog_new(void)
{
	struct backlog *backlog = NEW(struct backlog);

	pthread_mutex_init(&backlog->lock, NULL);
	STAILQ_INIT(&backlog->queue);
	return backlog;
}

static uint64_t
hash_item(const struct hashtable_item *link)
{
	return inval_event_hash(&((const struct backlog_item *)link)->event);
}

static void
remove_first(struct backlog *backlog)
{
	struct backlog_item *item = STAILQ_FIRST(&backlog->queue);

	STAILQ_REMOVE_HEAD(&backlog->queue, entry);
	hashtable_remove(&backlog->table, &item->link, hash_item(&item->link));
	backlog->counts.taken++;
	free(item);
}

void
backlog_free(struct backlog *backlog)
{
	while (!STAILQ_EMPTY(&backlog->queue))
		remove_first(backlog);
	hashtable_clear(&backlog->table);
	pthread_mutex_destroy(&backlog->lock);
	free(backlog);
}

void
backlog_add(struct backlog *backlog, const struct inval_event *event)
{
	uint64_t hash = inval_event_hash(event);
	struct hashtable_item *link;

	pthread_mutex_lock(&backlog->lock);
	link = hashtable_chain(&backlog->table, hash);
	while (link != NULL &&
	       !inval_event_equal(&((const struct backlog_item *)link)->event, event))
		link = link->next;
	if (link != NULL) {
		inval_event_merge(&((struct backlog_item *)link)->event, event);
	} else if (backlog->table.count == BACKLOG_MAX) {
		backlog->counts.dropped++;
	} else {
		struct backlog_item *item = NEW(struct backlog_item);

		item->event = *event;
		must(hashtable_insert(&backlog->table, &item->link, hash, hash_item) ? item : NULL);
		STAILQ_INSERT_TAIL(&backlog->queue, item, entry);
		backlog->counts.added++;
	}
	pthread_mutex_unlock(&backlog->lock);
}

bool
backlog_has_room(struct backlog *backlog)
{
	struct backlog_counts counts = backlog_counts(backlog);

	return counts.added - counts.taken < BACKLOG_MAX / 8;
}

bool
backlog_take(struct backlog *backlog, struct inval_event *event)
{
	bool found;

	pthread_mutex_lock(&backlog->lock);
	found = !STAILQ_EMPTY(&backlog->queue);
	if (found) {
		*event = STAILQ_FIRST(&backlog->queue)->event;
		remove_first(backlog);
	}
	pthread_mutex_unlock(&backlog->lock);
	return found;
}

struct backlog_counts
backlog_counts(struct backlog *backlog)
{
	struct backlog_counts counts;

	pthread_mutex_lock(&backlog->lock);
	counts = backlog->counts;
	pthread_mutex_unlock(&backlog->lock);
	return counts;
}
