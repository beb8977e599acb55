/*
 * What the parts of a crawl share. crawl.c queues items and sends their calls, visit.c decides from
 * each reply what comes next, and fill.c sees to the data of regular files. Worker's thread.
 */
#ifndef PROXY_TASKS_ITEM_H
#define PROXY_TASKS_ITEM_H

#include "proxy/tasks/crawl.h"

/* Of items. Past the first, one page is read at a time; past the second, a tree is too deep. */
#define CRAWL_EASY_BYTES ((size_t)4 << 20)
#define CRAWL_MAX_BYTES ((size_t)24 << 20)

#define TYPE_UNKNOWN ((ftype3)0)

/* The loading of a file's data, by several READs at a time. */
struct fill {
	uint64_t offset; /* of the next READ */
	uint64_t loaded;
	unsigned reads;   /* in flight */
	nfsstat3 failure; /* the first */
	unsigned retries;
	bool paid; /* for, by a prefetch */
};

/* A file or directory that is not done with. */
struct item {
	TAILQ_ENTRY(item) entry; /* while it has a call to send */
	struct crawl *crawl;
	struct target *target;
	unsigned proc;        /* its next call */
	struct handle handle; /* for a LOOKUP, that of its directory */
	fattr3 attributes;    /* of a target that is no regular file, only the type */
	bool passage;
	int64_t due; /* while it rests */

	uint64_t cookie;
	cookieverf3 verifier;
	unsigned relists; /* for the cache's sake alone: the entries have been seen to */

	struct fill fill;

	char path[]; /* from the target, with a slash before each name */
};

TAILQ_HEAD(item_queue, item);

struct crawl {
	struct front *front;
	struct task *task;
	enum crawl_pass pass;
	struct event *wake;

	struct item_queue ready;   /* a stack */
	struct item_queue resting; /* by `due` */
	size_t bytes;
	unsigned calls, pages;
	bool halted; /* it sends nothing more */
};

/* crawl.c */

struct item *item_new(struct crawl *crawl, struct target *target, const char *path);
void item_push(struct item *item, unsigned proc);

/* As item_push(), but behind all that is ready. */
void item_append(struct item *item, unsigned proc);

/* Has its call sent again in a little over two seconds. */
void item_rest(struct item *item);

/* Each is the end of an item: uncounted, done, or unreadable. */
void item_free(struct item *item);
void item_finish(struct item *item);
void item_give_up(struct item *item, const char *cause);

/* visit.c */

/* For an item whose handle is known. */
void visit(struct item *item);
void visit_prepare(struct item *item, union proc_args *args);
void visit_on_success(struct item *item, struct request *request);
void visit_on_failure(struct item *item, nfsstat3 status);

/* fill.c, for regular files */

/* Adds it to the task's survey, which ends the item. */
void fill_measure(struct item *item);

/* The bytes of it that are not cached. */
uint64_t fill_lack(const struct item *item);

/* The item then stays ready until its last READ is prepared, or one has failed. */
void fill_begin(struct item *item);
void fill_prepare(struct item *item, struct request *request);
void fill_on_reply(struct item *item, const struct request *request);

#endif
