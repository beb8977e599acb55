/*
 * Removes an object that an abandoned creation has made late. The retry had made the real one, and
 * a RENAME has moved that away since: see fences_record_rename(). Its worker's thread.
 */
#ifndef PROXY_WRITES_LATE_CREATE_H
#define PROXY_WRITES_LATE_CREATE_H

#include "proxy/core/request.h"
#include "proxy/fence/fences.h"

/* Looks after every fence of fences_take_cleanup(), by calls to `stage`, and then ends it. */
void late_create_clean_up(const struct export *export, struct stage *stage, int64_t now);

#endif
