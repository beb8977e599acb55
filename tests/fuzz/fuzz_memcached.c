/*
 * Fuzzes replies from memcached. A partial reply must leave its bytes as they were, and the
 * functions that read a line must be safe on whatever the parser accepts.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_evictor.h"
#include "proxy/memcached/memcached_probe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
check_reply(const struct memcached_reply *reply)
{
	static const struct memcached_eviction policy = { "d", DAY, MINUTE };
	const char *text = memcached_reply_stat(reply, "bytes");
	char key[MEMCACHED_KEY_SIZE];
	uint64_t number;

	assert(strlen(reply->line) < MEMCACHED_MAX_LINE);
	assert(reply->value == NULL || reply->value[reply->size] == '\0');
	memcached_reply_number(reply, "t", &number);
	if (text != NULL)
		memcached_parse_number(text, &number);
	if (memcached_evictor_check_line(reply, &policy, 1000, key) > 0)
		assert(key[0] == 'd' && strpbrk(key, " \r\n") == NULL);
}

/* The limit is a divisor, and the sums over all nodes must fit in a JSON integer. */
static void
check_usage(const struct memcached_stats *stats)
{
	const uint64_t max = INT64_MAX / MEMCACHED_MAX_NODES;
	struct memcached_usage usage;

	memcached_stats_to_usage(stats, &usage);
	assert(usage.limit > 0 && usage.limit <= max && usage.used <= max);
	assert(usage.backlog <= max && usage.max_backlog <= usage.value_memory &&
	       usage.value_memory <= stats->limit_maxbytes);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *bytes = memcpy(must(malloc(size + 1)), data, size);
	enum memcached_parse_result result;
	struct memcached_probe probe = { 0 };
	struct memcached_reply reply;
	size_t start = 0, length;

	do {
		length = size - start;
		result = memcached_reply_parse(&reply, bytes + start, &length);
		if (result == MEMCACHED_PARTIAL)
			assert(length >= size - start &&
			       memcmp(bytes + start, data + start, size - start) == 0);
		if (result == MEMCACHED_COMPLETE) {
			assert(length > 0 && length <= size - start);
			check_reply(&reply);
			memcached_stats_parse_line(&probe.arriving, &reply);
			memcached_probe_parse_slab_line(&probe, &reply);
			start += length;
		}
	} while (result == MEMCACHED_COMPLETE);
	check_usage(&probe.arriving);
	free(bytes);
	return 0;
}
