#include "proxy/config/source.h"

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
report_errno(struct report *report)
{
	report_error(report, 0, "cannot read the conf file: %m");
}

static char *
read_bounded(struct report *report, int fd, size_t *size)
{
	const size_t room = CONFIG_MAX_BYTES + 1;
	char *bytes = malloc(room);
	ssize_t got = bytes != NULL ? 1 : -1;

	*size = 0;
	while (got > 0 && *size < room)
		if ((got = read(fd, bytes + *size, room - *size)) > 0)
			*size += (size_t)got;
	if (got < 0) {
		report_errno(report);
		free(bytes);
		return NULL;
	}
	return bytes;
}

char *
source_read(struct report *report, size_t *size)
{
	/* Without O_NONBLOCK, opening a FIFO waits for a writer. */
	int fd = open(report->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char *bytes = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		report_errno(report);
	else if (!S_ISREG(status.st_mode))
		report_error(report, 0, "cannot read the conf file: it is not a regular file");
	else
		bytes = read_bounded(report, fd, size);
	if (fd >= 0)
		close(fd);
	return bytes;
}

/* With no byte order mark, the first character tells, as it can only be ASCII. */
static const char *
utf16_kind(const char *bytes, size_t size)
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
convert(const char *encoding, const char *bytes, size_t *size, char *text, size_t room)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	char *in = (char *)bytes, *out = text;
	size_t left = *size;

	if ((intptr_t)converter != -1) {
		iconv(converter, &in, &left, &out, &room);
		iconv_close(converter);
	}
	*size = (size_t)(out - text);
	return left == 0;
}

/* Returns the number of the last line. Marks past the first come from joining files with cat. */
static unsigned
normalize(char *text)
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
source_decode(struct report *report, const char *bytes, size_t size)
{
	const char *encoding = utf16_kind(bytes, size);
	size_t room = size + size / 2; /* two bytes of UTF-16 make at most three of UTF-8 */
	bool whole = true;
	unsigned line;
	char *text;

	if (size > (size_t)CONFIG_MAX_BYTES) {
		report_error(report, 0, "the file is larger than the limit of %d MiB",
			     CONFIG_MAX_BYTES >> 20);
		return NULL;
	}
	if ((text = calloc(room + 1, 1)) == NULL) {
		report_no_memory(report);
		return NULL;
	}
	if (encoding != NULL)
		whole = convert(encoding, bytes, &size, text, room);
	else if (size > 0)
		memcpy(text, bytes, size);
	whole = whole && strlen(text) == size;
	line = normalize(text);
	if (!whole) {
		report_error(report, line, "this is not text; save the file as UTF-8");
		free(text);
		return NULL;
	}
	return text;
}
