/* Creates both ends of a loopback TCP connection, for tests that need real TCP behavior. */
#ifndef TESTS_UNIT_LIB_TCP_PAIR_H
#define TESTS_UNIT_LIB_TCP_PAIR_H

#include "tests/unit/nfs/check.h"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

/* Both sockets are non-blocking. About `capacity` bytes fit in transit from pair[0] to pair[1]. */
static inline void
tcp_pair(int pair[2], int capacity)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct sockaddr *any = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &capacity, sizeof(capacity)),
			 0);
	assert_int_equal(bind(listener, any, size), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, any, &size), 0);
	pair[0] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	assert_int_equal(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &capacity, sizeof(capacity)),
			 0);
	assert_int_equal(setsockopt(pair[0], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)),
			 0);
	(void)connect(pair[0], any, size);
	pair[1] = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	assert_true(pair[1] >= 0);
	close(listener);
}

#endif
