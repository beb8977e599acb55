/*
 * The settings of the conf file, parsed and validated. settings.md describes each key.
 *
 * A file is loaded in these steps:
 * 1. config_text.c reads the bytes and converts them to UTF-8.
 * 2. syntax.c splits the text into section headers, keys and values.
 * 3. config.c looks each key up in the tables of settings.c, and has its type parse the value.
 * 4. validate.c applies the rules that involve several keys.
 *
 * Any thread may read the current config. A reload replaces it, so keep no pointer into it from one
 * event to the next. All times are in nanoseconds.
 */
#ifndef PROXY_CONFIG_CONFIG_H
#define PROXY_CONFIG_CONFIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "proxy/lib/address.h"
#include "proxy/lib/log.h"

#define CONFIG_DEFAULT_FILE "/etc/nfsplus.conf"
#define CONFIG_DEFAULT_CONTROL "/run/nfsplus/control.sock"

/*
 * The port is below 1024, so that no ordinary user can bind it while the daemon restarts.
 * proxy/cli/local.mk reads it and CONFIG_DEFAULT_CONTROL for the installed drop-in.
 */
#define CONFIG_DEFAULT_PORT 294

#define CONFIG_MAX_BYTES (1024 * 1024)
#define CONFIG_MAX_EXPORTS 64
#define CONFIG_MAX_RULES 1024
#define CONFIG_MAX_LIMITS 256
#define CONFIG_MAX_LINKS 256     /* per export */
#define CONFIG_AUTO_ADDRESSES 16 /* what max_addresses = auto usually means */
#define CONFIG_MAX_CONNECTIONS 64
#define CONFIG_MAX_THREADS 64
#define CONFIG_MAX_DIRS 32
#define CONFIG_MAX_ENDPOINTS 32
#define CONFIG_MAX_MEMCACHED 4096
#define CONFIG_MAX_CLUSTER_NAME 64
#define CONFIG_HOST_SIZE 256
#define CONFIG_MAX_PATH 1024 /* MNTPATHLEN, RFC 1813 section 5.1.3 */
#define CONFIG_MIN_BUFFERS (8 * 1024 * 1024)
#define CONFIG_MIN_METADATA_MEMORY (UINT64_C(1) << 20)

/* These values stand for the words "auto", "forever" and "none" in numeric settings. */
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
	RPCBIND_YES, /* like auto, but the daemon does not start unless it can register */
	RPCBIND_NO,
};

enum config_keep_written {
	KEEP_WRITTEN_NO,
	KEEP_WRITTEN_FETCH,
	KEEP_WRITTEN_TRUST,
};

enum config_locks {
	LOCKS_LOCAL,
	LOCKS_NAS,
};

/* One address or host name from `servers`. A range gives one of these for each of its addresses. */
struct config_server {
	char *host; /* NULL for an address */
	union address address;
	/* from 1, and equal for servers that "+" joins into one node; otherwise 0 */
	unsigned group;
};

/* An [export] section. Its links are all pairs of a local and a server address of one family. */
struct config_export {
	char *name; /* an absolute path without ".", "..", or a doubled or trailing slash */
	char *path; /* on the NAS */
	struct config_server *servers;
	size_t server_count;
	union address *locals;
	size_t local_count;
	unsigned max_addresses; /* of each host name, or CONFIG_AUTO */
	unsigned port;          /* CONFIG_AUTO to ask the NAS's rpcbind */
	unsigned mount_port;    /* or CONFIG_AUTO */
	unsigned lock_port;     /* or CONFIG_AUTO */
	unsigned connections;   /* or CONFIG_AUTO */
	enum config_routing routing;
	bool slicing;
	int64_t link_timeout;
	int64_t write_fence; /* CONFIG_FOREVER for auto */
	bool read_only;
	bool cache;
	int64_t ttl, dir_ttl; /* or CONFIG_FOREVER */
	bool prefetch;
	bool tls;
	enum config_alpn tls_alpn;
	char *tls_ca, *tls_name, *tls_cert, *tls_key; /* NULL for the default */
	char *cluster_name;                           /* or NULL */
	bool cluster_leases;
	bool has_owners; /* one of its rules has `servers` */
	bool retired;    /* removed from the conf file by a reload; see reload_plan.h */
};

/*
 * A [rule] section, which covers a subtree of an export. If the section omits cache, ttl, dir_ttl
 * or prefetch, the field has the export's value.
 */
struct config_rule {
	char *name;
	char *path;
	size_t export; /* an index into config.exports */
	bool cache;
	int64_t ttl, dir_ttl;
	bool prefetch;
	uint64_t quota; /* or CONFIG_UNLIMITED */
	enum config_tier tier;
	struct config_server *servers; /* the nodes that own the subtree; empty for all */
	size_t server_count;
};

struct config_ids {
	uint32_t *ids;
	size_t count;
};

/*
 * A [limit] section. It lists users or groups, never both. At most one limit lists neither, and
 * that one applies to all users together.
 */
struct config_limit {
	char *name;
	struct config_ids uids, gids;
	uint64_t rate; /* bytes per second, or CONFIG_UNLIMITED */
	unsigned iops; /* or CONFIG_UNLIMITED */
	unsigned weight;
};

static inline bool
config_limit_is_for_all(const struct config_limit *limit)
{
	return limit->uids.count == 0 && limit->gids.count == 0;
}

/* Either a size in bytes, or a share from 0 to 1 of some total. The unused field is 0. */
struct config_amount {
	uint64_t bytes;
	double share;
};

struct config_paths {
	char **paths;
	size_t count;
};

/* The host and port of a Redis or memcached node. */
struct config_endpoint {
	char host[CONFIG_HOST_SIZE]; /* a name or an address */
	uint16_t port;
};

struct config_endpoints {
	struct config_endpoint *items;
	size_t count;
};

struct config_cluster {
	struct config_endpoints servers, memcached; /* one of them may be empty */
	char *key_file;
	char *user, *password_file; /* NULL if not set */
	bool tls;
	char *tls_ca, *tls_name, *tls_cert, *tls_key; /* NULL for the default */
	int64_t timeout, keep;
};

/* The whole conf file. The settings of [cache] and [proxy] are fields of this struct itself. */
struct config {
	char *file;
	char digest[17]; /* a hash of the file's bytes, in hex */
	struct config_export *exports;
	size_t export_count;
	struct config_rule *rules;
	size_t rule_count;
	struct config_limit *limits;
	size_t limit_count;
	struct config_cluster *cluster; /* NULL without a [cluster] section */

	struct config_amount metadata_memory, block_memory;
	struct config_paths dirs;
	uint64_t disk_size; /* or CONFIG_UNLIMITED */
	struct config_amount min_free;
	enum config_keep_written keep_written;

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
	int64_t slow_call; /* 0 logs no calls */

	/* These are complete messages about settings that are valid but probably a mistake. */
	char **warnings;
	size_t warning_count;
};

/*
 * These two load a conf file from disk or from memory. On failure they return NULL, and set
 * *error_text to one or more lines of the form "FILE:LINE: cause\n", which the caller frees. They
 * do not use the network, except that looking up the users and groups of a [limit] may.
 */
struct config *config_load(const char *file, char **error_text);
struct config *config_parse(const char *file, const char *text, size_t size, char **error_text);

/*
 * Loads as much of a conf file as is valid, for tools that need only a setting of [proxy]. A
 * setting with an error is left zero. Returns NULL if the file cannot be read at all, and the
 * defaults if `file` is NULL. *error_text is set as by config_load(), or to NULL if there is no
 * error.
 */
struct config *config_salvage(const char *file, char **error_text);

void config_free(struct config *config);

/* Prints all settings, defaults included, as a conf file that loads to the same settings. */
void config_print(const struct config *config, FILE *out);

/*
 * These two return the export or rule with the longest path that contains `path`, or NULL. `path`
 * is the normalized path that a client would mount. Retired exports never match.
 */
const struct config_export *config_find_export(const struct config *config, const char *path);
const struct config_rule *config_find_rule(const struct config *config, size_t export,
					   const char *path);

struct config_caching {
	bool cache;
	int64_t ttl; /* as configured, even if `cache` is false */
};

/* Returns the settings of the rule that applies to `path`, or the export's if no rule does. */
struct config_caching config_caching_at(const struct config *config, size_t export,
					const char *path);

/* Returns whether `servers` has `address` or the name of `server`; false if `server` is NULL. */
bool config_servers_contain(const struct config_server *servers, size_t count,
			    const struct config_server *server, const union address *address);

/* Returns the conf file's word for a routing policy. */
const char *config_routing_name(enum config_routing routing);

#endif
