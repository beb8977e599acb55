/*
 * Encrypts and authenticates the values stored in Redis or memcached, with AES-256-GCM. Each
 * subject, such as one block of one version of a file, has its own cipher key and an opaque name.
 * Both are derived from the secret in key_file with HMAC-SHA-512. formats.md gives the layout. Any
 * thread may call these functions.
 */
#ifndef PROXY_CLUSTER_AEAD_H
#define PROXY_CLUSTER_AEAD_H

#include <stdbool.h>
#include <stddef.h>

#include "proxy/tls/cluster_keys.h"

/* An encrypted value is longer by a format byte, a nonce and a tag. */
#define AEAD_OVERHEAD (1 + 12 + 16)

struct aead_key {
	char name[2 * 16 + 1]; /* hex; used in the keys of the store */
	unsigned char key[32];
};

/* Derives the key for the `size` bytes at `subject`. `purpose` separates the kinds of subject. */
void aead_derive_key(struct aead_key *aead, const struct cluster_secret *secret,
		     const char *cluster_name, const char *purpose, const void *subject,
		     size_t size);

/*
 * Writes size + AEAD_OVERHEAD bytes to `ciphertext`. The tag also covers `store_key`, so a value
 * that is copied to another key fails authentication.
 */
void aead_encrypt(const struct aead_key *aead, const char *store_key, const void *plaintext,
		  size_t size, void *ciphertext);

/*
 * Writes size - AEAD_OVERHEAD bytes to `plaintext`. Returns false if authentication fails, and
 * those bytes must then not be used.
 */
bool aead_decrypt(const struct aead_key *aead, const char *store_key, const void *ciphertext,
		  size_t size, void *plaintext);

#endif
