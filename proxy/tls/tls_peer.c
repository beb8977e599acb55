#include "proxy/tls/tls_peer.h"

#include <arpa/inet.h>
#include <assert.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "proxy/lib/address.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

#define RPC_TLS_SERVER "1.3.6.1.5.5.7.3.34" /* id-kp-rpcTLSServer */

/* OpenSSL accepts only the serverAuth key usage. RFC 9289 adds id-kp-rpcTLSServer. */
static bool
is_for_rpc_servers(X509 *certificate, bool leaf)
{
	EXTENDED_KEY_USAGE *purposes = X509_get_ext_d2i(certificate, NID_ext_key_usage, NULL, NULL);
	bool found = false;

	for (int i = 0; i < sk_ASN1_OBJECT_num(purposes); i++) {
		char text[sizeof(RPC_TLS_SERVER) + 1] = "";

		OBJ_obj2txt(text, sizeof(text), sk_ASN1_OBJECT_value(purposes, i), 1);
		found |= strcmp(text, RPC_TLS_SERVER) == 0;
	}
	EXTENDED_KEY_USAGE_free(purposes);
	return found && (!leaf || (X509_get_key_usage(certificate) & KU_DIGITAL_SIGNATURE) != 0);
}

/* Formats a subjectAltName. Returns false if it is neither a DNS name nor an IP address. */
static bool
format_name(const GENERAL_NAME *name, char text[ESCAPED_SIZE])
{
	int type, size;
	const ASN1_STRING *value = GENERAL_NAME_get0_value(name, &type);

	if (type != GEN_DNS && type != GEN_IPADD)
		return false;
	size = ASN1_STRING_length(value);
	if (type == GEN_DNS)
		return escape_bytes(text, ESCAPED_SIZE, ASN1_STRING_get0_data(value), (size_t)size);
	return (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) &&
	       inet_ntop(size == sizeof(struct in_addr) ? AF_INET : AF_INET6,
			 ASN1_STRING_get0_data(value), text, ESCAPED_SIZE);
}

static bool
format_common_name(const X509 *certificate, char text[ESCAPED_SIZE])
{
	char name[TLS_NAME_SIZE];
	int size = X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName,
					     name, sizeof(name));

	return size > 0 && escape_bytes(text, ESCAPED_SIZE, name, (size_t)size);
}

static void
describe_name_mismatch(X509 *certificate, const char *expected, struct errmsg *refusal)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	char first[ESCAPED_SIZE];
	union address address;
	int count = sk_GENERAL_NAME_num(names), at = 0;

	while (at < count && !format_name(sk_GENERAL_NAME_value(names, at), first))
		at++;
	GENERAL_NAMES_free(names);
	/* The common name never stands for an address. */
	if (at >= count &&
	    (!format_common_name(certificate, first) || address_parse(&address, first)))
		errmsg_set(refusal,
			   "TLS: the NAS's certificate is not for %s, and has no subjectAltName",
			   expected);
	else
		errmsg_set(refusal, "TLS: the NAS's certificate is for %s%s, not for %s; %s", first,
			   at + 1 < count ? " and others" : "", expected,
			   first[0] == '*' ? "RPC with TLS allows no wildcards" : "check tls_name");
}

static void
describe_verify_error(X509_STORE_CTX *store, SSL *ssl)
{
	struct errmsg *refusal = SSL_get_app_data(ssl);
	X509_VERIFY_PARAM *param = SSL_get0_param(ssl);
	int error = X509_STORE_CTX_get_error(store);
	const char *advice = "";
	char *address;

	switch (error) {
	case X509_V_ERR_HOSTNAME_MISMATCH:
		describe_name_mismatch(X509_STORE_CTX_get0_cert(store),
				       X509_VERIFY_PARAM_get0_host(param, 0), refusal);
		return;
	case X509_V_ERR_IP_ADDRESS_MISMATCH:
		address = must(X509_VERIFY_PARAM_get1_ip_asc(param));
		describe_name_mismatch(X509_STORE_CTX_get0_cert(store), address, refusal);
		OPENSSL_free(address);
		return;
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
		advice = "; its CA is not in tls_ca";
		break;
	case X509_V_ERR_CERT_HAS_EXPIRED:
	case X509_V_ERR_CERT_NOT_YET_VALID:
		advice = "; check its dates, and this host's clock";
		break;
	default:
		break;
	}
	errmsg_set(refusal, "TLS: %s is refused: %s%s",
		   X509_STORE_CTX_get_error_depth(store) == 0 ? "the NAS's certificate"
							      : "a CA of the NAS's certificate",
		   X509_verify_cert_error_string(error), advice);
}

/* Overrides OpenSSL's purpose check for RPC servers, and records why any other check failed. */
static int
verify_callback(int passed, X509_STORE_CTX *store)
{
	SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());

	if (passed)
		return 1;
	if (X509_STORE_CTX_get_error(store) == X509_V_ERR_INVALID_PURPOSE &&
	    is_for_rpc_servers(X509_STORE_CTX_get_current_cert(store),
			       X509_STORE_CTX_get_error_depth(store) == 0)) {
		X509_STORE_CTX_set_error(store, X509_V_OK);
		return 1;
	}
	describe_verify_error(store, ssl);
	return 0;
}

/* Certificates contain neither the trailing dot of a name nor the zone of an IPv6 address. */
void
tls_peer_set_name(SSL *ssl, const char *name)
{
	char bare[TLS_NAME_SIZE];
	size_t length = strcspn(name, "%");
	union address address;
	bool set;

	assert(length > 0);
	snprintf(bare, sizeof(bare), "%.*s", (int)length - (name[length - 1] == '.'), name);
	if (address_parse(&address, bare))
		set = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), bare) == 1;
	else
		set = X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), bare, 0) == 1 &&
		      SSL_set_tlsext_host_name(ssl, bare) == 1;
	must(set ? ssl : NULL);
}

void
tls_peer_set_verify(SSL *ssl, const char *name, struct errmsg *refusal)
{
	tls_peer_set_name(ssl, name);
	must(SSL_set_app_data(ssl, refusal) == 1 ? ssl : NULL);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_WILDCARDS);
	SSL_set_verify(ssl, SSL_VERIFY_PEER, verify_callback);
}

const char *
tls_peer_access_advice(const struct tls_peer *peer)
{
	if (peer->context == NULL)
		return "; if the export needs TLS, set tls = yes";
	if (SSL_CTX_get0_certificate(peer->context) == NULL)
		return "; if the export needs a client certificate, set tls_cert";
	return "; if a Linux server exports it with xprtsec=tls, make that tls:mtls, or remove "
	       "tls_cert";
}
