/*
 * The stage that answers READs from the block cache. It lies above the metadata stage, which says
 * what version a file has and who may read it, and which learns from all that this one sends. For
 * proxy/blocks/ only. Its worker's thread.
 */
#ifndef PROXY_BLOCKS_STAGE_H
#define PROXY_BLOCKS_STAGE_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/labels.h"
#include "proxy/meta/lobby.h"
#include "proxy/metrics/counter.h"

/* Written by one stage, and read by anyone. */
struct block_counters {
	_Alignas(64) _Atomic uint64_t hits, misses, hit_bytes, miss_bytes, prefetched_bytes;
	struct block_counters *next;
};

/* An export's traffic to the NAS, over all workers. */
struct traffic {
	_Alignas(64) _Atomic int64_t live_at; /* of the last READ that a client waits for */
	_Atomic uint64_t filling;             /* bytes of ours in flight */
};

/* Users under a ceiling share these, which costs them only some read-ahead. */
#define BRAKE_SLOTS 251

/* What all stages share. */
struct block_parts {
	struct index *index;
	struct labels *labels;
	struct disks *disks;
	struct streams *streams;
	struct guesses *guesses;
	struct inflight_table *flights;
	_Atomic uint64_t tickets;
	_Atomic uint64_t harvested;                      /* bytes, ever */
	_Atomic uint64_t braked, braked_by[BRAKE_SLOTS]; /* bytes of such users' fills */
	uint64_t memory_limits;                          /* the sum of the daemon's */
};

TAILQ_HEAD(load_queue, load_job);

struct block_stage {
	struct stage stage;
	struct block_parts *parts;
	const struct export *export;
	struct meta_export *volume;
	struct traffic *traffic;
	struct block_counters *counters;
	const struct limits *limits; /* or NULL */
	struct prefetcher prefetcher;

	struct waitq *lobby;
	struct stage *checks;
	struct porter *porter;
	bool stopping;

	unsigned fills;
	struct event *pulse; /* ticks the stages while no client has them ticking */

	struct load_queue prefetches, warm_ups; /* that wait for bandwidth or room */
	int64_t loaded_at;
};

/* The caller has set the fields from `parts` to `prefetcher`. */
struct stage *block_stage_new(const struct block_stage *model, struct event_base *base,
			      struct stage *next);

/* Leads a new flight, which inflight_end() must end. Its ticket holds the brake; see brake.h. */
uint64_t stage_take_ticket(struct block_stage *stage, uint32_t brake);

/* Returns false if that flight has landed. Otherwise `resume` is called, as by
 * waitq_wait_or_begin(). */
bool stage_await(struct block_stage *stage, uint64_t ticket, struct request *request,
		 request_callback *resume, void *context);

/* The file of a READ, at the version in the view, with the bytes of it that the READ asks for. */
struct range stage_range(const struct block_stage *stage, const struct request *request,
			 const struct file_view *view);

/*
 * Returns whether the data in a READ's reply is of the version that the file now has, and then
 * gives its range. The view says whether it had settled.
 */
bool stage_trusts_reply(const struct block_stage *stage, struct request *request, int64_t sent_at,
			struct file_view *view, struct range *range);

#endif
