#include "proxy/memcached/memcached_reply.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NO_VALUE "EN\r\n"

bool
memcached_parse_number(const char *text, uint64_t *number)
{
	char *end;

	if (*text < '0' || *text > '9')
		return false;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return errno == 0 && (*end == ' ' || *end == '\0');
}

/*
 * When memcached 1.6.18 has no memory to read a value from disk into, it sends the line a second
 * time in place of the value, and then EN. That is taken as a miss, after which a host finds the
 * key taken and asks again, instead of going to the NAS.
 */
static bool
is_failed_disk_read(const char *bytes, size_t available, size_t line_size)
{
	return available >= 2 * line_size + strlen(NO_VALUE) &&
	       memcmp(bytes, bytes + line_size, line_size) == 0 &&
	       memcmp(bytes + 2 * line_size, NO_VALUE, strlen(NO_VALUE)) == 0;
}

/* The lines of a metadump end with a bare newline, and all others with a return before it. */
enum memcached_parse_result
memcached_reply_parse(struct memcached_reply *reply, char *bytes, size_t *size)
{
	char *newline = memchr(bytes, '\n', MIN(*size, MEMCACHED_MAX_LINE));
	char *line_end, *value, saved;
	size_t available = *size;
	uint64_t value_size;

	if (newline == NULL)
		return available < MEMCACHED_MAX_LINE ? MEMCACHED_PARTIAL : MEMCACHED_INVALID;
	line_end = newline > bytes && newline[-1] == '\r' ? newline - 1 : newline;
	saved = *line_end;
	*line_end = '\0';
	*reply = (struct memcached_reply){ .line = bytes };
	*size = (size_t)(newline + 1 - bytes);
	if (!memcached_reply_is(reply, "VA"))
		return MEMCACHED_COMPLETE;
	if (bytes[2] != ' ' || !memcached_parse_number(bytes + 3, &value_size) ||
	    value_size > MEMCACHED_MAX_VALUE)
		return MEMCACHED_INVALID;
	*line_end = saved;
	if (is_failed_disk_read(bytes, available, *size)) {
		*size = 2 * *size + strlen(NO_VALUE);
		reply->line = "EN";
		return MEMCACHED_COMPLETE;
	}
	*size += value_size + 2;
	if (available < *size)
		return MEMCACHED_PARTIAL;
	*line_end = '\0';
	value = newline + 1;
	if (memcmp(value + value_size, "\r\n", 2) != 0)
		return MEMCACHED_INVALID;
	value[value_size] = '\0';
	reply->value = value;
	reply->size = value_size;
	return MEMCACHED_COMPLETE;
}

/* Returns what follows `word` at the start of `text`, or NULL if `text` starts otherwise. */
static const char *
skip_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(text, word, length) != 0 || (text[length] != ' ' && text[length] != '\0'))
		return NULL;
	return text + length + (text[length] == ' ');
}

bool
memcached_reply_is(const struct memcached_reply *reply, const char *code)
{
	return skip_word(reply->line, code) != NULL;
}

bool
memcached_reply_is_error(const struct memcached_reply *reply)
{
	return memcached_reply_is(reply, "ERROR") || memcached_reply_is(reply, "CLIENT_ERROR") ||
	       memcached_reply_is(reply, "SERVER_ERROR");
}

bool
memcached_reply_number(const struct memcached_reply *reply, const char *prefix, uint64_t *number)
{
	size_t length = strlen(prefix);

	for (const char *space = strchr(reply->line, ' '); space != NULL;
	     space = strchr(space + 1, ' '))
		if (strncmp(space + 1, prefix, length) == 0)
			return memcached_parse_number(space + 1 + length, number);
	return false;
}

const char *
memcached_reply_stat(const struct memcached_reply *reply, const char *name)
{
	const char *rest = skip_word(reply->line, "STAT");

	return rest != NULL ? skip_word(rest, name) : NULL;
}
