/* Any bytes from the engine end at one place however they arrive, and are safe to look into. */
#include <assert.h>

#include "proxy/cluster/frame.h"
#include "proxy/cluster/replies.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct config_endpoint speaker = { "speaker", 7000 };

static void
look_at_range(const redisReply *range)
{
	struct config_endpoint node;
	unsigned first, last;
	size_t nodes;

	if (!reply_range(range, &first, &last, &nodes))
		return;
	assert(first <= last && last < SLOT_COUNT);
	for (size_t i = 0; i < nodes; i++)
		if (reply_range_node(range, i, &speaker, &node))
			assert(node.host[0] != '\0' && node.port != 0);
}

static void
look_at(const redisReply *reply)
{
	struct config_endpoint node;
	char word[REPLY_WORD_SIZE];

	if (reply_is_error(reply, "MOVED") && reply_redirect(reply, &speaker, &node))
		assert(node.host[0] != '\0' && node.port != 0);
	reply_word(reply, "maxmemory_policy", word);
	assert(reply_bytes(reply, "maxmemory") <= INT64_MAX);
	for (size_t i = 0; reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
		look_at_range(reply->element[i]);
}

/* hiredis must take exactly the frame's bytes, or the next reply would go to another command. */
static void
parse(const char *bytes, size_t size)
{
	redisReader *reader = redisReaderCreate();
	void *reply = NULL;

	redisReaderFeed(reader, bytes, size);
	if (redisReaderGetReply(reader, &reply) == REDIS_OK && reply != NULL) {
		assert(reader->pos == reader->len);
		look_at(reply);
		freeReplyObject(reply);
	}
	redisReaderFree(reader);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *bytes = (const char *)data;
	struct frame at_once = { 0 }, piecewise = { 0 };
	enum frame_result whole = frame_scan(&at_once, bytes, size), result = FRAME_PARTIAL;

	for (size_t part = 0; part < size && result == FRAME_PARTIAL; part += 1 + part / 64)
		result = frame_scan(&piecewise, bytes, part);
	if (result == FRAME_PARTIAL)
		result = frame_scan(&piecewise, bytes, size);
	assert(result == whole && at_once.wanted <= FRAME_MAX_SIZE);
	if (whole == FRAME_WHOLE) {
		assert(at_once.size == piecewise.size && at_once.size <= size);
		parse(bytes, at_once.size);
	}
	return 0;
}
