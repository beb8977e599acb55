/*
 * Defines a request, which is one NFS call with its reply, and the interface of the stages that it
 * passes through on its way to the NAS. daemon/pipeline.c stacks the stages.
 *
 * A stage answers a request, holds it, or submits it to the next stage. If it submits it with a
 * callback, it sees the request again on the way up, and must then complete it or submit it again.
 * A request has one owner at a time, and each submission completes exactly once. A request never
 * leaves its worker's thread.
 */
#ifndef PROXY_CORE_REQUEST_H
#define PROXY_CORE_REQUEST_H

#include <stdint.h>
#include <sys/queue.h>

#include "metacache/miss.h"
#include "nfs/call.h"
#include "nfs/handle.h"
#include "nfs/reply.h"

/* At most this many callbacks can be waiting for one request. */
#define REQUEST_MAX_DEPTH 12

/* Nodes are numbered from 1. */
#define NODE_ANY 0

enum request_outcome {
	OUTCOME_REPLIED,
	OUTCOME_NOT_SENT, /* the NAS cannot have executed the call */
	OUTCOME_UNKNOWN,  /* the NAS may have executed the call, or may do so later */
	OUTCOME_STOPPED,  /* the daemon is exiting; complete the request and start nothing */
};

enum request_purpose {
	PURPOSE_CLIENT,
	PURPOSE_READ_AHEAD, /* a client is about to ask for the data */
	PURPOSE_PREFETCH,
	PURPOSE_WARM,
};

/* With one of these, a warm-up's READ fills the cluster's tier instead of this host's cache. */
enum share_mode {
	SHARE_MODE_NONE,
	SHARE_MODE_FIRST_PASS, /* store the data that no other host is about to store */
	SHARE_MODE_LAST_PASS,  /* store all data that is still missing */
	SHARE_MODE_CHECK,      /* store nothing; only see whether the data is there */
};

enum reply_source {
	SOURCE_PROXY, /* answered without any cache or the NAS, as a refusal is */
	SOURCE_METADATA,
	SOURCE_MEMORY,
	SOURCE_DISK,
	SOURCE_CLUSTER,
	SOURCE_READ_AHEAD, /* another call fetched the data for this reader */
	SOURCE_NAS,
};

/* This records where a request was answered, and why the caches above that did not answer it. */
struct request_trace {
	uint8_t source; /* enum reply_source */
	uint8_t miss;   /* enum miss_reason */
	uint16_t link;  /* for SOURCE_NAS; that of the last slice, if there were several */
};

struct request;
struct mutation_copies;
typedef void request_callback(struct request *request, void *context);

struct request {
	TAILQ_ENTRY(request) entry; /* for the stage that holds the request */

	struct call call; /* its handles are the NAS's own */

	/*
	 * The XID toward the NAS is 0 until the first attempt, and the same for all attempts. Reset
	 * it to 0 before reusing the request for another call.
	 */
	uint32_t xid;

	/* These are for the router. A node is ignored if it is NODE_ANY. */
	uint32_t only_node;      /* no other node may get the call */
	uint32_t preferred_node; /* gets the call for as long as it is healthy */
	bool handle_is_dir;      /* the call's handle is known to be a directory's */

	/* These are for the caches. */
	enum request_purpose purpose;
	enum share_mode share_mode;
	uint64_t dataset_mask;        /* one bit for each dataset that a warm-up's READ loads */
	const atomic_bool *cancelled; /* or NULL; once set, a waiting preload may stop */
	bool bypass_cache;            /* the NAS must answer; the caches only learn from it */

	/*
	 * Unless NULL, this points to two handles. The replay stage fills in what the names of a
	 * REMOVE, RMDIR or RENAME referred to before the call.
	 */
	struct handle *name_handles;

	uint64_t fingerprint; /* drc_fingerprint() of a client's mutation; otherwise 0 */
	uint64_t mutation_id; /* or 0; for a slice, the fingerprint of its WRITE */

	/*
	 * If set, JUKEBOX must not be passed up, because an earlier attempt may have been executed
	 * or the call is the daemon's own.
	 */
	bool in_doubt;

	struct mutation_copies *copies; /* of a mutation; set from the replay stage down */
	unsigned garbled_replies;       /* replies to this call that could not be decoded */

	/* These are for the limits stage, which may refuse the call with JUKEBOX. */
	uint32_t refusable_bytes; /* the charge that a refusal would release; 0 forbids one */
	int64_t jukebox_delay;    /* how long the front is to delay the refusal */
	bool contended;           /* the worker has recently served more than one user */

	/* These are the result. */
	enum request_outcome outcome;
	struct reply reply;
	uint32_t reply_node;     /* the node that replied, or NODE_ANY */
	bool fetched_indirectly; /* other calls, such as slices or read-ahead, fetched the answer */
	bool cached;             /* the listed page or the preloaded data is now in the cache */
	struct request_trace trace;

	/* This is the stack of callbacks that request_complete() pops. */
	unsigned depth;
	struct {
		request_callback *callback;
		void *context;
	} callbacks[REQUEST_MAX_DEPTH];
};

TAILQ_HEAD(request_queue, request);

/* Each worker has its own chain of stages for each export. */
struct stage {
	/*
	 * Answers the request, holds it or passes it down. The request may complete before this
	 * returns.
	 */
	void (*submit)(struct stage *stage, struct request *request);

	/* Unless NULL, this is called every 10 ms under load, and otherwise once a second. */
	void (*tick)(struct stage *stage, int64_t now);

	/* Completes the requests that the stage holds with OUTCOME_STOPPED, and frees the stage. */
	void (*destroy)(struct stage *stage);

	struct stage *next;
};

/* Allocates a request for a stage's own call. What its arguments point to must outlive it. */
struct request *request_new(unsigned proc, const struct credential *caller);
void request_free(struct request *request);

/* Releases the call and the reply of a request that is embedded in another struct. */
void request_clear(struct request *request);

/*
 * Gives the request to `stage`. Unless `callback` is NULL, it is called when the request completes.
 */
void request_submit(struct request *request, struct stage *stage, request_callback *callback,
		    void *context);

/* Returns the request to the nearest stage above that submitted it with a callback. */
void request_complete(struct request *request, enum request_outcome outcome);

/* Completes the request with a reply that holds only `status`. */
void request_complete_with_status(struct request *request, nfsstat3 status);

/*
 * Lets the limits stage refuse a stage's own `request` if it could refuse `parent`, which waits for
 * it.
 */
void request_inherit_limits(struct request *request, const struct request *parent);

/*
 * Sends ACCESS for the file and the caller of `parent`, which also revalidates the file's
 * attributes. `done` must free the new request.
 */
void request_send_access(const struct request *parent, struct stage *next, request_callback *done,
			 void *context);

/*
 * If `request` could be refused and got JUKEBOX, gives `parent` the same reply and returns true.
 * The caller must then complete `parent`.
 */
bool request_propagate_jukebox(const struct request *request, struct request *parent);

/* Returns true if the request got a reply with NFS3_OK. */
bool request_succeeded(const struct request *request);

static inline void
request_trace_link(struct request *request, unsigned link)
{
	request->trace.source = SOURCE_NAS;
	request->trace.link = (uint16_t)link;
}

void stages_tick(struct stage *first, int64_t now);

/*
 * Destroys the lowest stage first, so that the stages above still exist when it completes their
 * requests.
 */
void stages_destroy(struct stage *first);

#endif
