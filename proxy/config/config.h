/*
 * The conf file, read and checked. Any thread may read the one in force, but keep no pointer into
 * it between two turns of its event loop: a reload replaces it.
 */
#ifndef PROXY_CONFIG_CONFIG_H
#define PROXY_CONFIG_CONFIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "proxy/lib/address.h"

#define CONFIG_DEFAULT_FILE "/etc/nfsplus.conf"
#define CONFIG_DEFAULT_CONTROL "/run/nfsplus/control.sock"
#define CONFIG_DEFAULT_PORT 294

#define CONFIG_MAX_BYTES (1024 * 1024)
#define CONFIG_MAX_EXPORTS 64
#define CONFIG_MAX_RULES 1024
#define CONFIG_MAX_LIMITS 256
#define CONFIG_MAX_LINKS 256 /* of one export */
#define CONFIG_MAX_CONNECTIONS 64
#define CONFIG_MAX_THREADS 64
#define CONFIG_MAX_DIRS 32
#define CONFIG_MAX_ENDPOINTS 32
#define CONFIG_MAX_CLUSTER_NAME 64
#define CONFIG_HOST_SIZE 256
#define CONFIG_MAX_PATH 1024 /* MNTPATHLEN, RFC 1813 section 5.1.3 */
#define CONFIG_MIN_BUFFERS (8 * 1024 * 1024)
#define CONFIG_MIN_METADATA_MEMORY (UINT64_C(1) << 20)

#define CONFIG_AUTO 0
#define CONFIG_FOREVER INT64_MAX
#define CONFIG_UNLIMITED 0

enum config_routing {
	ROUTING_ADAPTIVE,
	ROUTING_ROUND_ROBIN,
	ROUTING_AFFINITY,
};

enum config_alpn {
	ALPN_STRICT,
	ALPN_OPTIONAL,
};

enum config_tier {
	TIER_ANY,
	TIER_MEMORY,
	TIER_DISK,
};

enum config_rpcbind {
	RPCBIND_AUTO,
	RPCBIND_YES, /* as auto, but the daemon does not start unless it can register */
	RPCBIND_NO,
};

enum config_locks {
	LOCKS_LOCAL,
	LOCKS_NAS,
};

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* One address or host name of `servers`, with ranges expanded. */
struct config_server {
	char *host; /* NULL for an address */
	union address address;
	unsigned group; /* equal for servers joined by "+", from 1; 0 for one that stands alone */
};

/* Its links are all pairs of a local and a server address of one family. */
struct config_export {
	char *name; /* absolute; no ".", "..", doubled or trailing slash */
	char *path; /* on the NAS */
	struct config_server *servers;
	size_t server_count;
	union address *locals;
	size_t local_count;
	unsigned port;        /* CONFIG_AUTO asks the NAS's rpcbind */
	unsigned mount_port;  /* likewise */
	unsigned lock_port;   /* likewise */
	unsigned connections; /* or CONFIG_AUTO */
	enum config_routing routing;
	bool slicing;
	int64_t link_timeout; /* nanoseconds, as all times are */
	int64_t write_fence;  /* CONFIG_FOREVER for auto */
	bool read_only;
	bool cache;
	int64_t ttl, dir_ttl; /* or CONFIG_FOREVER */
	bool prefetch;
	bool tls;
	enum config_alpn tls_alpn;
	char *tls_ca, *tls_name, *tls_cert, *tls_key; /* each NULL for its default */
	char *cluster_name;                           /* or NULL */
	bool retired; /* it has left the conf file since the daemon started; see succession.h */
};

/* A subtree of an export. What the file leaves out is filled in from that export. */
struct config_rule {
	char *name;
	char *path;
	size_t export; /* its index */
	bool cache;
	int64_t ttl, dir_ttl;
	bool prefetch;
	uint64_t quota; /* or CONFIG_UNLIMITED */
	enum config_tier tier;
	struct config_server *servers; /* that own it; none for all */
	size_t server_count;
};

struct config_ids {
	uint32_t *ids;
	size_t count;
};

/* It lists users or groups, never both. At most one lists neither, and is for everyone together. */
struct config_limit {
	char *name;
	struct config_ids uids, gids;
	uint64_t rate; /* bytes a second, or CONFIG_UNLIMITED */
	unsigned iops; /* or CONFIG_UNLIMITED */
	unsigned weight;
};

static inline bool
config_limit_is_for_all(const struct config_limit *limit)
{
	return limit->uids.count == 0 && limit->gids.count == 0;
}

/* A size, or a share of some whole. One of the two is 0. */
struct config_amount {
	uint64_t bytes;
	double share;
};

struct config_paths {
	char **paths;
	size_t count;
};

struct config_endpoint {
	char host[CONFIG_HOST_SIZE]; /* a name or an address */
	uint16_t port;
};

struct config_endpoints {
	struct config_endpoint *items;
	size_t count;
};

struct config_cluster {
	struct config_endpoints servers;
	char *key_file;
	char *user, *password_file; /* each NULL for none */
	bool tls;
	char *tls_ca, *tls_name, *tls_cert, *tls_key; /* as an export's */
	int64_t timeout, keep;
};

struct config {
	char *file;
	char digest[17]; /* of its bytes, in hex */
	struct config_export *exports;
	size_t export_count;
	struct config_rule *rules;
	size_t rule_count;
	struct config_limit *limits;
	size_t limit_count;
	struct config_cluster *cluster; /* or NULL */

	struct config_amount metadata_memory, block_memory;
	struct config_paths dirs;
	uint64_t disk_size; /* or CONFIG_UNLIMITED */
	struct config_amount min_free;

	unsigned port;
	enum config_rpcbind rpcbind;
	bool unprivileged_clients;
	enum config_locks locks;
	unsigned lock_port;
	unsigned threads; /* or CONFIG_AUTO */
	uint64_t buffers;
	char *control;
	char *state_dir;
	union address metrics; /* with its port; all zeros for off */
	enum log_level log_level;
	int64_t slow_call; /* or 0 */

	/* What is valid but deserves a word, each a whole message. */
	char **warnings;
	size_t warning_count;
};

/*
 * On failure these return NULL and set *errors, which the caller frees, to one or more lines of the
 * form "FILE:LINE: cause\n". Neither touches the network, unless the names of users and groups
 * in a [limit] come from there.
 */
struct config *config_load(const char *file, char **error_text);
struct config *config_parse(const char *file, const char *text, size_t size, char **error_text);

/*
 * For programs that need only a setting of [proxy]. Returns what could be made of the file, with
 * each setting at fault left zero, or NULL if it cannot be read at all. *errors is NULL for none.
 * With no file, it returns the defaults.
 */
struct config *config_salvage(const char *file, char **error_text);

void config_free(struct config *config);

/* Prints the settings in effect, as a conf file that loads to the same settings. */
void config_print(const struct config *config, FILE *out);

/* Both take a normal path, as it is mounted, and return the longest match or NULL. */
const struct config_export *config_find_export(const struct config *config, const char *path);
const struct config_rule *config_find_rule(const struct config *config, size_t export,
					   const char *path);

/* Whether one of the servers is that address, or the host name of `server`, which may be NULL. */
bool config_servers_contain(const struct config_server *servers, size_t count,
			    const struct config_server *server, const union address *address);

/* The word that the conf file uses. */
const char *config_routing_name(enum config_routing routing);

#endif
