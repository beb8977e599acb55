#include "proxy/tls/tls_context.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

void
tls_context_clear_errors(void)
{
	if (ERR_peek_error() != 0)
		ERR_clear_error();
	errno = 0;
}

const char *
tls_context_take_error(void)
{
	const char *text = ERR_reason_error_string(ERR_get_error());

	ERR_clear_error();
	return text != NULL ? text : "unknown error";
}

/* Check first, because OpenSSL would block on a FIFO, and reports a missing file unclearly. */
static bool
check_readable(const char *setting, const char *path, struct errmsg *errmsg)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	bool regular;

	if (fd < 0) {
		errmsg_set(errmsg, "%s: cannot read %s: %s", setting, ESCAPED(path),
			   ERROR_TEXT(errno));
		return false;
	}
	regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	close(fd);
	if (!regular)
		errmsg_set(errmsg, "%s: %s is not a regular file; give one in PEM format", setting,
			   ESCAPED(path));
	return regular;
}

static bool
report_bad_pem(const char *setting, const char *path, const char *expected, struct errmsg *errmsg)
{
	errmsg_set(errmsg, "%s: %s holds no usable %s in PEM format (%s)", setting, ESCAPED(path),
		   expected, tls_context_take_error());
	return false;
}

/* The system's CA directory is not used, because OpenSSL would read it during handshakes. */
static bool
load_ca_file(SSL_CTX *context, const char *path, struct errmsg *errmsg)
{
	const char *setting = path != NULL ? "tls_ca" : "tls_ca = system";

	if (path == NULL)
		path = X509_get_default_cert_file();
	return check_readable(setting, path, errmsg) &&
	       (SSL_CTX_load_verify_file(context, path) == 1 ||
		report_bad_pem(setting, path, "certificate", errmsg));
}

/* Without this callback, OpenSSL would prompt for a passphrase on the terminal. */
static int
deny_passphrase(char *out, int size, int writing, void *encrypted)
{
	(void)out, (void)size, (void)writing;
	*(bool *)encrypted = true;
	return -1;
}

static EVP_PKEY *
read_key(const struct tls_files *files, struct errmsg *errmsg)
{
	const char *setting = files->key != NULL ? "tls_key" : "tls_cert";
	const char *path = files->key != NULL ? files->key : files->cert;
	bool encrypted = false;
	EVP_PKEY *key;
	BIO *file;

	if (!check_readable(setting, path, errmsg))
		return NULL;
	file = BIO_new_file(path, "re");
	key = file != NULL ? PEM_read_bio_PrivateKey(file, NULL, deny_passphrase, &encrypted)
			   : NULL;
	BIO_free(file);
	if (key != NULL)
		return key;
	if (encrypted)
		errmsg_set(errmsg,
			   "%s: the key in %s has a passphrase; take it off with \"openssl pkey\"",
			   setting, ESCAPED(path));
	else if (files->key == NULL)
		errmsg_set(errmsg, "tls_cert: %s holds no private key; set tls_key", ESCAPED(path));
	else
		report_bad_pem(setting, path, "private key", errmsg);
	return NULL;
}

static bool
load_client_cert(SSL_CTX *context, const struct tls_files *files, struct errmsg *errmsg)
{
	EVP_PKEY *key;
	bool matches;

	if (!check_readable("tls_cert", files->cert, errmsg))
		return false;
	if (SSL_CTX_use_certificate_chain_file(context, files->cert) != 1)
		return report_bad_pem("tls_cert", files->cert, "certificate", errmsg);
	if ((key = read_key(files, errmsg)) == NULL)
		return false;
	matches = X509_check_private_key(SSL_CTX_get0_certificate(context), key) == 1 &&
		  SSL_CTX_use_PrivateKey(context, key) == 1;
	EVP_PKEY_free(key);
	if (!matches)
		errmsg_set(errmsg,
			   "tls_key: the key in %s is not that of the first certificate in %s",
			   ESCAPED(files->key != NULL ? files->key : files->cert),
			   ESCAPED(files->cert));
	return matches;
}

SSL_CTX *
tls_context_load(const struct tls_files *files, struct errmsg *errmsg)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	if (context == NULL) {
		errmsg_set(errmsg, "cannot initialize OpenSSL: %s", tls_context_take_error());
		return NULL;
	}
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	/* Trust every certificate in tls_ca, even one that is not a root. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	if (!load_ca_file(context, files->ca, errmsg) ||
	    (files->cert != NULL && !load_client_cert(context, files, errmsg))) {
		SSL_CTX_free(context);
		context = NULL;
	}
	ERR_clear_error();
	return context;
}
