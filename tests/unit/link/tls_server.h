/* The server side of RPC-with-TLS on a non-blocking socket, for tests. */
#ifndef TESTS_UNIT_LINK_TLS_SERVER_H
#define TESTS_UNIT_LINK_TLS_SERVER_H

#include "tests/unit/lib/tcp_pair.h"

#include <openssl/ssl.h>

#include "nfs/wire.h"
#include "proxy/tls/tls_peer.h"

static inline int
select_alpn(SSL *ssl, const unsigned char **out, unsigned char *size, const unsigned char *offer,
	    unsigned offer_size, void *argument)
{
	(void)ssl, (void)argument;
	*out = offer + 1;
	*size = (unsigned char)(offer_size - 1);
	return SSL_TLSEXT_ERR_OK;
}

/* Returns a server context with a self-signed certificate, and sets up `peer` to trust it. */
static inline SSL_CTX *
tls_server_context(struct tls_peer *peer)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();

	*peer = (struct tls_peer){ .context = SSL_CTX_new(TLS_client_method()),
				   .name = "nas.test" };
	X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
				   (const unsigned char *)peer->name, -1, -1, 0);
	X509_set_issuer_name(certificate, X509_get_subject_name(certificate));
	X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	X509_set_pubkey(certificate, key);
	assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
	assert_int_equal(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1), 1);
	X509_STORE_add_cert(SSL_CTX_get_cert_store(peer->context), certificate);
	SSL_CTX_set_alpn_select_cb(context, select_alpn, NULL);
	SSL_CTX_set_num_tickets(context, 0);
	X509_free(certificate);
	EVP_PKEY_free(key);
	return context;
}

/* Answers STARTTLS and completes the handshake. Calls `run_client` whenever it has to wait. */
static inline SSL *
tls_server_accept(SSL_CTX *context, int fd, void (*run_client)(void))
{
	uint32_t call[11], reply[9] = { htonl(0x80000020), 0, htonl(REPLY), [5] = htonl(8) };
	SSL *ssl = SSL_new(context);
	int result;

	while (read(fd, call, sizeof(call)) < 0)
		run_client();
	reply[1] = call[1];
	memcpy(reply + 6, "STARTTLS", 2 * sizeof(uint32_t));
	assert_int_equal(write(fd, reply, sizeof(reply)), sizeof(reply));
	SSL_set_fd(ssl, fd);
	while ((result = SSL_accept(ssl)) != 1) {
		assert_int_equal(SSL_get_error(ssl, result), SSL_ERROR_WANT_READ);
		run_client();
	}
	return ssl;
}

/* Behaves like read(). A stream that ends inside a TLS record counts as end of file. */
static inline ssize_t
tls_server_read(SSL *ssl, void *bytes, int capacity)
{
	int size = SSL_read(ssl, bytes, capacity);

	if (size > 0)
		return size;
	return SSL_get_error(ssl, size) == SSL_ERROR_WANT_READ ? -1 : 0;
}

#endif
