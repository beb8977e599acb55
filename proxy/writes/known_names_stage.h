/*
 * This stage fills an export's table of known names (known_names.h) from the calls that pass
 * through it. It lies directly below the replay stage, so that it sees each attempt at a mutation,
 * and no answer from a cache.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_KNOWN_NAMES_STAGE_H
#define PROXY_WRITES_KNOWN_NAMES_STAGE_H

#include "proxy/core/request.h"
#include "proxy/fence/fences.h"

struct stage *known_names_stage_new(struct fences *fences, struct stage *next);

#endif
