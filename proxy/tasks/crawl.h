/*
 * Walks a task's directory trees with many calls in flight, to count, measure or load what is in
 * them. The walk is depth first, so its memory does not grow with the width of a tree. Only the
 * thread of the worker that runs the task may call this.
 *
 * Symbolic links inside the export are followed. Each target, and each place that a link leads to,
 * is a root. A root at or below an earlier one is skipped, and so is an earlier root that is met
 * below a later one. That reaches each path once and ends cycles, and only roots and files with
 * hard links need to be remembered.
 */
#ifndef PROXY_TASKS_CRAWL_H
#define PROXY_TASKS_CRAWL_H

#include "proxy/front/front.h"
#include "proxy/tasks/task.h"

enum crawl_pass {
	CRAWL_LOCATE,   /* only finds targets, through links that path_walk.h cannot follow */
	CRAWL_DROP,     /* drops what symbolic links lead to */
	CRAWL_COUNT,    /* only lists, which is cheap, to get the total */
	CRAWL_MEASURE,  /* also adds up the data, and how much of it is cached */
	CRAWL_METADATA, /* sends the calls that opening each file would */
	CRAWL_DATA,     /* also reads each file into the cache, until that is full */
	CRAWL_PREFETCH, /* reads one directory's files while the prefetch has credit */
};

struct crawl;

/* The crawl fires the timer `wake` whenever crawl_advance() may have something to do. */
struct crawl *crawl_new(struct front *front, struct task *task, enum crawl_pass pass,
			struct event *wake);

/* No call may be in flight. */
void crawl_free(struct crawl *crawl);

/* Adds a target that has been found, and everything below it. Targets begin in this order. */
void crawl_add_tree(struct crawl *crawl, struct task_target *target);

/* Adds a target to CRAWL_LOCATE, which sets its `state` and what goes with that. */
void crawl_locate(struct crawl *crawl, struct task_target *target);

/* Adds a directory on the path to `target`, without its contents. */
void crawl_add_ancestor(struct crawl *crawl, struct task_target *target, const struct handle *dir);

/* Sends a limited number of calls. It must also be called periodically, for delayed retries. */
void crawl_advance(struct crawl *crawl, int64_t now);

bool crawl_in_flight(const struct crawl *crawl);

/* Returns true once all items are done, or the crawl has halted and has no call in flight. */
bool crawl_finished(const struct crawl *crawl);

#endif
