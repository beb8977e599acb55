/*
 * The stage that makes a mutation happen once, though a link or the daemon dies under it. It keeps
 * later mutations behind the fences of abandoned ones, sends those again, and where a retry may
 * have met its own first attempt, asks the NAS what happened. No OUTCOME_UNKNOWN goes above it.
 * Its worker's thread.
 */
#ifndef PROXY_WRITES_REPLAY_STAGE_H
#define PROXY_WRITES_REPLAY_STAGE_H

#include "proxy/config/config.h"
#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/writes/held_calls.h"
#include "proxy/writes/journal.h"

struct stage *replay_stage_new(const struct export *export, struct held_calls *held,
			       struct journal *journal, const struct mem_budget *budget,
			       struct stage *next);

#endif
