/*
 * Whether an export's nodes have been found to disagree, and when they may next be compared. All
 * workers share it. Any thread.
 */
#ifndef PROXY_ROUTER_COHERENCE_H
#define PROXY_ROUTER_COHERENCE_H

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
	uint64_t last_pair; /* see coherence_offset_has_changed() */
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

/* Returns false if the nodes are being compared, were a moment ago, or are known to disagree. */
bool coherence_begin_comparison(struct coherence *coherence, int64_t now);

/* Unless `kind` is DISAGREEMENT_NONE, the export keeps each file on one node from now on. */
void coherence_end_comparison(struct coherence *coherence, enum disagreement kind,
			      const uint32_t nodes[2], int64_t now);

/*
 * Notes by how much the first node's ctime of an object is ahead of the second's, and returns
 * whether it was another amount the last time. A constant offset only shows that clocks differ.
 */
bool coherence_offset_has_changed(struct coherence *coherence, const uint32_t nodes[2],
				  int64_t offset);

/* Its kind is DISAGREEMENT_NONE if nothing has been found. */
struct incoherence coherence_get_incoherence(struct coherence *coherence);

/* Goes back to the configured routing, until the nodes disagree again. */
void coherence_reset(struct coherence *coherence);

/* What was found and what to do about it, for status and the log. The caller frees it. */
char *coherence_format_warning(const struct coherence *coherence,
			       const struct incoherence *incoherence);

#endif
