#include "proxy/daemon/keyring.h"

#include <openssl/ssl.h>

#include "proxy/config/config_errors.h"
#include "proxy/lib/escape.h"
#include "proxy/tls/tls_context.h"

bool
keyring_load(struct keyring *keyring, const struct config *config, char **errors)
{
	struct config_errors config_errors = { .file = config->file };
	struct errmsg errmsg;

	*keyring = (struct keyring){ 0 };
	for (size_t i = 0; i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];
		struct tls_files files = { export->tls_ca, export->tls_cert, export->tls_key };

		if (export->tls &&
		    (keyring->contexts[i] = tls_context_load(&files, &errmsg)) == NULL)
			config_errors_add(&config_errors, 0, "[export %s]: %s",
					  ESCAPED(export->name), errmsg.text);
	}
	if (config->cluster != NULL &&
	    !cluster_keys_load(&keyring->cluster, config->cluster, &errmsg))
		config_errors_add(&config_errors, 0, "[cluster]: %s", errmsg.text);
	if (config_errors.count == 0)
		return true;
	keyring_clear(keyring);
	*errors = config_errors_finish(&config_errors);
	return false;
}

void
keyring_move_context(struct keyring *keyring, size_t index, SSL_CTX **dest)
{
	SSL_CTX_free(*dest);
	*dest = keyring->contexts[index];
	keyring->contexts[index] = NULL;
}

void
keyring_clear(struct keyring *keyring)
{
	for (size_t i = 0; i < CONFIG_MAX_EXPORTS; i++)
		SSL_CTX_free(keyring->contexts[i]);
	cluster_keys_clear(&keyring->cluster);
	*keyring = (struct keyring){ 0 };
}
