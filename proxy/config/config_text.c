#include "proxy/config/config_text.h"

#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/config/config.h"

#define CANNOT_READ "cannot read the conf file: "

#define UTF8_BOM "\xef\xbb\xbf"
#define UTF16LE_BOM "\xff\xfe"
#define UTF16BE_BOM "\xfe\xff"

static char *
read_bounded(struct config_errors *errors, int fd, size_t *size)
{
	const size_t capacity = CONFIG_MAX_BYTES + 1;
	char *bytes = malloc(capacity);
	ssize_t received = bytes != NULL ? 1 : -1;

	*size = 0;
	while (received > 0 && *size < capacity)
		if ((received = read(fd, bytes + *size, capacity - *size)) > 0)
			*size += (size_t)received;
	if (received < 0) {
		config_errors_add(errors, 0, CANNOT_READ "%m");
		free(bytes);
		return NULL;
	}
	return bytes;
}

char *
config_text_read(struct config_errors *errors, size_t *size)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	int fd = open(errors->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char *bytes = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		config_errors_add(errors, 0, CANNOT_READ "%m");
	else if (!S_ISREG(status.st_mode))
		config_errors_add(errors, 0, CANNOT_READ "it is not a regular file");
	else
		bytes = read_bounded(errors, fd, size);
	if (fd >= 0)
		close(fd);
	return bytes;
}

static bool
starts_with(const char *bytes, size_t size, const char *mark)
{
	return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

/*
 * Converts UTF-16 to UTF-8. iconv takes the byte order from the mark, and drops the mark. Returns
 * whether all the input was converted. *size becomes the size of the output in either case.
 */
static bool
convert_from_utf16(const char *bytes, size_t *size, char *text, size_t capacity)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	char *in = (char *)bytes, *out = text;
	size_t left = *size;

	if ((intptr_t)converter != -1) {
		iconv(converter, &in, &left, &out, &capacity);
		iconv_close(converter);
	}
	*size = (size_t)(out - text);
	return left == 0;
}

/* Turns each CRLF and CR into LF, in place. Returns the number of the last line. */
static unsigned
normalize_newlines(char *text)
{
	const char *in = text;
	unsigned line = 1;

	while (*in != '\0') {
		if (*in == '\r' || *in == '\n') {
			in += in[0] == '\r' && in[1] == '\n' ? 2 : 1;
			*text++ = '\n';
			line++;
		} else {
			*text++ = *in++;
		}
	}
	*text = '\0';
	return line;
}

char *
config_text_decode(struct config_errors *errors, const char *bytes, size_t size)
{
	size_t capacity = size + size / 2; /* 2 bytes of UTF-16 give at most 3 of UTF-8 */
	bool complete = true;
	unsigned line;
	char *text;

	if (size > (size_t)CONFIG_MAX_BYTES) {
		config_errors_add(errors, 0, "the file is larger than the limit of %d MiB",
				  CONFIG_MAX_BYTES >> 20);
		return NULL;
	}
	if ((text = calloc(capacity + 1, 1)) == NULL) {
		config_errors_no_memory(errors);
		return NULL;
	}
	if (starts_with(bytes, size, UTF16LE_BOM) || starts_with(bytes, size, UTF16BE_BOM)) {
		complete = convert_from_utf16(bytes, &size, text, capacity);
	} else if (size > 0) {
		size_t mark = starts_with(bytes, size, UTF8_BOM) ? strlen(UTF8_BOM) : 0;

		size -= mark;
		memcpy(text, bytes + mark, size);
	}
	complete = complete && strlen(text) == size;
	line = normalize_newlines(text);
	if (!complete) {
		config_errors_add(
			errors, line,
			"this is not text in UTF-8, or in UTF-16 with a byte order mark; save "
			"the file as UTF-8, or convert it: iconv -f UTF-16LE -t UTF-8 FILE");
		free(text);
		return NULL;
	}
	return text;
}
