/*
 * The internals of a crawl. crawl.c queues items and sends their calls, crawl_visit.c chooses the
 * next call from each reply, and crawl_data.c handles the data of regular files.
 */
#ifndef PROXY_TASKS_CRAWL_ITEM_H
#define PROXY_TASKS_CRAWL_ITEM_H

#include "proxy/tasks/crawl.h"

/*
 * These limit the bytes of a crawl's items. Above the soft limit, only one READDIR is in flight.
 * Above the hard limit, new entries fail as too deep.
 */
#define CRAWL_SOFT_LIMIT ((size_t)4 << 20)
#define CRAWL_HARD_LIMIT ((size_t)24 << 20)

#define TYPE_UNKNOWN ((ftype3)0)

/* The state of loading one file's data, with several READs in flight. */
struct crawl_load {
	uint64_t offset; /* of the next READ */
	uint64_t loaded;
	unsigned reads; /* in flight */
	nfsstat3 error; /* of the first READ that failed */
	unsigned retries;
	bool charged; /* prefetch credit has been taken for the file */
};

/* A file or directory that the crawl has not finished with. */
struct crawl_item {
	TAILQ_ENTRY(crawl_item) entry; /* in `ready` or `delayed`, while it has a call to send */
	struct crawl *crawl;
	struct task_target *target;
	unsigned proc;        /* the next call */
	struct handle handle; /* for a LOOKUP, the directory's handle */
	fattr3 attributes;    /* a target that is not a regular file has only `type` */
	bool is_ancestor;
	int64_t retry_at; /* while it is in `delayed` */

	uint64_t cookie;
	cookieverf3 verifier;
	unsigned relists; /* repeats of the listing, which only fill the cache and add no items */

	struct crawl_load load;

	char path[]; /* relative to the target, with a slash before each name */
};

TAILQ_HEAD(crawl_queue, crawl_item);

struct crawl {
	struct front *front;
	struct task *task;
	enum crawl_pass pass;
	struct event *wake;

	struct crawl_queue ready;   /* items with a call to send; mostly used as a stack */
	struct crawl_queue delayed; /* items that wait for a retry, sorted by `retry_at` */
	size_t bytes;
	unsigned calls, readdirs;
	bool halted; /* no more calls are sent */
};

/* crawl.c */

struct crawl_item *item_new(struct crawl *crawl, struct task_target *target, const char *path);
void item_push(struct crawl_item *item, unsigned proc);

/* Like item_push(), but behind all other ready items. */
void item_append(struct crawl_item *item, unsigned proc);

/* Sends the item's call again after RETRY_DELAY. */
void item_delay(struct crawl_item *item);

/* Each of these frees the item: without counting it, as done, or as unreadable. */
void item_free(struct crawl_item *item);
void item_finish(struct crawl_item *item);
void item_fail(struct crawl_item *item, const char *error);

/* crawl_visit.c */

/* Chooses the first call for an item whose handle is known. */
void visit_item(struct crawl_item *item);
void prepare_args(struct crawl_item *item, union proc_args *args);
void handle_success(struct crawl_item *item, struct request *request);
void handle_failure(struct crawl_item *item, nfsstat3 status);

/* crawl_data.c */

/* Adds a regular file to the task's totals, and finishes the item. */
void measure_file(struct crawl_item *item);

/* Returns how many bytes of the file are not cached. */
uint64_t uncached_bytes(const struct crawl_item *item);

/* The item stays in `ready` until its last READ has been prepared, or one has failed. */
void start_load(struct crawl_item *item);
void prepare_read(struct crawl_item *item, struct request *request);
void handle_read_reply(struct crawl_item *item, const struct request *request);

#endif
