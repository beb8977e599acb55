/*
 * Goes through a task's trees with many calls in flight. It goes depth first, so that its memory
 * does not grow with a tree's width. Worker's thread.
 */
#ifndef PROXY_TASKS_CRAWL_H
#define PROXY_TASKS_CRAWL_H

#include "proxy/front/front.h"
#include "proxy/tasks/task.h"

enum crawl_pass {
	CRAWL_COUNT,    /* only lists, which is cheap, and gives the total */
	CRAWL_MEASURE,  /* likewise, and sums up the data and how much of it is cached */
	CRAWL_METADATA, /* asks all that opening each file would */
	CRAWL_DATA,     /* likewise, and reads each into the cache, until there is no room */
	CRAWL_PREFETCH, /* reads the files of one directory, as far as the task's guess allows */
};

static inline bool
crawl_loads(enum crawl_pass pass)
{
	return pass == CRAWL_METADATA || pass == CRAWL_DATA;
}

struct crawl;

/* The timer `wake` is set off whenever crawl_advance() may have something to do. */
struct crawl *crawl_new(struct front *front, struct task *task, enum crawl_pass pass,
			struct event *wake);

/* For one with no call in flight. */
void crawl_free(struct crawl *crawl);

/* Adds a target that was found, and all below it. */
void crawl_add_tree(struct crawl *crawl, struct task_target *target);

/* Adds a directory on the way to a target, without what it holds. */
void crawl_add_ancestor(struct crawl *crawl, struct task_target *target, const struct handle *dir);

/* Starts a few calls. It must also be called now and then, for what waits a while. */
void crawl_advance(struct crawl *crawl, int64_t now);

bool crawl_in_flight(const struct crawl *crawl);
bool crawl_finished(const struct crawl *crawl);

#endif
