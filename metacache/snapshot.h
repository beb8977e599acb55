/*
 * Saves and loads the cache as two files, whose layout is in formats.md. These functions block on
 * the files, so they are not for a worker.
 *
 * The snapshot has the inodes, names and ACLs. It is written and read while the cache is in use.
 * The seal is written after the last use, at a clean stop. It lists what changed since the snapshot
 * was begun, and has the directory tree and the users. Without its seal, as after a crash, every
 * inode in a snapshot needs revalidation and no saved access counts.
 */
#ifndef METACACHE_SNAPSHOT_H
#define METACACHE_SNAPSHOT_H

#include <stdatomic.h>
#include <stdio.h>

#include "metacache/metacache.h"

/*
 * Both return false with errno set on failure, and must get the same `begun_at`. Setting *stop ends
 * the snapshot early, which leaves a valid file with a part of the cache.
 */
bool snapshot_write(struct metacache *cache, FILE *file, int64_t begun_at, const atomic_bool *stop);
bool snapshot_write_seal(struct metacache *cache, FILE *file, int64_t begun_at, int64_t now);

struct snapshot_reader;

/* `now` must be earlier than the cache's first use. Returns NULL if memory is short. */
struct snapshot_reader *snapshot_reader_new(struct metacache *cache, int64_t now);
void snapshot_reader_free(struct snapshot_reader *reader);

/* Returns NULL, or what is wrong with the file. Call it before the cache's first use. */
const char *snapshot_read_seal(struct snapshot_reader *reader, FILE *file);

/* Returns NULL, or what is wrong with the file. A damaged file drops all that is cached. */
const char *snapshot_read(struct snapshot_reader *reader, FILE *file, const atomic_bool *stop);

#endif
