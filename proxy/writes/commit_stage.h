/*
 * This stage makes several nodes look like one reliable server to a writer.
 *
 * It reports each WRITE, truncation and COMMIT to unstable.h, and holds those that must wait. It
 * sends the COMMITs and rewrites that unstable.h asks for, and puts the export's write verifier
 * into the replies.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_COMMIT_STAGE_H
#define PROXY_WRITES_COMMIT_STAGE_H

#include "proxy/writes/unstable.h"

struct stage *commit_stage_new(struct unstable *unstable, struct stage *next);

#endif
