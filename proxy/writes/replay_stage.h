/*
 * This stage makes each mutation take effect once, even if a link or the daemon fails under it.
 *
 * 1. The mutation waits while a fence (fences.h) or an earlier held call (held_calls.h) conflicts
 *    with it.
 * 2. If it is not idempotent, the stage looks for it in the journal of the last run. For a new
 *    call, it records the state that evidence.h needs, and writes a journal entry. That takes a
 *    LOOKUP, unless known_names.h has the name.
 * 3. The mutation is sent. If it comes back as OUTCOME_UNKNOWN, it is sent again with the same XID.
 *    REMOVE, RMDIR and RENAME are sent again only if a LOOKUP shows that they have not run.
 * 4. If a retry fails, the first copy may be the cause, as with NFS3ERR_EXIST. The stage then
 *    queries the NAS, and reports success if the evidence shows that the mutation ran.
 *
 * OUTCOME_UNKNOWN never gets above this stage. doc/failover.md has the rules for each procedure.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_REPLAY_STAGE_H
#define PROXY_WRITES_REPLAY_STAGE_H

#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/writes/held_calls.h"
#include "proxy/writes/journal.h"

/* This also puts the stage of known_names_stage.h between the new stage and `next`. */
struct stage *replay_stage_new(const struct export *export, struct held_calls *held,
			       struct journal *journal, const struct mem_budget *budget,
			       struct stage *next);

#endif
