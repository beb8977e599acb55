#include "proxy/locks/upcalls.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHANNEL "/proc/net/rpc/auth.unix.ip/channel"

/* Short, as lock calls should wait again for a daemon that is only restarting. */
#define ANSWER_SECONDS 5

#define LINE_SIZE 128

static const char *const requests[] = { "nfsd 127.0.0.1",
					"nfsd 0000:0000:0000:0000:0000:0000:0000:0001" };

#define REQUEST_COUNT (sizeof(requests) / sizeof(requests[0]))

/* Returns a bit for each of `requests`. A read gives one line, and takes it from no other reader.
 */
static unsigned
read_pending(void)
{
	int fd = open(CHANNEL, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	unsigned pending = 0;
	char line[LINE_SIZE];
	ssize_t size;

	if (fd < 0)
		return 0;
	while ((size = read(fd, line, sizeof(line))) > 0) {
		line[size - 1] = '\0';
		for (size_t i = 0; i < REQUEST_COUNT; i++)
			if (strcmp(line, requests[i]) == 0)
				pending |= 1U << i;
	}
	close(fd);
	return pending;
}

bool
upcalls_pending(void)
{
	return read_pending() != 0;
}

static bool
answer(const char *request)
{
	char line[LINE_SIZE];
	int size = snprintf(line, sizeof(line), "%s %lld nfsplus-no-exports\n", request,
			    (long long)time(NULL) + ANSWER_SECONDS);
	int fd = open(CHANNEL, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, line, (size_t)size) == size;

	if (fd >= 0)
		close(fd);
	return done;
}

bool
upcalls_answer(void)
{
	unsigned pending = read_pending();
	bool answered = false;

	for (size_t i = 0; i < REQUEST_COUNT; i++)
		if ((pending >> i & 1) != 0 && answer(requests[i]))
			answered = true;
	return answered;
}
