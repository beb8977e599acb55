#include "proxy/front/datagrams.h"

#include "proxy/base/memory.h"
#include "proxy/front/dispatch.h"

static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct front *front = argument;
	struct origin origin = { .datagram_socket = fd };
	struct buffer *record = must(buffer_new(WIRE_MAX_HEADERS));
	socklen_t from_size = sizeof(origin.from);
	ssize_t size = recvfrom(fd, record->data, record->size, 0, &origin.from.any, &from_size);

	(void)what;
	if (size > 0 && !front->draining) {
		record->size = (uint32_t)size;
		origin.trusted = dispatch_trusts(front->service->config, &origin.from);
		dispatch_call(front, &origin, record);
	}
	buffer_release(record);
}

struct event *
datagrams_serve(struct front *front, int fd)
{
	struct event *event =
		must(event_new(front->base, fd, EV_READ | EV_PERSIST, on_readable, front));

	event_add(event, NULL);
	return event;
}
