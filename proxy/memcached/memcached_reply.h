/*
 * Parses the replies of memcached's text protocol (its doc/protocol.txt). A reply is one line,
 * which a value follows if the line starts with VA. The code does no I/O, and any thread may call
 * it.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_REPLY_H
#define PROXY_MEMCACHED_MEMCACHED_REPLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMCACHED_MAX_LINE 2048
#define MEMCACHED_MAX_VALUE ((size_t)16 << 20)

struct memcached_reply {
	const char *line;  /* without its end */
	const char *value; /* or NULL; ends with a NUL, as does `line` */
	size_t size;       /* of `value` */
};

enum memcached_parse_result {
	MEMCACHED_PARTIAL,
	MEMCACHED_COMPLETE,
	MEMCACHED_INVALID, /* not this protocol, or over a limit */
};

/*
 * Parses the reply at the start of `*size` bytes. Sets `*size` to the size of a complete reply, or
 * to the least size of a partial one. A complete reply points into `bytes`, and has changed them.
 */
enum memcached_parse_result memcached_reply_parse(struct memcached_reply *reply, char *bytes,
						  size_t *size);

/* Returns whether the first word of the line is `code`. */
bool memcached_reply_is(const struct memcached_reply *reply, const char *code);

/* Returns whether the line is one of the three kinds of error. */
bool memcached_reply_is_error(const struct memcached_reply *reply);

/*
 * Finds the word of the line that starts with `prefix`, such as "t" in "HD t300" or "size=" in a
 * line of a metadump. Returns false unless a decimal number follows the prefix.
 */
bool memcached_reply_number(const struct memcached_reply *reply, const char *prefix,
			    uint64_t *number);

/* Returns the text after the name in the line "STAT `name` text", or NULL for any other line. */
const char *memcached_reply_stat(const struct memcached_reply *reply, const char *name);

/* Parses a decimal number that a space or the end of `text` follows. */
bool memcached_parse_number(const char *text, uint64_t *number);

#endif
