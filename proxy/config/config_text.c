#include "proxy/config/config_text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/config/config.h"

#define UTF8_BOM "\xef\xbb\xbf"

static void
report_errno(struct config_errors *errors)
{
	config_errors_add(errors, 0, "cannot read the conf file: %m");
}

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
		report_errno(errors);
		free(bytes);
		return NULL;
	}
	return bytes;
}

char *
config_text_read(struct config_errors *errors, size_t *size)
{
	/* Without O_NONBLOCK, opening a FIFO waits for a writer. */
	int fd = open(errors->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char *bytes = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		report_errno(errors);
	else if (!S_ISREG(status.st_mode))
		config_errors_add(errors, 0, "cannot read the conf file: it is not a regular file");
	else
		bytes = read_bounded(errors, fd, size);
	if (fd >= 0)
		close(fd);
	return bytes;
}

/* With no byte order mark, the first character tells, as it can only be ASCII. */
static const char *
utf16_encoding(const char *bytes, size_t size)
{
	if (size < 2)
		return NULL;
	if (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] != '\0' && bytes[1] == '\0'))
		return "UTF-16LE";
	if (memcmp(bytes, "\xfe\xff", 2) == 0 || (bytes[0] == '\0' && bytes[1] != '\0'))
		return "UTF-16BE";
	return NULL;
}

/* Returns whether all was converted. *size becomes that of the output either way. */
static bool
convert_to_utf8(const char *encoding, const char *bytes, size_t *size, char *text, size_t capacity)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	char *in = (char *)bytes, *out = text;
	size_t left = *size;

	if ((intptr_t)converter != -1) {
		iconv(converter, &in, &left, &out, &capacity);
		iconv_close(converter);
	}
	*size = (size_t)(out - text);
	return left == 0;
}

/* Returns the number of the last line. Marks past the first come from joining files with cat. */
static unsigned
normalize_newlines(char *text)
{
	const char *in = text;
	unsigned line = 1;

	while (*in != '\0') {
		if (strncmp(in, UTF8_BOM, strlen(UTF8_BOM)) == 0) {
			in += strlen(UTF8_BOM);
		} else if (*in == '\r' || *in == '\n') {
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
	const char *encoding = utf16_encoding(bytes, size);
	size_t capacity = size + size / 2; /* two bytes of UTF-16 make at most three of UTF-8 */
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
	if (encoding != NULL)
		complete = convert_to_utf8(encoding, bytes, &size, text, capacity);
	else if (size > 0)
		memcpy(text, bytes, size);
	complete = complete && strlen(text) == size;
	line = normalize_newlines(text);
	if (!complete) {
		config_errors_add(errors, line, "this is not text; save the file as UTF-8");
		free(text);
		return NULL;
	}
	return text;
}
