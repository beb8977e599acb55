#include "proxy/cluster/aead.h"

#include <assert.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

#define FORMAT 1
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define HEADER_SIZE (1 + NONCE_SIZE)

/* With our arguments, OpenSSL can fail only if it runs out of memory or of random numbers. */
static void
check_openssl(bool ok)
{
	if (!ok)
		must(NULL);
}

void
aead_derive_key(struct aead_key *aead, const struct cluster_secret *secret,
		const char *cluster_name, const char *purpose, const void *subject, size_t size)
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
	memcpy(aead->key, digest, sizeof(aead->key));
	for (size_t i = 0; i < sizeof(aead->name) / 2; i++)
		snprintf(aead->name + 2 * i, 3, "%02x", digest[sizeof(aead->key) + i]);
}

/*
 * Processes the associated data and the payload. The caller handles the tag, and frees the returned
 * context.
 */
static EVP_CIPHER_CTX *
run_cipher(const struct aead_key *aead, const char *store_key, const unsigned char *header,
	   bool encrypt, const void *in, size_t size, void *out)
{
	EVP_CIPHER_CTX *cipher = must(EVP_CIPHER_CTX_new());
	int written;

	assert(size <= INT_MAX);
	check_openssl(EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, aead->key, header + 1,
					encrypt) &&
		      EVP_CipherUpdate(cipher, NULL, &written, header, 1) &&
		      EVP_CipherUpdate(cipher, NULL, &written, (const unsigned char *)store_key,
				       (int)strlen(store_key)) &&
		      (size == 0 || EVP_CipherUpdate(cipher, out, &written, in, (int)size)));
	return cipher;
}

void
aead_encrypt(const struct aead_key *aead, const char *store_key, const void *plaintext, size_t size,
	     void *ciphertext)
{
	unsigned char *header = ciphertext, *tag = header + HEADER_SIZE + size;
	EVP_CIPHER_CTX *cipher;
	int written;

	header[0] = FORMAT;
	check_openssl(RAND_bytes(header + 1, NONCE_SIZE) == 1);
	cipher = run_cipher(aead, store_key, header, true, plaintext, size, header + HEADER_SIZE);
	check_openssl(EVP_CipherFinal_ex(cipher, tag, &written) &&
		      EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
	EVP_CIPHER_CTX_free(cipher);
}

bool
aead_decrypt(const struct aead_key *aead, const char *store_key, const void *ciphertext,
	     size_t size, void *plaintext)
{
	const unsigned char *header = ciphertext;
	unsigned char tag[TAG_SIZE];
	EVP_CIPHER_CTX *cipher;
	bool authentic;
	int written;

	if (size < AEAD_OVERHEAD || header[0] != FORMAT)
		return false;
	memcpy(tag, header + size - TAG_SIZE, TAG_SIZE);
	cipher = run_cipher(aead, store_key, header, false, header + HEADER_SIZE,
			    size - AEAD_OVERHEAD, plaintext);
	authentic = EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) &&
		    EVP_CipherFinal_ex(cipher, tag, &written);
	EVP_CIPHER_CTX_free(cipher);
	return authentic;
}
