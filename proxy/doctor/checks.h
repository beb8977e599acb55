/*
 * The checks of nfsplus doctor. Each check_*.c has two halves. Its gather function collects facts
 * about the host, and changes nothing. Its evaluate function turns those facts into findings
 * without any I/O, so that tests can give it made-up facts. Only the main thread calls these
 * functions.
 */
#ifndef PROXY_DOCTOR_CHECKS_H
#define PROXY_DOCTOR_CHECKS_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"
#include "proxy/doctor/autofs_maps.h"
#include "proxy/doctor/findings.h"
#include "proxy/doctor/ip_route.h"
#include "proxy/doctor/tcp_probe.h"
#include "proxy/lib/errmsg.h"

struct host_facts {
	json_t *status;       /* the daemon's status, or NULL */
	struct errmsg errmsg; /* why `status` is NULL */
	bool forbidden;       /* connecting to the control socket gave EACCES */
	bool capabilities_known;
	uint64_t capabilities;       /* the daemon's effective set */
	int unprivileged_port_start; /* the lowest port that any user may bind, or SYSCTL_UNKNOWN */
};

/* The caller releases host->status. */
void check_host_gather(struct host_facts *host, const struct config *config);

void check_host_evaluate(const struct host_facts *host, const struct config *config,
			 struct findings *findings);

#define NFSMOUNT_WORD_SIZE 128

struct nfsmount_option {
	char key[NFSMOUNT_WORD_SIZE], value[NFSMOUNT_WORD_SIZE]; /* in lower case */
	bool global; /* set for all servers, not only localhost */
	char file[PATH_MAX];
};

struct nfsmount_conf {
	const char *dir;
	struct nfsmount_option *options; /* in the order in which mount.nfs reads them */
	size_t count;
	char unreadable[PATH_MAX]; /* the first unreadable file, or "" */
};

/* Reads the *.conf files in `dir`, and for /etc/nfsmount.conf.d first /etc/nfsmount.conf. */
void check_drop_in_gather(struct nfsmount_conf *nfsmount, const char *dir);

/* Adds the options that apply to localhost. `text` has the format of nfsmount.conf(5). */
void check_drop_in_parse(struct nfsmount_conf *nfsmount, const char *file, const char *text);

void check_drop_in_evaluate(const struct nfsmount_conf *nfsmount, const struct config *config,
			    struct findings *findings);
void check_drop_in_clear(struct nfsmount_conf *nfsmount);

struct mount_facts {
	char *point;
	char *path;    /* the path that was mounted, without "localhost:" */
	char *options; /* as the kernel lists them */
	char *device;  /* such as "0:52"; mounts of one device share caches and locks */
	bool ours;
	bool uncached;     /* cache = no for all mounts of its device */
	int read_ahead_kb; /* or SYSCTL_UNKNOWN */
};

/* This is a format for printf(), whose argument is the mount's device. */
#define MOUNT_READ_AHEAD_PATH "/sys/class/bdi/%s/read_ahead_kb"

/* Returns the read-ahead that suits the mount, in KiB. */
int mount_facts_wanted_read_ahead(const struct mount_facts *mount);

struct mount_facts_list {
	struct mount_facts *items;
	size_t count;
	bool unknown;    /* the mount table cannot be read */
	bool locks_fail; /* the daemon reports that it cannot serve locks */
};

/* `file` is MOUNT_TABLE_PATH, except in tests. */
void check_mounts_gather(struct mount_facts_list *mounts, const char *file,
			 const struct config *config);

void check_mounts_evaluate(const struct mount_facts_list *mounts, const struct config *config,
			   struct findings *findings);
void check_mounts_clear(struct mount_facts_list *mounts);

/* autofs_maps_read() gathers the facts for this. */
void check_autofs_evaluate(const struct autofs_maps *maps, const struct config *config,
			   struct findings *findings);

struct link_facts {
	const char *export;
	const char *unresolved_host; /* a name without an address, or NULL; see `reason` */
	struct errmsg lookup_errmsg; /* says why, if there is no `reason` */
	const char *state, *reason;  /* from the daemon; `state` is NULL without it */
	bool probed;                 /* `probe` is to be run */
	bool port_guessed;           /* the conf file sets no port, so 2049 is tried */
	struct tcp_probe probe;
	struct ip_route route;
};

struct link_facts_list {
	struct link_facts *items; /* grouped by export */
	size_t count;
};

/*
 * Probes the links in `status`, or those of the conf file if `status` is NULL. The strings point
 * into `config` and `status`. The caller frees links->items.
 */
void check_links_gather(struct link_facts_list *links, const struct config *config,
			const json_t *status);

void check_links_evaluate(const struct link_facts_list *links, struct findings *findings);

enum disk_medium {
	MEDIUM_DISK,
	MEDIUM_MEMORY,
	MEDIUM_NETWORK,
};

struct disk_facts {
	const char *path;

	/* These come from the daemon's status. The strings are NULL if it lacks the disk. */
	const char *state, *reason;
	uint64_t cached_bytes;

	bool answered; /* false after a timeout; the fields below are then unknown */
	int error;
	enum disk_medium medium;
	bool read_only, rotational;
	uint64_t size, available;
	dev_t file_system;
	char device[NAME_MAX + 1]; /* the whole disk, such as "nvme0n1", or "" */
};

/* Fills `disks` for config->dirs. The strings point into `config` and `status`, if there is one. */
void check_disks_gather(struct disk_facts *disks, const struct config *config,
			const json_t *status);

void check_disks_evaluate(const struct disk_facts *disks, size_t count,
			  struct config_amount min_free, struct findings *findings);

struct cluster_facts {
	bool is_root;
	struct errmsg load_error; /* why the files cannot be loaded, or empty */
	bool password_is_public;
	json_t *redis, *memcached; /* like "cluster" in the status; NULL if unknown or not used */
};

/*
 * Probes memcached and Redis as the daemon would. If the key files cannot be loaded, it uses the
 * daemon's `status` instead, which may be NULL. The caller releases facts->redis and
 * facts->memcached.
 */
void check_cluster_gather(struct cluster_facts *facts, const struct config_cluster *config,
			  const json_t *status);

void check_cluster_evaluate(const struct cluster_facts *facts, const struct config_cluster *config,
			    struct findings *findings);

/* `report` is like "cluster" in the status. */
void check_memcached_evaluate(const json_t *report, const struct config_cluster *config,
			      struct findings *findings);

#endif
