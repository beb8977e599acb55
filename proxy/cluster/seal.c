#include "proxy/cluster/seal.h"

#include <assert.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"

#define FORMAT 1
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define HEAD_SIZE (1 + NONCE_SIZE)

/* With these arguments, OpenSSL fails only for lack of memory or of random numbers. */
static void
ensure(bool done)
{
	if (!done)
		must(NULL);
}

void
seal_derive(struct seal *seal, const struct secret *secret, const char *cluster_name,
	    const char *purpose, const void *subject, size_t size)
{
	size_t name_size = strlen(cluster_name) + 1, purpose_size = strlen(purpose) + 1;
	unsigned char *text = must(malloc(name_size + purpose_size + size));
	unsigned char digest[EVP_MAX_MD_SIZE];

	memcpy(text, cluster_name, name_size);
	memcpy(text + name_size, purpose, purpose_size);
	if (size > 0)
		memcpy(text + name_size + purpose_size, subject, size);
	must(HMAC(EVP_sha512(), secret->bytes, sizeof(secret->bytes), text,
		  name_size + purpose_size + size, digest, NULL));
	free(text);
	memcpy(seal->key, digest, sizeof(seal->key));
	for (size_t i = 0; i < sizeof(seal->name) / 2; i++)
		snprintf(seal->name + 2 * i, 3, "%02x", digest[sizeof(seal->key) + i]);
}

/* Returns the context, which has taken all but the tag. */
static EVP_CIPHER_CTX *
run_cipher(const struct seal *seal, const char *key, const unsigned char *head, bool closing,
	   const void *in, size_t size, void *out)
{
	EVP_CIPHER_CTX *cipher = must(EVP_CIPHER_CTX_new());
	int done;

	assert(size <= INT_MAX);
	ensure(EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, seal->key, head + 1, closing) &&
	       EVP_CipherUpdate(cipher, NULL, &done, head, 1) &&
	       EVP_CipherUpdate(cipher, NULL, &done, (const unsigned char *)key,
				(int)strlen(key)) &&
	       (size == 0 || EVP_CipherUpdate(cipher, out, &done, in, (int)size)));
	return cipher;
}

void
seal_close(const struct seal *seal, const char *key, const void *plain, size_t size, void *sealed)
{
	unsigned char *head = sealed, *tag = head + HEAD_SIZE + size;
	EVP_CIPHER_CTX *cipher;
	int done;

	head[0] = FORMAT;
	ensure(RAND_bytes(head + 1, NONCE_SIZE) == 1);
	cipher = run_cipher(seal, key, head, true, plain, size, head + HEAD_SIZE);
	ensure(EVP_CipherFinal_ex(cipher, tag, &done) &&
	       EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
	EVP_CIPHER_CTX_free(cipher);
}

bool
seal_open(const struct seal *seal, const char *key, const void *sealed, size_t size, void *plain)
{
	const unsigned char *head = sealed;
	unsigned char tag[TAG_SIZE];
	EVP_CIPHER_CTX *cipher;
	bool genuine;
	int done;

	if (size < SEAL_OVERHEAD || head[0] != FORMAT)
		return false;
	memcpy(tag, head + size - TAG_SIZE, TAG_SIZE);
	cipher = run_cipher(seal, key, head, false, head + HEAD_SIZE, size - SEAL_OVERHEAD, plain);
	genuine = EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) &&
		  EVP_CipherFinal_ex(cipher, tag, &done);
	EVP_CIPHER_CTX_free(cipher);
	return genuine;
}
