/*
 * Shares out `buffers`. An export may take three times what is still free, so one that is stuck on
 * a dead NAS leaves a quarter to the rest. Each worker's share of an export may take twice what is
 * free, which leaves room for the other workers. A budget is for any thread, a share for its
 * worker's.
 */
#ifndef PROXY_CORE_MEM_BUDGET_H
#define PROXY_CORE_MEM_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proxy/config/config.h"

struct mem_budget {
	_Atomic uint64_t limit, used;
	_Atomic uint64_t used_by_export[CONFIG_MAX_EXPORTS];

	/* The parts of those that are copies of uncommitted data. */
	_Atomic uint64_t retained, retained_by_export[CONFIG_MAX_EXPORTS];

	/* A call is charged once it has been read. Large ones are read only so many at a time. */
	_Atomic int large_recvs_left;
};

struct mem_share {
	struct mem_budget *budget;
	size_t export;
	uint64_t used;
	int64_t progress_at; /* when it last gave bytes back, or began to hold any */
};

/* What a call holds until its reply has been written. All zeros is nothing. */
struct mem_charge {
	struct mem_share *share;
	size_t bytes;
};

enum mem_admission {
	ADMIT_NOW,
	ADMIT_LATER,   /* the backlog is moving: stop reading, and ask again */
	ADMIT_REFUSED, /* it is stuck, and waiting would hold up other exports' calls */
};

void mem_budget_init(struct mem_budget *budget, uint64_t limit);
void mem_budget_resize(struct mem_budget *budget, uint64_t limit);

/* Takes the charge if the answer is ADMIT_NOW. */
enum mem_admission mem_budget_admit(struct mem_charge charge, int64_t now);

/* The answer for a call that cannot have room now. */
enum mem_admission mem_budget_admission_when_full(const struct mem_share *share, int64_t now);

/* Takes it whether it fits or not. */
void mem_budget_charge(struct mem_charge charge);

void mem_budget_uncharge(struct mem_charge charge, int64_t now);

/* A refund that is no sign of progress. */
void mem_budget_cancel(struct mem_charge charge);

bool mem_budget_begin_large_recv(struct mem_budget *budget);
void mem_budget_end_large_recv(struct mem_budget *budget);

/* For data that no call waits for yet. It may have what calls leave of the first half. */
bool mem_budget_can_charge_background(const struct mem_budget *budget, size_t bytes);
bool mem_budget_charge_background(struct mem_budget *budget, size_t bytes);
void mem_budget_uncharge_background(struct mem_budget *budget, size_t bytes);

/*
 * For copies of uncommitted data. While they are at their limit, no unstable WRITE is to be sent.
 * Those that are under way may still be retained, as each then gives up a larger charge of its own.
 */
uint64_t mem_budget_retention_limit(const struct mem_budget *budget);
bool mem_budget_can_retain(const struct mem_budget *budget);
void mem_budget_retain(struct mem_budget *budget, size_t export, size_t bytes);
void mem_budget_release_retained(struct mem_budget *budget, size_t export, size_t bytes);
uint64_t mem_budget_retained_by(const struct mem_budget *budget, size_t export);

#endif
