/*
 * Shares out `buffers`. An export may take three times what is still free, so one that is stuck on
 * a dead NAS leaves a quarter to the rest. Each worker's share of an export may take twice what is
 * free, which leaves room for the other workers. A budget is for any thread, a share for its
 * worker's.
 */
#ifndef PROXY_FRONT_BUDGET_H
#define PROXY_FRONT_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proxy/config/config.h"

struct budget {
	_Atomic uint64_t limit, used;
	_Atomic uint64_t by_export[CONFIG_MAX_EXPORTS];

	/* The parts of those that are copies of uncommitted data. */
	_Atomic uint64_t retained, retained_by_export[CONFIG_MAX_EXPORTS];

	/* A call is charged once it has been read. Large ones are read only so many at a time. */
	_Atomic int free_intakes;
};

struct share {
	struct budget *budget;
	size_t export;
	uint64_t held;
	int64_t moved_at; /* when it last gave bytes back, or began to hold any */
};

/* What a call holds until its reply has been written. All zeros is nothing. */
struct charge {
	struct share *share;
	size_t bytes;
};

enum admission {
	ADMIT_NOW,
	ADMIT_LATER, /* the backlog is moving: stop reading, and ask again */
	ADMIT_NEVER, /* it is stuck, and waiting would hold up other exports' calls */
};

void budget_init(struct budget *budget, uint64_t limit);
void budget_resize(struct budget *budget, uint64_t limit);

/* Takes the charge if the answer is ADMIT_NOW. */
enum admission budget_admit(struct charge charge, int64_t now);

/* The answer for a call that cannot have room now. */
enum admission budget_when_full(const struct share *share, int64_t now);

/* Takes it whether it fits or not. */
void budget_take(struct charge charge);

void budget_refund(struct charge charge, int64_t now);

/* A refund that is no sign of progress. */
void budget_cancel(struct charge charge);

bool budget_take_intake(struct budget *budget);
void budget_return_intake(struct budget *budget);

/* For data that no call waits for yet. It may have what calls leave of the first half. */
bool budget_can_lend(const struct budget *budget, size_t bytes);
bool budget_borrow(struct budget *budget, size_t bytes);
void budget_return(struct budget *budget, size_t bytes);

/*
 * For copies of uncommitted data. While they are at their limit, no unstable WRITE is to be sent.
 * Those that are under way may still be retained, as each then gives up a larger charge of its own.
 */
uint64_t budget_retention_limit(const struct budget *budget);
bool budget_can_retain(const struct budget *budget);
void budget_retain(struct budget *budget, size_t export, size_t bytes);
void budget_release_retained(struct budget *budget, size_t export, size_t bytes);
uint64_t budget_retained_by(const struct budget *budget, size_t export);

#endif
