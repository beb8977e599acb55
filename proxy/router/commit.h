/*
 * The stage that makes several nodes look like one to a writer: it enters unstable writes in the
 * ledger, sends a COMMIT to every node that is owed one, and puts our verifier in the replies.
 */
#ifndef PROXY_ROUTER_COMMIT_H
#define PROXY_ROUTER_COMMIT_H

#include "proxy/base/request.h"
#include "proxy/router/ledger.h"

struct stage *commit_stage_new(struct ledger *ledger, struct stage *next);

#endif
