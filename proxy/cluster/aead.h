/*
 * Keeps what lies in the engine secret and genuine. Each subject, such as a block of one version of
 * a file, has a name and a cipher key of its own, both derived from the fleet's secret. Any thread.
 */
#ifndef PROXY_CLUSTER_AEAD_H
#define PROXY_CLUSTER_AEAD_H

#include <stdbool.h>
#include <stddef.h>

#define CLUSTER_SECRET_SIZE 32

/* The format's number, a nonce and a tag. */
#define AEAD_OVERHEAD (1 + 12 + 16)

struct cluster_secret {
	unsigned char bytes[CLUSTER_SECRET_SIZE];
};

struct aead_key {
	char name[2 * 16 + 1]; /* in hex */
	unsigned char key[32];
};

/* `purpose` keeps kinds of subjects apart. */
void aead_derive_key(struct aead_key *aead, const struct cluster_secret *secret,
		     const char *cluster_name, const char *purpose, const void *subject,
		     size_t size);

/* Writes size + AEAD_OVERHEAD bytes, which open only under the same engine key. */
void aead_encrypt(const struct aead_key *aead, const char *redis_key, const void *plaintext,
		  size_t size, void *ciphertext);

/* Writes size - AEAD_OVERHEAD bytes, which mean nothing if it returns false. */
bool aead_decrypt(const struct aead_key *aead, const char *redis_key, const void *ciphertext,
		  size_t size, void *plaintext);

#endif
