/*
 * Removes an object that an abandoned creation has created late.
 *
 * This happens when the retry created the real object, a RENAME moved that away (see
 * fences_record_rename()), and the abandoned copy then ran and found the name free. The name is
 * looked up, and removed only if it leads to the copy's object and that is still unused.
 *
 * It runs on a worker's thread.
 */
#ifndef PROXY_WRITES_LATE_CREATE_H
#define PROXY_WRITES_LATE_CREATE_H

#include "proxy/core/request.h"
#include "proxy/fence/fences.h"

/*
 * Starts each cleanup that fences_take_cleanup() returns, sending its calls to `stage`. Each fence
 * ends when its cleanup does.
 */
void late_create_clean_up(const struct export *export, struct stage *stage, int64_t now);

#endif
