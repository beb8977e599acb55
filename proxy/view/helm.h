/* Steers one worker's calls toward the nodes that own their files. Its worker's thread. */
#ifndef PROXY_VIEW_HELM_H
#define PROXY_VIEW_HELM_H

#include "proxy/link/link.h"
#include "proxy/router/pick.h"
#include "proxy/view/view.h"

struct helm;

/* Where one call should go. All zeros is anywhere. */
struct course {
	bool owned;    /* a rule names its owners */
	bool affine;   /* `routing = affinity`: its owner follows from `file` */
	bool strict;   /* it waits for an owner that is full, as the nodes are not coherent */
	bool learns;   /* `routing = adaptive`: it goes by the times of its region */
	bool timed;    /* its time says how near the node is to the file */
	uint64_t file; /* the hash of its handle */
	struct locus locus;
};

/* Nodes that are not coherent must not share directories, as a RENAME can change any two. */
static inline void
course_for_directory(struct course *course)
{
	if (course->strict)
		course->file = 0;
}

struct helm *helm_new(const struct export *export, struct view *view);
void helm_free(struct helm *helm);

bool helm_has_several_nodes(struct helm *helm);

/* A name for the node that is the same in every run and on every host; 0 if it has no link. */
uint64_t helm_node_key(struct helm *helm, uint32_t node);

/* Returns 0 if no node has that key. */
uint32_t helm_find_node(struct helm *helm, uint64_t key);

/* Once for a call. The course may be kept across a reload. */
struct course helm_plot(struct helm *helm, const struct call *call);

/*
 * Keeps the candidates that the call should take, unless those are all full, and returns how many.
 * With `loyal` it keeps none rather than leave an owner that is well. Sets the delay of each.
 */
unsigned helm_narrow(struct helm *helm, const struct course *course, struct call_cost call_cost,
		     bool loyal, struct candidate *candidates, float *delays, unsigned count,
		     int64_t now);

/* For each reply, which that node took so long to give. */
void helm_learn(struct helm *helm, const struct course *course, const struct call *call,
		struct reply *reply, uint32_t node, int64_t took, int64_t now);

#endif
