#include "proxy/tls/cluster_keys.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/config/config_text.h"
#include "proxy/config/syntax.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/tls/tls_context.h"

#define MAX_FILE_SIZE 4096
#define WHITESPACE SYNTAX_BLANKS "\n"

/*
 * Returns a descriptor, or -1 with `errmsg` set. A private file may belong to root or to the
 * daemon's own user, who can read the daemon's memory anyway.
 */
static int
open_file(const char *setting, const char *path, bool must_be_private, struct errmsg *errmsg)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		errmsg_set(errmsg, "%s: cannot read %s: %s", setting, ESCAPED(path),
			   ERROR_TEXT(errno));
	else if (!S_ISREG(status.st_mode))
		errmsg_set(errmsg, "%s: %s is not a regular file", setting, ESCAPED(path));
	else if (must_be_private && status.st_uid != 0 && status.st_uid != geteuid())
		errmsg_set(errmsg, "%s: %s belongs to uid %u; \"chown root\" it", setting,
			   ESCAPED(path), status.st_uid);
	else if (must_be_private && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
		errmsg_set(errmsg,
			   "%s: %s is open to others than root (mode %03o); \"chmod 600\" it",
			   setting, ESCAPED(path), status.st_mode & ACCESSPERMS);
	else
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

/* Returns the text, decoded as the conf file is, for wipe_and_free(), or NULL with `errmsg` set. */
static char *
read_text(const char *setting, const char *path, bool must_be_private, struct errmsg *errmsg)
{
	int fd = open_file(setting, path, must_be_private, errmsg);
	struct config_errors errors = { .file = path };
	char bytes[MAX_FILE_SIZE], *text = NULL;
	ssize_t size;

	if (fd < 0)
		return NULL;
	if ((size = read(fd, bytes, sizeof(bytes))) < 0)
		errmsg_set(errmsg, "%s: cannot read %s: %s", setting, ESCAPED(path),
			   ERROR_TEXT(errno));
	else if (size == sizeof(bytes))
		errmsg_set(errmsg, "%s: %s is too large to be the right file", setting,
			   ESCAPED(path));
	else if ((text = config_text_decode(&errors, bytes, (size_t)size)) == NULL)
		errmsg_set(errmsg, "%s: %s is not text", setting, ESCAPED(path));
	free(config_errors_finish(&errors));
	explicit_bzero(bytes, sizeof(bytes));
	close(fd);
	return text;
}

static void
wipe_and_free(char *text)
{
	explicit_bzero(text, strlen(text));
	free(text);
}

static bool
parse_secret(struct cluster_secret *secret, const char *text)
{
	size_t digits = 0;

	*secret = (struct cluster_secret){ 0 };
	for (; *text != '\0'; text++) {
		int value = OPENSSL_hexchar2int((unsigned char)*text);

		if (strchr(WHITESPACE, *text) != NULL)
			continue;
		if (value < 0 || digits == 2 * sizeof(secret->bytes))
			return false;
		secret->bytes[digits / 2] |= (unsigned char)(digits % 2 == 0 ? value << 4 : value);
		digits++;
	}
	return digits == 2 * sizeof(secret->bytes);
}

static bool
load_secret(struct cluster_secret *secret, const char *path, struct errmsg *errmsg)
{
	char *text = read_text("key_file", path, true, errmsg);
	bool parsed;

	if (text == NULL)
		return false;
	if (!(parsed = parse_secret(secret, text)))
		errmsg_set(errmsg,
			   "key_file: %s must hold 64 hex digits and nothing else, as \"openssl "
			   "rand -hex 32\" prints them",
			   ESCAPED(path));
	wipe_and_free(text);
	return parsed;
}

static bool
load_password(char password[CLUSTER_PASSWORD_SIZE], const char *path, struct errmsg *errmsg)
{
	char *text = read_text("password_file", path, false, errmsg);
	const char *start, *problem = NULL;
	size_t length;

	if (text == NULL)
		return false;
	start = text + strspn(text, WHITESPACE);
	for (length = strlen(start); length > 0 && strchr(WHITESPACE, start[length - 1]) != NULL;)
		length--;
	if (length == 0)
		problem = "is empty";
	else if (memchr(start, '\n', length) != NULL)
		problem = "has several lines";
	else if (length >= CLUSTER_PASSWORD_SIZE)
		problem = "has a line of more than 512 bytes";
	if (problem != NULL)
		errmsg_set(errmsg, "password_file: %s %s; it must hold the password alone",
			   ESCAPED(path), problem);
	else
		memcpy(password, start, length);
	wipe_and_free(text);
	return problem == NULL;
}

bool
cluster_keys_load(struct cluster_keys *keys, const struct config_cluster *config,
		  struct errmsg *errmsg)
{
	struct tls_files files = { config->tls_ca, config->tls_cert, config->tls_key };

	*keys = (struct cluster_keys){ 0 };
	if (load_secret(&keys->secret, config->key_file, errmsg) &&
	    (config->password_file == NULL ||
	     load_password(keys->password, config->password_file, errmsg)) &&
	    (!config->tls || (keys->tls = tls_context_load(&files, errmsg)) != NULL))
		return true;
	cluster_keys_clear(keys);
	return false;
}

void
cluster_keys_clear(struct cluster_keys *keys)
{
	SSL_CTX_free(keys->tls);
	explicit_bzero(keys, sizeof(*keys));
}
