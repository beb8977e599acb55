/*
 * This stage keeps clients from seeing a name that late_create.h is about to remove. A LOOKUP or a
 * listing whose reply shows such a name is sent again until the name is gone, or until
 * fences_expect_cleanup() gives up. No reply is altered, so another host's object is never hidden.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_LATE_NAME_STAGE_H
#define PROXY_WRITES_LATE_NAME_STAGE_H

#include "proxy/core/request.h"
#include "proxy/fence/fences.h"

struct stage *late_name_stage_new(struct fences *fences, struct stage *next);

#endif
