/* Our NLM version 4 (RFC 1813 section 6): checks a call and who sent it. Main thread. */
#ifndef PROXY_LOCKS_NLM_SERVER_H
#define PROXY_LOCKS_NLM_SERVER_H

#include "proxy/locks/nlm_peer.h"

/* For peers->serve, with the desk as its context. */
bool nlm_server_dispatch(void *context, struct nlm_peer *peer, struct buffer *record);

#endif
