/*
 * The stage that makes several nodes look like one reliable server to a writer. It enters unstable
 * writes in unstable.h, sends the COMMITs and the repeated WRITEs that this asks for, and puts our
 * verifier in the replies. Its worker's thread.
 */
#ifndef PROXY_WRITES_COMMIT_STAGE_H
#define PROXY_WRITES_COMMIT_STAGE_H

#include "proxy/writes/unstable.h"

struct stage *commit_stage_new(struct unstable *unstable, struct stage *next);

#endif
