/*
 * The stage that makes an UNCHECKED CREATE safe to abandon. A late copy of that call could truncate
 * whichever file has the name by then, and its reply would not say whether it had made one.
 *
 * So the call is first sent as GUARDED, which for a new name is all that it takes. If that fails,
 * it is sent as UNCHECKED without its size, and the size is set by a SETATTR of the file's handle.
 * No CREATE that truncates goes below this stage. Its worker's thread.
 */
#ifndef PROXY_WRITES_CREATE_STAGE_H
#define PROXY_WRITES_CREATE_STAGE_H

#include "proxy/core/request.h"

struct stage *create_stage_new(struct stage *next);

#endif
