/*
 * Fuzzes replies from Redis. The framing must not depend on how the bytes arrive, and the parsers
 * must be safe on whatever it accepts.
 */
#include <assert.h>
#include <string.h>

#include "proxy/invalidation/inval_stream.h"
#include "proxy/redis/redis_frame.h"
#include "proxy/redis/redis_reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct config_endpoint sender = { "speaker", 7000 };

static void
check_range(const redisReply *range)
{
	struct config_endpoint node;
	unsigned first, last;
	size_t nodes;

	if (!redis_reply_parse_range(range, &first, &last, &nodes))
		return;
	assert(first <= last && last < REDIS_SLOT_COUNT);
	for (size_t i = 0; i < nodes; i++)
		if (redis_reply_range_node(range, i, &sender, &node))
			assert(node.host[0] != '\0' && node.port != 0);
}

/* An entry's id prints as it came. Only a value that was encrypted under our key is read. */
static void
check_stream_entry(const redisReply *page, size_t index)
{
	static const struct inval_stream stream = { .key = "news" };
	static const struct aead_key key = { .key = { 1 } };
	static char ciphertext[INVAL_BATCH_MAX_SIZE + AEAD_OVERHEAD];
	static unsigned char plaintext[INVAL_BATCH_MAX_SIZE];
	struct inval_entry entry = inval_stream_entry(page, index), ours = entry;
	char id[STREAM_ID_SIZE];

	assert(stream_pos_is_set(entry.position));
	assert(strcmp(stream_pos_format_id(entry.position, id),
		      page->element[index]->element[0]->str) == 0);
	assert(index > 0 || inval_stream_entry_status(page, entry.position) == INVAL_ENTRY_PRESENT);
	assert(inval_stream_decrypt(&stream, &key, &entry, plaintext).failed);
	if (entry.size > INVAL_BATCH_MAX_SIZE)
		return;
	aead_encrypt(&key, stream.key, entry.ciphertext, entry.size, ciphertext);
	ours.ciphertext = ciphertext;
	ours.size += AEAD_OVERHEAD;
	assert(inval_stream_decrypt(&stream, &key, &ours, plaintext).failed ==
	       inval_batch_open(entry.ciphertext, entry.size).failed);
	assert(memcmp(plaintext, entry.ciphertext, entry.size) == 0);
}

static void
check_reply(const redisReply *reply)
{
	struct config_endpoint node;
	char value[REDIS_INFO_VALUE_SIZE];

	if (redis_reply_is_error(reply, "MOVED") &&
	    redis_reply_parse_redirect(reply, &sender, &node))
		assert(node.host[0] != '\0' && node.port != 0);
	redis_reply_info_value(reply, "maxmemory_policy", value);
	assert(redis_reply_info_bytes(reply, "maxmemory") <= INT64_MAX);
	for (size_t i = 0; reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
		check_range(reply->element[i]);
	if (inval_stream_is_page(reply))
		for (size_t i = 0; i < reply->elements; i++)
			check_stream_entry(reply, i);
}

/* hiredis must consume exactly the frame, or the next reply would go to the wrong command. */
static void
parse(const char *bytes, size_t size)
{
	redisReader *reader = redisReaderCreate();
	void *reply = NULL;

	redisReaderFeed(reader, bytes, size);
	if (redisReaderGetReply(reader, &reply) == REDIS_OK && reply != NULL) {
		assert(reader->pos == reader->len);
		check_reply(reply);
		freeReplyObject(reply);
	}
	redisReaderFree(reader);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *bytes = (const char *)data;
	struct redis_frame at_once = { 0 }, piecewise = { 0 };
	enum redis_frame_result whole = redis_frame_scan(&at_once, bytes, size),
				result = REDIS_FRAME_PARTIAL;

	for (size_t part = 0; part < size && result == REDIS_FRAME_PARTIAL; part += 1 + part / 64)
		result = redis_frame_scan(&piecewise, bytes, part);
	if (result == REDIS_FRAME_PARTIAL)
		result = redis_frame_scan(&piecewise, bytes, size);
	assert(result == whole && at_once.min_size <= REDIS_FRAME_MAX_SIZE);
	if (whole == REDIS_FRAME_COMPLETE) {
		assert(at_once.size == piecewise.size && at_once.size <= size);
		parse(bytes, at_once.size);
	}
	return 0;
}
