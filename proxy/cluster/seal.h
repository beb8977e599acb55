/*
 * Keeps what lies in the engine secret and genuine. Each subject, such as a block of one version of
 * a file, has a name and a cipher key of its own, both derived from the fleet's secret. Any thread.
 */
#ifndef PROXY_CLUSTER_SEAL_H
#define PROXY_CLUSTER_SEAL_H

#include <stdbool.h>
#include <stddef.h>

#define SEAL_SECRET_SIZE 32

/* The format's number, a nonce and a tag. */
#define SEAL_OVERHEAD (1 + 12 + 16)

struct secret {
	unsigned char bytes[SEAL_SECRET_SIZE];
};

struct seal {
	char name[2 * 16 + 1]; /* in hex */
	unsigned char key[32];
};

/* `purpose` keeps kinds of subjects apart. */
void seal_derive(struct seal *seal, const struct secret *secret, const char *cluster_name,
		 const char *purpose, const void *subject, size_t size);

/* Writes size + SEAL_OVERHEAD bytes, which open only under the same engine key. */
void seal_close(const struct seal *seal, const char *key, const void *plain, size_t size,
		void *sealed);

/* Writes size - SEAL_OVERHEAD bytes, which mean nothing if it returns false. */
bool seal_open(const struct seal *seal, const char *key, const void *sealed, size_t size,
	       void *plain);

#endif
