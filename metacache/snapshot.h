/*
 * The cache in two files, whose format doc/caching.md gives. These calls wait on the files.
 *
 * The snapshot has the nodes, and is written and read while the cache is in use. The seal is
 * written once nothing uses the cache any more. It says what has changed since the snapshot was
 * begun, and has the places and users. Without it, nothing in the snapshot is trusted until it is
 * checked.
 */
#ifndef METACACHE_SNAPSHOT_H
#define METACACHE_SNAPSHOT_H

#include <stdatomic.h>
#include <stdio.h>

#include "metacache/metacache.h"

/* Both return false with errno set. When *stop turns true, the snapshot ends where it is. */
bool snapshot_write(struct metacache *cache, FILE *file, int64_t begun_at, const atomic_bool *stop);
bool snapshot_write_seal(struct metacache *cache, FILE *file, int64_t begun_at, int64_t now);

struct snapshot_reader;

/* `now` is before the cache's first use. NULL if memory is short. */
struct snapshot_reader *snapshot_reader_new(struct metacache *cache, int64_t now);
void snapshot_reader_free(struct snapshot_reader *reader);

/* Both return NULL, or what is wrong with the file. Read the seal before the cache's first use. */
const char *snapshot_read_seal(struct snapshot_reader *reader, FILE *file);

/* After a failure, what it has loaded has been dropped. */
const char *snapshot_read(struct snapshot_reader *reader, FILE *file, const atomic_bool *stop);

#endif
