/*
 * Prepares a call that has missed the metadata cache for the shared tier. Another host's names and
 * link targets may be used only by a caller who has this host's permission, and only while their
 * directory is valid. So an ACCESS or a GETATTR comes first, which the tier may answer too. A
 * LOOKUP then reads on in the directory's listing, if the tier has one, as that answers the next
 * LOOKUPs.
 *
 * Equal calls of all workers are sent once. Only the worker of the stage may call this.
 */
#ifndef PROXY_META_IMPORT_PREP_H
#define PROXY_META_IMPORT_PREP_H

#include "proxy/core/waitq.h"
#include "proxy/meta/meta_stage.h"

/*
 * Returns false if there is nothing to prepare. Otherwise the calls go to the metadata stage
 * `stage`, and then `done` gets `request` and `stage`. The request has OUTCOME_STOPPED if the
 * daemon is exiting.
 */
bool import_prep_start(struct stage *stage, const struct meta_stage_params *params,
		       struct waitq *waitq, struct request *request, request_callback *done);

#endif
