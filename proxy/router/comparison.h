/*
 * Confirms that two nodes are not coherent, by asking them in turn about one object or name. They
 * disagree only if each repeats its own answer after the NAS's clock has ticked, which no order of
 * changes on a coherent NAS explains. Its worker's thread.
 */
#ifndef PROXY_ROUTER_COMPARISON_H
#define PROXY_ROUTER_COMPARISON_H

#include "proxy/core/request.h"
#include "proxy/router/coherence.h"

/* What two nodes are suspected to disagree about. */
struct coherence_suspect {
	struct handle object;
	const char *name; /* in that directory; or NULL for the object's attributes */
	uint32_t nodes[2];
	nfstime3 ctime;   /* any of the object's, to tell how coarse the NAS's times are */
	bool same_clocks; /* both nodes have shown the same times for one version of it */
};

/* A worker has at most one comparison under way for an export. */
struct coherence_checker {
	struct coherence *coherence;
	struct stage *next;
	struct node_comparison *comparison; /* or NULL */
	bool stopping;
};

/*
 * Compares the nodes if it is time to, and completes `cause`, which has its reply. That may wait a
 * few hundredths of a second, so that its program does not change the object in the meantime.
 */
void coherence_checker_start(struct coherence_checker *checker,
			     const struct coherence_suspect *suspect, struct request *request);

void coherence_checker_tick(struct coherence_checker *checker, int64_t now);

/* The stages below have stopped. */
void coherence_checker_stop(struct coherence_checker *checker);

#endif
