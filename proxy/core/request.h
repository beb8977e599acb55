/*
 * A request, and the one shape of the stages that it passes. A request stays on its worker's
 * thread, has one owner at a time, and completes once.
 */
#ifndef PROXY_CORE_REQUEST_H
#define PROXY_CORE_REQUEST_H

#include <stdint.h>
#include <sys/queue.h>

#include "metacache/miss.h"
#include "nfs/call.h"
#include "nfs/handle.h"
#include "nfs/reply.h"

#define REQUEST_MAX_DEPTH 12

/* Nodes are numbered from 1. */
#define NODE_ANY 0

enum request_outcome {
	OUTCOME_REPLIED,
	OUTCOME_NOT_SENT, /* the NAS cannot have acted on it */
	OUTCOME_UNKNOWN,  /* it may have, or may yet */
	OUTCOME_STOPPED,  /* the daemon is exiting: pass this up and start nothing */
};

enum request_purpose {
	PURPOSE_CLIENT,
	PURPOSE_READ_AHEAD, /* a client is about to ask for it */
	PURPOSE_PREFETCH,
	PURPOSE_WARM,
};

/* What a warm-up's READ is to do for the cluster's tier, in place of the host's own. */
enum share_mode {
	SHARE_MODE_NONE,
	SHARE_MODE_FIRST_PASS, /* store what no other host is about to */
	SHARE_MODE_LAST_PASS,  /* see that all is stored */
	SHARE_MODE_CHECK,
};

enum reply_source {
	SOURCE_PROXY, /* it needed no answer from elsewhere, as a refusal does */
	SOURCE_METADATA,
	SOURCE_MEMORY,
	SOURCE_DISK,
	SOURCE_CLUSTER,
	SOURCE_READ_AHEAD, /* the data was fetched for this reader, by another call */
	SOURCE_NAS,
};

/* Where a request was answered, and why not sooner. Only a trace reads it. */
struct request_trace {
	uint8_t source; /* enum source */
	uint8_t miss;   /* enum miss */
	uint16_t link;  /* of SOURCE_NAS; for slices, that of the last */
};

struct request;
struct mutation_copies;
typedef void request_callback(struct request *request, void *context);

struct request {
	TAILQ_ENTRY(request) entry; /* for its owner */

	struct call call; /* in the NAS's handles */
	uint32_t xid;     /* toward the NAS, the same for every attempt; 0 until the first */
	uint32_t only_node;
	uint32_t preferred_node; /* unless NODE_ANY, it gets the call for as long as it is well */
	bool handle_is_dir;      /* its handle is known to be a directory's */
	enum request_purpose purpose;
	enum share_mode share_mode;
	uint64_t dataset_mask;        /* that a warm-up's READ loads for, a bit each */
	const atomic_bool *cancelled; /* or NULL; once set, a load that waits may end as stopped */
	bool bypass_cache;            /* the NAS must be asked; the caches only learn from it */
	struct handle
		*name_handles; /* or NULL; gets what REMOVE's, RMDIR's and RENAME's names led to */
	uint64_t fingerprint;  /* of a client's mutation, the same when it is sent again; else 0 */
	uint64_t mutation_id;  /* or 0; for a slice, the fingerprint of its WRITE
				*/
	bool in_doubt; /* JUKEBOX must not go up: an attempt may have run, or it is our own */
	struct mutation_copies *copies; /* of a mutation, from the replay stage down */
	unsigned garbled_replies;       /* replies that made no sense */
	uint32_t refusable_bytes; /* bytes of `buffers` that a JUKEBOX would free; 0 if it may get
				     none */
	int64_t jukebox_delay;    /* for which the front is to hold such a JUKEBOX back */
	bool contended;           /* its front has lately served more than one user */

	enum request_outcome outcome;
	struct reply reply;
	uint32_t reply_node;     /* that replied */
	bool fetched_indirectly; /* other calls, such as slices or read-ahead, fetched its answer */
	bool cached;             /* a page of a listing, or the data of a load, is in the cache */
	struct request_trace trace;

	unsigned depth;
	struct {
		request_callback *callback;
		void *context;
	} callbacks[REQUEST_MAX_DEPTH];
};

TAILQ_HEAD(request_queue, request);

/* Each worker has a chain of stages for each export. */
struct stage {
	/* Answers the request, holds it or passes it down. It may complete before this returns. */
	void (*submit)(struct stage *stage, struct request *request);

	/* Unless NULL, looks after what it holds: every 10 ms under load, else once a second. */
	void (*tick)(struct stage *stage, int64_t now);

	/* Completes what it holds as OUTCOME_STOPPED, and frees itself. The lowest goes first. */
	void (*destroy)(struct stage *stage);

	struct stage *next;
};

/* A request of a stage's own. What its arguments point to must outlive it. */
struct request *request_new(unsigned proc, const struct credential *caller);
void request_free(struct request *request);

/* For a request that is part of something larger. */
void request_clear(struct request *request);

/* Gives the request to a stage. The callback, unless NULL, gets it back with the outcome. */
void request_submit(struct request *request, struct stage *stage, request_callback *callback,
		    void *context);

/* Gives the request back to the nearest stage above that asked to see it. */
void request_complete(struct request *request, enum request_outcome outcome);

/* Completes it with a reply that holds only this status. */
void request_complete_with_status(struct request *request, nfsstat3 status);

/* Lets a limit refuse a stage's own call, if it could refuse the `cause` that waits for it. */
void request_inherit_limits(struct request *request, const struct request *parent);

/* Asks the NAS what the caller may do with the file of `cause`, which renews its attributes too. */
void request_send_access(const struct request *parent, struct stage *next, request_callback *done,
			 void *context);

/* If that call got JUKEBOX, this gives its cause the same reply, but does not complete it. */
bool request_propagate_jukebox(const struct request *request, struct request *parent);

/* Whether the NAS replied NFS3_OK. */
bool request_succeeded(const struct request *request);

static inline void
request_trace_link(struct request *request, unsigned link)
{
	request->trace.source = SOURCE_NAS;
	request->trace.link = (uint16_t)link;
}

void stages_tick(struct stage *first, int64_t now);
void stages_destroy(struct stage *first);

#endif
