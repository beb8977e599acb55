/*
 * Finds out whether an export's nodes are coherent, and remembers if they are not.
 *
 * A reply can also look stale because a clock stepped back, or because another host changed the
 * file. So a *comparison* queries two nodes alternately about one object or name, and waits for the
 * NAS's clock to tick after the first two answers. The nodes are not coherent only if each keeps
 * repeating its own answer, and the answers differ by more than a constant clock offset. No order
 * of changes on a coherent NAS explains that. The export then uses affinity routing until
 * coherence_reset().
 *
 * All workers share the export's struct coherence, and any thread may use it. A coherence_checker
 * belongs to one worker's thread.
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

	pthread_mutex_t lock; /* protects the fields below, and the export's struct incoherence */
	bool comparing;
	int64_t next_comparison_at, comparison_interval;
	uint64_t last_pair; /* see ctime_offset_has_changed() */
	int64_t last_offset;
};

/* Restores the result of an earlier run from `history`. */
struct coherence *coherence_new(const struct export *export, struct routing_view *view,
				struct history *history);
void coherence_free(struct coherence *coherence);

static inline bool
coherence_is_broken(const struct coherence *coherence)
{
	return coherence->view->incoherent;
}

/* The result's `kind` is DISAGREEMENT_NONE if the nodes have not been found to disagree. */
struct incoherence coherence_get_incoherence(struct coherence *coherence);

/* Goes back to the configured routing, until the nodes are found to disagree again. */
void coherence_reset(struct coherence *coherence);

/* Returns the warning for status and the log, with its fix. The caller frees it. */
char *coherence_format_warning(const struct coherence *coherence,
			       const struct incoherence *incoherence);

/* This is what two nodes are suspected to disagree about. */
struct coherence_suspect {
	struct handle object;
	const char *name; /* a name in `object`, or NULL for the attributes of `object` */
	uint32_t nodes[2];
	nfstime3 ctime;   /* any ctime of `object`, to tell the resolution of the NAS's times */
	bool same_clocks; /* both nodes have shown the same times for one version */
};

/* A checker runs one comparison at a time, and sends its queries to `next`. */
struct coherence_checker {
	struct coherence *coherence;
	struct stage *next;
	struct node_comparison *comparison; /* NULL while idle */
	bool stopping;
};

/*
 * Starts a comparison if one is due, and completes `request`, which already has its reply. The
 * request may be held for up to 0.2 s, so that its program does not change the object meanwhile.
 */
void coherence_checker_start(struct coherence_checker *checker,
			     const struct coherence_suspect *suspect, struct request *request);

void coherence_checker_tick(struct coherence_checker *checker, int64_t now);

/* Ends the current comparison. The stages below must have been destroyed already. */
void coherence_checker_stop(struct coherence_checker *checker);

#endif
