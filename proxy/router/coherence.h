/*
 * Whether an export's nodes have been found to disagree, and when they may next be compared. All
 * workers share it. Any thread.
 */
#ifndef PROXY_ROUTER_COHERENCE_H
#define PROXY_ROUTER_COHERENCE_H

#include "proxy/core/request.h"
#include "proxy/router/history.h"
#include "proxy/router/routing_view.h"

struct coherence {
	const struct export *export;
	struct routing_view *view;
	struct history *history;
	_Atomic uint64_t suspect_replies;

	pthread_mutex_t lock; /* over the rest, and the export's struct incoherence */
	bool comparing;
	int64_t next_comparison_at, comparison_interval;
	uint64_t last_pair; /* see ctime_offset_has_changed() */
	int64_t last_offset;
};

/* Takes over what an earlier run has found. */
struct coherence *coherence_new(const struct export *export, struct routing_view *view,
				struct history *history);
void coherence_free(struct coherence *coherence);

static inline bool
coherence_is_broken(const struct coherence *coherence)
{
	return coherence->view->incoherent;
}

/* Its kind is DISAGREEMENT_NONE if nothing has been found. */
struct incoherence coherence_get_incoherence(struct coherence *coherence);

/* Goes back to the configured routing, until the nodes disagree again. */
void coherence_reset(struct coherence *coherence);

/* What was found and what to do about it, for status and the log. The caller frees it. */
char *coherence_format_warning(const struct coherence *coherence,
			       const struct incoherence *incoherence);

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
