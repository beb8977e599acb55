/*
 * The server side of NLM version 4 (RFC 1813 section 6). It checks and decodes each call, and
 * submits it to the lock table. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_SERVER_H
#define PROXY_LOCKS_NLM_SERVER_H

#include "proxy/locks/nlm_peer.h"

/* The callback for nlm_listener.dispatch. `context` is the lock_table. */
bool nlm_server_dispatch(void *context, struct nlm_peer *peer, struct buffer *record);

#endif
