/*
 * Asks every node that is up whether a handle from one node's mountd leads to the same directory
 * there. It does not on a node that lacks a nested export, or has exported its path before its disk
 * was mounted, and calls go to all nodes. Its worker's thread.
 */
#ifndef PROXY_FRONT_NODE_CHECK_H
#define PROXY_FRONT_NODE_CHECK_H

#include "proxy/front/front.h"

enum node_check_result {
	NODES_AGREE,
	NODES_DIFFER,
	NODES_STOPPED, /* the daemon is stopping */
};

typedef void node_check_callback(void *context, enum node_check_result result);

/* The handle must last until the callback, which may come at once. The caches see the replies. */
void node_check_start(struct front *front, struct front_export *front_export,
		      const struct handle *handle, const struct credential *caller,
		      node_check_callback *done, void *context);

#endif
