/*
 * What the parts of a crawl share. crawl.c queues items and sends their calls, visit.c decides from
 * each reply what comes next, and fill.c sees to the data of regular files. Worker's thread.
 */
#ifndef PROXY_TASKS_CRAWL_ITEM_H
#define PROXY_TASKS_CRAWL_ITEM_H

#include "proxy/tasks/crawl.h"

/* Of items. Past the first, one page is read at a time; past the second, a tree is too deep. */
#define CRAWL_SOFT_LIMIT ((size_t)4 << 20)
#define CRAWL_HARD_LIMIT ((size_t)24 << 20)

#define TYPE_UNKNOWN ((ftype3)0)

/* The loading of a file's data, by several READs at a time. */
struct crawl_load {
	uint64_t offset; /* of the next READ */
	uint64_t loaded;
	unsigned reads; /* in flight */
	nfsstat3 error; /* the first */
	unsigned retries;
	bool charged; /* for, by a prefetch */
};

/* A file or directory that is not done with. */
struct crawl_item {
	TAILQ_ENTRY(crawl_item) entry; /* while it has a call to send */
	struct crawl *crawl;
	struct task_target *target;
	unsigned proc;        /* its next call */
	struct handle handle; /* for a LOOKUP, that of its directory */
	fattr3 attributes;    /* of a target that is no regular file, only the type */
	bool is_ancestor;
	int64_t retry_at; /* while it rests */

	uint64_t cookie;
	cookieverf3 verifier;
	unsigned relists; /* for the cache's sake alone: the entries have been seen to */

	struct crawl_load load;

	char path[]; /* from the target, with a slash before each name */
};

TAILQ_HEAD(crawl_queue, crawl_item);

struct crawl {
	struct front *front;
	struct task *task;
	enum crawl_pass pass;
	struct event *wake;

	struct crawl_queue ready;   /* a stack */
	struct crawl_queue delayed; /* by `due` */
	size_t bytes;
	unsigned calls, readdirs;
	bool halted; /* it sends nothing more */
};

/* crawl.c */

struct crawl_item *item_new(struct crawl *crawl, struct task_target *target, const char *path);
void item_push(struct crawl_item *item, unsigned proc);

/* As item_push(), but behind all that is ready. */
void item_append(struct crawl_item *item, unsigned proc);

/* Has its call sent again in a little over two seconds. */
void item_delay(struct crawl_item *item);

/* Each is the end of an item: uncounted, done, or unreadable. */
void item_free(struct crawl_item *item);
void item_finish(struct crawl_item *item);
void item_fail(struct crawl_item *item, const char *error);

/* visit.c */

/* For an item whose handle is known. */
void visit_item(struct crawl_item *item);
void prepare_args(struct crawl_item *item, union proc_args *args);
void handle_success(struct crawl_item *item, struct request *request);
void handle_failure(struct crawl_item *item, nfsstat3 status);

/* fill.c, for regular files */

/* Adds it to the task's survey, which ends the item. */
void measure_file(struct crawl_item *item);

/* The bytes of it that are not cached. */
uint64_t uncached_bytes(const struct crawl_item *item);

/* The item then stays ready until its last READ is prepared, or one has failed. */
void start_load(struct crawl_item *item);
void prepare_read(struct crawl_item *item, struct request *request);
void handle_read_reply(struct crawl_item *item, const struct request *request);

#endif
