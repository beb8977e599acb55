/*
 * A set-associative LRU cache of the names under which objects were recently seen. An object is
 * identified by its key, the hash of its handle. One thread at a time may use a cache.
 */
#ifndef PROXY_TRACE_TRACE_NAMES_H
#define PROXY_TRACE_TRACE_NAMES_H

#include <stdint.h>

#define TRACE_NAMES_MAX 131072

struct trace_names;

struct trace_names_entry {
	uint64_t key, dir;
	char *name;
	uint32_t export_id;
	uint32_t used_at;
};

struct trace_names *trace_names_new(void);
void trace_names_free(struct trace_names *names);

void trace_names_add(struct trace_names *names, uint32_t export_id, uint64_t key, uint64_t dir,
		     const char *name);

/* These return NULL if there is no entry. The result is valid until the next trace_names_add(). */
const struct trace_names_entry *trace_names_find(struct trace_names *names, uint32_t export_id,
						 uint64_t key);
const struct trace_names_entry *trace_names_find_by_name(struct trace_names *names,
							 uint32_t export_id, uint64_t dir,
							 const char *name);

#endif
