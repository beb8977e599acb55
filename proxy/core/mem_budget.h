/*
 * Accounts for the memory of the `buffers` setting. There are three kinds of charge:
 *
 * - A call is charged from when it has been read until its reply has been written. An export's
 *   calls may take three times what is still free, so an export that is stuck on a dead NAS leaves
 *   a quarter to the others. Its calls on one worker may take twice what is free, which leaves room
 *   for the other workers.
 * - Retained data, which is our copy of uncommitted writes, may take half of the limit.
 * - Background data, for which no call waits yet, may take what the other two leave of the first
 *   half. Written data that waits for a cache disk is charged regardless, and may take a quarter.
 *
 * Any thread may use a struct mem_budget. A struct mem_share belongs to one worker's thread.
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

	/* These are the parts of `used` and `used_by_export` that are retained data. */
	_Atomic uint64_t retained, retained_by_export[CONFIG_MAX_EXPORTS];

	/*
	 * A call is charged only after it has been read, so only this many more large calls may be
	 * read at the same time.
	 */
	_Atomic int large_recvs_left;
};

/* This is one worker's part of one export's charges. */
struct mem_share {
	struct mem_budget *budget;
	size_t export;
	uint64_t used;
	int64_t progress_at; /* when `used` last fell, or rose from 0 */
};

/* This is what one call holds until its reply has been written. A zeroed charge holds nothing. */
struct mem_charge {
	struct mem_share *share;
	size_t bytes;
};

enum mem_admission {
	ADMIT_NOW,
	ADMIT_LATER,   /* the backlog is moving, so stop reading and ask again */
	ADMIT_REFUSED, /* the backlog is stalled, and waiting would block other exports' calls */
};

void mem_budget_init(struct mem_budget *budget, uint64_t limit);
void mem_budget_resize(struct mem_budget *budget, uint64_t limit);

/* Charges the budget if the result is ADMIT_NOW. */
enum mem_admission mem_budget_admit(struct mem_charge charge, int64_t now);

/* Returns what mem_budget_admit() answers for a call that does not fit. */
enum mem_admission mem_budget_admission_when_full(const struct mem_share *share, int64_t now);

/* Charges the budget even if that exceeds the limit. */
void mem_budget_charge(struct mem_charge charge);

/* Releases a charge, and counts that as progress of its share's backlog. */
void mem_budget_uncharge(struct mem_charge charge, int64_t now);

/* Releases a charge without counting it as progress, for a call that was not served. */
void mem_budget_cancel(struct mem_charge charge);

/* Returns false if too many large calls are being read. Otherwise the receive must be ended. */
bool mem_budget_begin_large_recv(struct mem_budget *budget);
void mem_budget_end_large_recv(struct mem_budget *budget);

/* These are for background data, such as read-ahead. Charging fails if the data does not fit. */
bool mem_budget_can_charge_background(const struct mem_budget *budget, size_t bytes);
bool mem_budget_charge_background(struct mem_budget *budget, size_t bytes);
void mem_budget_uncharge_background(struct mem_budget *budget, size_t bytes);

/*
 * These are for retained data. No unstable WRITE may be sent while mem_budget_can_retain() is
 * false. WRITEs that are in flight may still be retained, because each then releases a larger
 * charge of its own.
 */
uint64_t mem_budget_retention_limit(const struct mem_budget *budget);
bool mem_budget_can_retain(const struct mem_budget *budget);
void mem_budget_retain(struct mem_budget *budget, size_t export, size_t bytes);
void mem_budget_release_retained(struct mem_budget *budget, size_t export, size_t bytes);
uint64_t mem_budget_retained_by(const struct mem_budget *budget, size_t export);

#endif
