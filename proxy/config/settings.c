#include "proxy/config/settings.h"

#include <assert.h>
#include <sys/un.h>

#include "proxy/config/endpoint.h"
#include "proxy/config/host_list.h"
#include "proxy/config/listen_address.h"
#include "proxy/config/validate.h"
#include "proxy/lib/spelling.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TYPE(...) (&(const struct value_type){ __VA_ARGS__ })
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define AUTO_OR_UP_TO(high) VALUE_QUANTITY(QUANTITY_COUNT, 1, high), .accepts_auto = true
#define TIME_TO_LIVE                                                                               \
	VALUE_QUANTITY(QUANTITY_TIME, 0, 86400 * QUANTITY_SECOND * 3650),                          \
		.forever_word = VALUE_FOREVER
#define NONE_OR_SIZE_FROM(low)                                                                     \
	VALUE_QUANTITY(QUANTITY_SIZE, low, MAX_DISK_SPACE), .accepts_none = true
#define PATH_OR(word) VALUE_PATH(CONFIG_MAX_PATH), .null_word = (word)
#define STRINGIFY_TOKEN(number) #number
#define STRINGIFY(macro) STRINGIFY_TOKEN(macro)

#define EXPORT(field) offsetof(struct config_export, field)
#define RULE(field) offsetof(struct config_rule, field)
#define LIMIT(field) offsetof(struct config_limit, field)
#define CLUSTER(field) offsetof(struct config_cluster, field)
#define PROXY(field) offsetof(struct config, field)
#define ARRAY(array, count)                                                                        \
	.size = sizeof(*((struct config *)NULL)->array), .array_offset = PROXY(array),             \
	.count_offset = PROXY(count)

#define MEBIBYTE (UINT64_C(1) << 20)
#define MAX_DISK_SPACE (UINT64_C(1) << 54)
#define MAX_SECTION_NAME 255
#define MAX_USER_NAME 255
#define MAX_SOCKET_PATH (sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1)

static const char *const routing_words[] = {
	[ROUTING_ADAPTIVE] = "adaptive",
	[ROUTING_ROUND_ROBIN] = "round-robin",
	[ROUTING_AFFINITY] = "affinity",
	NULL,
};

/* clang-format off */
static const struct config_setting export_settings[] = {
	{ "servers", 0, &host_list_servers_type, SETTING_REQUIRED,
	  "The NAS's addresses, ranges of addresses and host names." },
	{ "path", EXPORT(path), TYPE(VALUE_PATH(CONFIG_MAX_PATH)), SETTING_SECTION_NAME,
	  "The export's path on the NAS." },
	{ "local", 0, &host_list_locals_type, VALUE_AUTO,
	  "Local addresses and ranges to connect from; auto leaves it to the routing table." },
	{ "max_addresses", EXPORT(max_addresses), TYPE(AUTO_OR_UP_TO(CONFIG_MAX_LINKS)), VALUE_AUTO,
	  "How many addresses of each host name this host uses, from 1 to "
	  STRINGIFY(CONFIG_MAX_LINKS) "; the others are spares. auto is "
	  STRINGIFY(CONFIG_AUTO_ADDRESSES) ", or all with routing = affinity or a rule that has "
	  "servers." },
	{ "port", EXPORT(port), TYPE(AUTO_OR_UP_TO(UINT16_MAX)), VALUE_AUTO,
	  "The NAS's NFS port; auto asks its rpcbind." },
	{ "mount_port", EXPORT(mount_port), TYPE(AUTO_OR_UP_TO(UINT16_MAX)), VALUE_AUTO,
	  "The NAS's MOUNT port; auto asks its rpcbind." },
	{ "lock_port", EXPORT(lock_port), TYPE(AUTO_OR_UP_TO(UINT16_MAX)), VALUE_AUTO,
	  "The NAS's NLM port, for locks = nas; auto asks its rpcbind." },
	{ "connections", EXPORT(connections),
	  TYPE(AUTO_OR_UP_TO(CONFIG_MAX_CONNECTIONS)), VALUE_AUTO,
	  "TCP connections per link, from 1 to " STRINGIFY(CONFIG_MAX_CONNECTIONS) "." },
	{ "routing", EXPORT(routing), TYPE(VALUE_CHOICE(routing_words)), "adaptive",
	  "adaptive picks the link that will finish a call first, and learns which node owns "
	  "each directory; round-robin takes the links in turn; affinity keeps each file on one "
	  "node." },
	{ "slicing", EXPORT(slicing), TYPE(VALUE_BOOLEAN), "yes",
	  "Cuts a READ or WRITE of 128K or more across links that are idle; appends stay whole." },
	{ "link_timeout", EXPORT(link_timeout),
	  TYPE(VALUE_QUANTITY(QUANTITY_TIME, 10 * QUANTITY_MILLISECOND, 3600 * QUANTITY_SECOND)),
	  "2s",
	  "The silence after which a link is down, from 10ms to 1h." },
	{ "write_fence", EXPORT(write_fence),
	  TYPE(VALUE_QUANTITY(QUANTITY_TIME, 0, 3600 * QUANTITY_SECOND),
	       .forever_word = VALUE_AUTO), VALUE_AUTO,
	  "The longest that calls wait behind a change that was abandoned on a link, from 0 to 1h; "
	  "auto waits until the NAS can no longer carry it out." },
	{ "read_only", EXPORT(read_only), TYPE(VALUE_BOOLEAN), "no",
	  "Refuses every change to the export." },
	{ "cache", EXPORT(cache), TYPE(VALUE_BOOLEAN), "yes",
	  "Answers from the cache where that is safe; with no, every call goes to the NAS." },
	{ "ttl", EXPORT(ttl), TYPE(TIME_TO_LIVE), "0",
	  "How long another host's edit or chmod may go unseen: a time, or forever. With 0, it "
	  "shows as on a direct mount." },
	{ "dir_ttl", EXPORT(dir_ttl), TYPE(TIME_TO_LIVE), "5s",
	  "How long a file that another host adds, removes or replaces may go unseen: a time, "
	  "or forever. It counts only where ttl is above 0." },
	{ "prefetch", EXPORT(prefetch), TYPE(VALUE_BOOLEAN), "no",
	  "Fetches the rest of a directory whose files are being read whole." },
	{ "tls", EXPORT(tls), TYPE(VALUE_BOOLEAN), "no",
	  "Sends NFS calls only under TLS 1.3, to a NAS whose certificate is verified." },
	{ "tls_ca", EXPORT(tls_ca), TYPE(PATH_OR("system")), "system",
	  "A PEM file of the certificates to trust; system is the host's own bundle." },
	{ "tls_name", EXPORT(tls_name), &host_list_name_type, VALUE_AUTO,
	  "The host name or address that the NAS's certificate must be for; auto is each server "
	  "as servers has it." },
	{ "tls_cert", EXPORT(tls_cert), TYPE(PATH_OR(VALUE_NONE)), VALUE_NONE,
	  "A PEM file with this host's certificate, and then any intermediate ones." },
	{ "tls_key", EXPORT(tls_key), TYPE(PATH_OR(VALUE_AUTO)), VALUE_AUTO,
	  "A PEM file with that certificate's key, with no passphrase; auto finds it in "
	  "tls_cert." },
	{ "tls_alpn", EXPORT(tls_alpn),
	  TYPE(VALUE_CHOICE(WORDS([ALPN_STRICT] = "strict", [ALPN_OPTIONAL] = "optional"))),
	  "optional",
	  "With optional, a NAS that selects no ALPN name, such as Linux's nfsd, must answer a "
	  "NULL call instead; with strict, it must select sunrpc." },
	{ "cluster_name", EXPORT(cluster_name),
	  TYPE(VALUE_LABEL(CONFIG_MAX_CLUSTER_NAME), .null_word = VALUE_NONE), VALUE_NONE,
	  "Shares cached data and invalidations with the hosts that give this export the same "
	  "name: up to 64 letters, digits, dots, dashes and underscores." },
	{ "cluster_leases", EXPORT(cluster_leases), TYPE(VALUE_BOOLEAN), "no",
	  "Lets this host leave out invalidations for what keeps changing, which a fleet with many "
	  "writers needs. A host with a release before 0.2.0 may then serve stale data." },
	{ 0 },
};

static const struct config_setting rule_settings[] = {
	{ "path", RULE(path), TYPE(VALUE_PATH(CONFIG_MAX_PATH)), SETTING_REQUIRED,
	  "A directory, as it is mounted: the name of an export, then the path below it." },
	{ "cache", RULE(cache), TYPE(VALUE_BOOLEAN), SETTING_INHERITED,
	  "As cache in the export, for this directory and everything below it." },
	{ "ttl", RULE(ttl), TYPE(TIME_TO_LIVE), SETTING_INHERITED,
	  "As ttl in the export, for this directory and everything below it." },
	{ "dir_ttl", RULE(dir_ttl), TYPE(TIME_TO_LIVE), SETTING_INHERITED,
	  "As dir_ttl in the export, for this directory and everything below it." },
	{ "prefetch", RULE(prefetch), TYPE(VALUE_BOOLEAN), SETTING_INHERITED,
	  "As prefetch in the export, for this directory and everything below it." },
	{ "quota", RULE(quota), TYPE(NONE_OR_SIZE_FROM(MEBIBYTE)), VALUE_NONE,
	  "The most file data to cache: a size from 1M, or none for no limit. It covers the "
	  "files for which this rule is the longest match." },
	{ "tier", RULE(tier),
	  TYPE(VALUE_CHOICE(WORDS([TIER_ANY] = "any", [TIER_MEMORY] = "memory",
				  [TIER_DISK] = "disk"))), "any",
	  "Where file data is cached: any, only in memory, or only on disk, which needs dirs." },
	{ "servers", 0, &host_list_owners_type, "all",
	  "The nodes that own this directory, as the export's servers has them. Its calls go "
	  "elsewhere only while those are down or full." },
	{ 0 },
};

static const struct config_setting cache_settings[] = {
	{ "metadata_memory", PROXY(metadata_memory),
	  TYPE(VALUE_AMOUNT(CONFIG_MIN_METADATA_MEMORY, UINT64_C(1) << 44)), "5%",
	  "Memory for attributes, names, listings and access: a size from 1M, or a percentage "
	  "of the RAM or of the cgroup's limit. It is taken only as needed." },
	{ "block_memory", PROXY(block_memory),
	  TYPE(VALUE_AMOUNT(MEBIBYTE, UINT64_C(1) << 44)), "10%",
	  "Memory for file data, given as metadata_memory is. It includes the index of the "
	  "cache disks." },
	{ "dirs", PROXY(dirs), &value_dirs_type, VALUE_NONE,
	  "Directories on local disks in which to cache file data, one for each disk." },
	{ "disk_size", PROXY(disk_size), TYPE(NONE_OR_SIZE_FROM(4 * MEBIBYTE)), VALUE_NONE,
	  "The most space to take over all dirs: a size from 4M, or none for no limit." },
	{ "min_free", PROXY(min_free),
	  TYPE(VALUE_AMOUNT(MEBIBYTE, MAX_DISK_SPACE), .is_reserve = true), "10%",
	  "Space to leave free on the file system of each of dirs: a size from 1M, a percentage "
	  "under 100%, or 0." },
	{ "keep_written", PROXY(keep_written),
	  TYPE(VALUE_CHOICE(WORDS([KEEP_WRITTEN_NO] = "no", [KEEP_WRITTEN_FETCH] = "fetch",
				  [KEEP_WRITTEN_TRUST] = "trust"))), "fetch",
	  "How a large file that this host writes is cached: fetch reads it back from the NAS; "
	  "trust keeps the written bytes, and needs that no other host overwrites them while "
	  "this one still writes the file; no does neither." },
	{ 0 },
};

static const struct config_setting limit_settings[] = {
	{ "uid", LIMIT(uids), &value_uids_type, VALUE_NONE,
	  "The users that share this limit, as names or numbers." },
	{ "gid", LIMIT(gids), &value_gids_type, VALUE_NONE,
	  "The groups whose members share it. With neither uid nor gid, it is for everyone "
	  "together." },
	{ "rate", LIMIT(rate),
	  TYPE(VALUE_QUANTITY(QUANTITY_SIZE, 65536, UINT64_C(1) << 40), .accepts_none = true),
	  VALUE_NONE,
	  "The most bytes a second to read from and write to the NAS: a size from 64K, or none." },
	{ "iops", LIMIT(iops),
	  TYPE(VALUE_QUANTITY(QUANTITY_COUNT, 1, 10000000), .accepts_none = true), VALUE_NONE,
	  "The most calls a second to send to the NAS, or none." },
	{ "weight", LIMIT(weight), TYPE(VALUE_QUANTITY(QUANTITY_COUNT, 1, 1000)), "1",
	  "Its share while the links or a wider limit are full, from 1 to 1000." },
	{ 0 },
};

static const struct config_setting cluster_settings[] = {
	{ "memcached", CLUSTER(memcached), &endpoint_memcached_type, VALUE_NONE,
	  "The memcached nodes that hold the shared tier, as HOST or HOST:PORT, with IPv6 in "
	  "brackets; the port is 11211 unless given. HOST may be a range of addresses, or a name "
	  "that stands for all its addresses. List the same nodes on all hosts." },
	{ "servers", CLUSTER(servers), &endpoint_redis_type, VALUE_NONE,
	  "Valkey or Redis, as HOST or HOST:PORT, with IPv6 in brackets; the port is 6379 unless "
	  "given. Of a Cluster, a few nodes will do. It carries the invalidations, and holds the "
	  "shared tier unless memcached is set." },
	{ "key_file", CLUSTER(key_file), TYPE(VALUE_PATH(CONFIG_MAX_PATH)), SETTING_REQUIRED,
	  "A file that only root can read, with the same 64 hex digits on all hosts. This key "
	  "encrypts and authenticates everything that goes to memcached or Redis." },
	{ "user", CLUSTER(user), TYPE(VALUE_LABEL(MAX_USER_NAME), .null_word = "default"),
	  "default",
	  "The Redis user to log in as." },
	{ "password_file", CLUSTER(password_file), TYPE(PATH_OR(VALUE_NONE)), VALUE_NONE,
	  "A file with that user's password." },
	{ "tls", CLUSTER(tls), TYPE(VALUE_BOOLEAN), "no",
	  "Talks to Redis only under TLS, and verifies its certificate. Setting another "
	  "tls key makes yes the default." },
	{ "tls_ca", CLUSTER(tls_ca), TYPE(PATH_OR("system")), "system",
	  "A PEM file of the certificates to trust; system is the host's own bundle." },
	{ "tls_name", CLUSTER(tls_name), &host_list_name_type, VALUE_AUTO,
	  "The host name or address that each node's certificate must be for; auto is the node "
	  "as servers or the Cluster names it." },
	{ "tls_cert", CLUSTER(tls_cert), TYPE(PATH_OR(VALUE_NONE)), VALUE_NONE,
	  "A PEM file with this host's certificate, and then any intermediate ones." },
	{ "tls_key", CLUSTER(tls_key), TYPE(PATH_OR(VALUE_AUTO)), VALUE_AUTO,
	  "A PEM file with that certificate's key, with no passphrase; auto finds it in "
	  "tls_cert." },
	{ "timeout", CLUSTER(timeout),
	  TYPE(VALUE_QUANTITY(QUANTITY_TIME, 10 * QUANTITY_MILLISECOND, 10 * QUANTITY_SECOND)),
	  "250ms",
	  "The silence after which a command is a miss and its node goes out of use, from 10ms "
	  "to 10s." },
	{ "keep", CLUSTER(keep),
	  TYPE(VALUE_QUANTITY(QUANTITY_TIME, QUANTITY_SECOND, 86400 * QUANTITY_SECOND * 365)), "1h",
	  "When the tier is full, data that has been idle for this long may be replaced; set it "
	  "above an epoch." },
	{ 0 },
};

static const struct config_setting proxy_settings[] = {
	{ "port", PROXY(port), TYPE(VALUE_QUANTITY(QUANTITY_COUNT, 1, UINT16_MAX)),
	  STRINGIFY(CONFIG_DEFAULT_PORT),
	  "The port for NFS and MOUNT, on 127.0.0.1 and ::1." },
	{ "rpcbind", PROXY(rpcbind),
	  TYPE(VALUE_CHOICE(WORDS([RPCBIND_AUTO] = "auto", [RPCBIND_YES] = "yes",
				  [RPCBIND_NO] = "no"))),
	  "auto",
	  "auto registers with rpcbind if it runs and lists no other NFS server; "
	  "yes does not start unless it can register; no never registers, and so "
	  "serves no locks." },
	{ "unprivileged_clients", PROXY(unprivileged_clients), TYPE(VALUE_BOOLEAN), "no",
	  "Trusts callers on ports above 1023, which lets any local user claim any uid." },
	{ "locks", PROXY(locks),
	  TYPE(VALUE_CHOICE(WORDS([LOCKS_LOCAL] = "local", [LOCKS_NAS] = "nas"))), "nas",
	  "With nas, locks are taken on the NAS and exclude other hosts; with local, they "
	  "exclude programs on this host alone." },
	{ "lock_port", PROXY(lock_port), TYPE(VALUE_QUANTITY(QUANTITY_COUNT, 1, 1023)), "295",
	  "The port for NLM, on all addresses, from 1 to 1023; if it is in use, a spare one "
	  "is taken." },
	{ "threads", PROXY(threads), TYPE(AUTO_OR_UP_TO(CONFIG_MAX_THREADS)), VALUE_AUTO,
	  "Worker threads, from 1 to " STRINGIFY(CONFIG_MAX_THREADS) "; "
	  "auto is the number of CPUs, at most 8." },
	{ "buffers", PROXY(buffers),
	  TYPE(VALUE_QUANTITY(QUANTITY_SIZE, (uint64_t)CONFIG_MIN_BUFFERS, UINT64_C(1) << 40)),
	  "256M",
	  "Memory for calls, replies and uncommitted data, from 8M to 1T." },
	{ "control", PROXY(control), TYPE(VALUE_PATH(MAX_SOCKET_PATH)), CONFIG_DEFAULT_CONTROL,
	  "The socket through which commands reach the daemon, a path of at most 107 bytes." },
	{ "state_dir", PROXY(state_dir), TYPE(VALUE_PATH(CONFIG_MAX_PATH)), "/var/lib/nfsplus",
	  "The directory for what must outlast a restart, such as the identity of each export." },
	{ "metrics", PROXY(metrics), &listen_address_type, LISTEN_ADDRESS_OFF,
	  "Where to serve /metrics, /livez and /readyz over HTTP: an address and a port, such as "
	  "127.0.0.1:9294 or [::]:9294, or off." },
	{ "log_level", PROXY(log_level),
	  TYPE(VALUE_CHOICE(WORDS([LOG_LEVEL_ERROR] = "error", [LOG_LEVEL_WARNING] = "warning",
				  [LOG_LEVEL_INFO] = "info", [LOG_LEVEL_DEBUG] = "debug"))),
	  "info",
	  "One of error, warning and info; debug is the same as info." },
	{ "slow_call", PROXY(slow_call),
	  TYPE(VALUE_QUANTITY(QUANTITY_TIME, 0, 3600 * QUANTITY_SECOND)), "1s",
	  "Logs calls that take this long, up to 1h, at most one in 5 s; 0 logs none." },
	{ 0 },
};
/* clang-format on */

static_assert(COUNT(export_settings) <= SECTION_MAX_SETTINGS, "raise SECTION_MAX_SETTINGS");
static_assert(COUNT(proxy_settings) <= SECTION_MAX_SETTINGS, "raise SECTION_MAX_SETTINGS");
static_assert(sizeof(enum config_routing) == sizeof(unsigned), "a choice is stored as unsigned");

const struct section_kind settings_section_kinds[] = {
	{
		.name = "export",
		.settings = export_settings,
		.name_type = TYPE(VALUE_PATH(CONFIG_MAX_PATH)),
		.name_offset = EXPORT(name),
		.max_count = CONFIG_MAX_EXPORTS,
		ARRAY(exports, export_count),
		.validate = validate_export,
	},
	{
		.name = "rule",
		.settings = rule_settings,
		.name_type = TYPE(VALUE_LABEL(MAX_SECTION_NAME)),
		.name_offset = RULE(name),
		.max_count = CONFIG_MAX_RULES,
		ARRAY(rules, rule_count),
		.validate = validate_rule,
	},
	{
		.name = "cache",
		.settings = cache_settings,
		.validate = validate_cache,
	},
	{
		.name = "limit",
		.settings = limit_settings,
		.name_type = TYPE(VALUE_LABEL(MAX_SECTION_NAME)),
		.name_offset = LIMIT(name),
		.max_count = CONFIG_MAX_LIMITS,
		ARRAY(limits, limit_count),
		.validate = validate_limit,
	},
	{
		.name = "cluster",
		.settings = cluster_settings,
		.size = sizeof(struct config_cluster),
		.array_offset = PROXY(cluster),
		.validate = validate_cluster,
	},
	{
		.name = "proxy",
		.settings = proxy_settings,
	},
	{ 0 },
};

const struct section_kind *
settings_find_kind(const char *name)
{
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		if (spelling_equal(name, kind->name))
			return kind;
	return NULL;
}

const struct config_setting *
settings_find(const struct section_kind *kind, const char *key)
{
	for (const struct config_setting *setting = kind->settings; setting->key != NULL; setting++)
		if (spelling_equal(key, setting->key))
			return setting;
	return NULL;
}

const char *
config_routing_name(enum config_routing routing)
{
	return routing_words[routing];
}
