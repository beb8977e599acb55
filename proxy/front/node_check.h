/*
 * Checks that a handle from one node's mountd is the same directory on every node that is up, since
 * calls go to all nodes. It is not if a node lacks a nested export, or exported the path before its
 * disk was mounted. Only the worker's thread may call this.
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

/*
 * Sends a GETATTR to each node, through the stages. `handle` must stay valid until `done` is
 * called, which may happen before this returns.
 */
void node_check_start(struct front *front, struct front_export *front_export,
		      const struct handle *handle, const struct credential *caller,
		      node_check_callback *done, void *context);

#endif
