#include "proxy/redis/redis_reply.h"

#include <string.h>

/* Sizes are capped so that their sum over all nodes fits in a JSON integer. */
#define MAX_BYTES (UINT64_C(1) << 50)

/* The Cluster specification prescribes CRC-16/XMODEM of the key, or of its hash tag in braces. */
unsigned
redis_key_slot(const char *key)
{
	const char *open = strchr(key, '{'), *end = open != NULL ? strchr(open, '}') : NULL;
	uint16_t crc = 0;

	if (end != NULL && end > open + 1)
		key = open + 1;
	else
		end = strchr(key, '\0');
	for (; key < end; key++) {
		unsigned top = (unsigned)(crc >> 8) ^ (unsigned char)*key;

		top ^= top >> 4;
		crc = (uint16_t)((unsigned)crc << 8 ^ top << 12 ^ top << 5 ^ top);
	}
	return crc % REDIS_SLOT_COUNT;
}

bool
redis_reply_is_error(const redisReply *reply, const char *code)
{
	size_t length = strlen(code);

	return reply->type == REDIS_REPLY_ERROR && strcspn(reply->str, " ") == length &&
	       strncmp(reply->str, code, length) == 0;
}

static bool
set_endpoint(struct config_endpoint *node, const char *host, size_t length, uint64_t port,
	     const struct config_endpoint *sender)
{
	if (length == 0)
		return endpoint_set(node, sender->host, strlen(sender->host), port);
	return endpoint_set(node, host, length, port);
}

/* A redirect looks like "MOVED 3999 fd00::7:6379". */
bool
redis_reply_parse_redirect(const redisReply *reply, const struct config_endpoint *sender,
			   struct config_endpoint *target)
{
	const char *space = strrchr(reply->str, ' ');
	const char *colon = space != NULL ? strrchr(space, ':') : NULL;
	uint64_t port;

	return colon != NULL && quantity_parse(QUANTITY_COUNT, colon + 1, &port) &&
	       set_endpoint(target, space + 1, (size_t)(colon - space - 1), port, sender);
}

static bool
is_slot(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 &&
	       reply->integer < REDIS_SLOT_COUNT;
}

bool
redis_reply_parse_range(const redisReply *range, unsigned *first, unsigned *last, size_t *nodes)
{
	if (range->type != REDIS_REPLY_ARRAY || range->elements < 3 ||
	    !is_slot(range->element[0]) || !is_slot(range->element[1]))
		return false;
	*first = (unsigned)range->element[0]->integer;
	*last = (unsigned)range->element[1]->integer;
	*nodes = range->elements - 2;
	return *first <= *last;
}

bool
redis_reply_range_node(const redisReply *range, size_t index, const struct config_endpoint *sender,
		       struct config_endpoint *node)
{
	const redisReply *entry = range->element[2 + index], *host, *port;

	if (entry->type != REDIS_REPLY_ARRAY || entry->elements < 2)
		return false;
	host = entry->element[0];
	port = entry->element[1];
	return (host->type == REDIS_REPLY_STRING || host->type == REDIS_REPLY_NIL) &&
	       port->type == REDIS_REPLY_INTEGER &&
	       set_endpoint(node, host->str, host->len, (uint64_t)port->integer, sender);
}

const char *
redis_reply_info_value(const redisReply *info, const char *field, char value[REDIS_INFO_VALUE_SIZE])
{
	const char *line = info->type == REDIS_REPLY_STRING ? info->str : NULL;
	size_t length = strlen(field);

	value[0] = '\0';
	while (line != NULL && (strncmp(line, field, length) != 0 || line[length] != ':'))
		if ((line = strchr(line, '\n')) != NULL)
			line++;
	if (line == NULL)
		return value;
	line += length + 1;
	length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789-");
	if (length < REDIS_INFO_VALUE_SIZE && length == strcspn(line, "\r\n"))
		snprintf(value, REDIS_INFO_VALUE_SIZE, "%.*s", (int)length, line);
	return value;
}

bool
redis_reply_info_equals(const redisReply *info, const char *field, const char *value)
{
	char found[REDIS_INFO_VALUE_SIZE];

	return strcmp(redis_reply_info_value(info, field, found), value) == 0;
}

uint64_t
redis_reply_info_bytes(const redisReply *info, const char *field)
{
	char value[REDIS_INFO_VALUE_SIZE];
	uint64_t number;

	if (!quantity_parse(QUANTITY_COUNT, redis_reply_info_value(info, field, value), &number))
		return 0;
	return number < MAX_BYTES ? number : MAX_BYTES;
}
