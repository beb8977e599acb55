/*
 * This stage makes an UNCHECKED CREATE safe to abandon. A late copy of such a call could truncate
 * whichever file has the name by then, and its reply would not say whether it created the file.
 *
 * The call is therefore first sent as GUARDED, which is enough if the name is new. If that fails,
 * it is sent as UNCHECKED without a size, and a SETATTR on the file's handle then sets the size. No
 * CREATE that truncates gets below this stage.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_WRITES_CREATE_STAGE_H
#define PROXY_WRITES_CREATE_STAGE_H

#include "proxy/core/request.h"

struct stage *create_stage_new(struct stage *next);

#endif
