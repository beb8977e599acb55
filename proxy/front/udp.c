#include "proxy/front/udp.h"

#include "proxy/front/dispatch.h"
#include "proxy/lib/memory.h"

static void
on_udp_readable(evutil_socket_t fd, short what, void *argument)
{
	struct front *front = argument;
	struct rpc_peer peer = { .udp_fd = fd };
	struct buffer *record = must(buffer_new(WIRE_MAX_HEADERS));
	socklen_t from_size = sizeof(peer.address);
	ssize_t size = recvfrom(fd, record->data, record->size, 0, &peer.address.any, &from_size);

	(void)what;
	if (size > 0 && !front->draining) {
		record->size = (uint32_t)size;
		peer.trusted = dispatch_is_trusted(front->service->config, &peer.address);
		dispatch_call(front, &peer, record);
	}
	buffer_release(record);
}

struct event *
dispatch_udp_socket(struct front *front, int fd)
{
	struct event *event =
		must(event_new(front->base, fd, EV_READ | EV_PERSIST, on_udp_readable, front));

	event_add(event, NULL);
	return event;
}
