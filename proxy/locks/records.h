/* The holdings as state_dir/locks.jsonl has them. doc/locks.md gives the format. Main thread. */
#ifndef PROXY_LOCKS_RECORDS_H
#define PROXY_LOCKS_RECORDS_H

#include <stdio.h>

#include "proxy/locks/desk.h"

/* Loads the holdings and sets desk->logbook. Says why on failure. It waits on the disk. */
bool records_open(struct desk *desk, const char *state_dir);

/* The loading alone. Holdings of another boot are only to be released. Returns a fault or NULL. */
const char *records_read(struct desk *desk, FILE *file, uint64_t boot);

/* The holding is busy until that is done, and is then poked. It must have a post. */
void records_save(struct holding *holding);

/* For a holding that is about to be freed. */
void records_strike(struct holding *holding);

#endif
