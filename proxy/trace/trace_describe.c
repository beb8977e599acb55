#include "proxy/trace/trace_describe.h"

#include <string.h>

const char *
trace_describe_source(const struct trace_event *event)
{
	static const char *const names[] = {
		[SOURCE_PROXY] = "proxy",     [SOURCE_METADATA] = "metadata",
		[SOURCE_MEMORY] = "memory",   [SOURCE_DISK] = "disk",
		[SOURCE_CLUSTER] = "cluster", [SOURCE_READ_AHEAD] = "read-ahead",
		[SOURCE_NAS] = "nas",
	};

	return names[event->trace.source];
}

const char *
trace_describe_status(const struct trace_event *event)
{
	const char *name = nfsstat3_to_str(event->status), *word = strchr(name, '_');

	return word != NULL ? word + 1 : name;
}

const char *
trace_describe_miss(enum miss_reason reason)
{
	static const char *const names[MISS_COUNT] = {
		[MISS_CACHE_OFF] = "cache-off",       [MISS_NO_TTL] = "ttl-0",
		[MISS_EXPIRED] = "expired",           [MISS_UNKNOWN] = "unknown",
		[MISS_NO_ACCESS] = "no-access-yet",   [MISS_CHANGING] = "changing",
		[MISS_TOO_YOUNG] = "too-young",       [MISS_OTHER_VERSION] = "other-version",
		[MISS_NOT_IN_CACHE] = "not-in-cache", [MISS_DISK_FAULT] = "disk-fault",
	};

	return names[reason];
}

const char *
trace_describe_server(const struct trace_event *event, char text[ADDRESS_TEXT_SIZE])
{
	union address address;

	if (event->trace.source != SOURCE_NAS)
		return NULL;
	link_server(event->export->links.links[event->trace.link], &address);
	return address_format(&address, text);
}
