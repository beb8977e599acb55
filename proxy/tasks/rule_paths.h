/*
 * Says where the path of each rule leads on the NAS. The caches and the router know a directory by
 * its real path, so this writes that into config_rule.path, and keeps the path of the conf file
 * here. rule_check.h asks the NAS. The real paths are saved as state_dir/rules.json, so that after
 * a restart the caches load under the rules that filled them. Main thread only.
 */
#ifndef PROXY_TASKS_RULE_PATHS_H
#define PROXY_TASKS_RULE_PATHS_H

#include "proxy/config/config.h"
#include "proxy/lib/state_file.h"

enum rule_state {
	RULE_UNCHECKED, /* the NAS has not been asked yet */
	RULE_MATCHES,
	RULE_MATCHES_NOTHING,
	RULE_UNKNOWN, /* the NAS would not say */
};

struct rule_path {
	char *written; /* as in the conf file */
	char *real;    /* or NULL if no symbolic link is known to be on the way */
	enum rule_state state;
	const char *reason; /* for the last two states; a static string */
	bool shadowed;      /* another rule has the same real path, and wins */

	/* These belong to rule_check.c. */
	bool checking;
	int64_t checked_at;
	uint64_t client_calls;
};

struct rule_paths {
	struct rule_path *rules; /* indexed as in the config */
	size_t count;
	uint64_t generation; /* counts the calls of rule_paths_adopt() */
	bool changed;        /* rule_paths_apply() is due */
	struct state_file *file;
};

/* Loads the saved paths, blocking on the disk, and adopts `config`. `workqueue` writes the file. */
struct rule_paths *rule_paths_open(struct config *config, struct workqueue *workqueue);
void rule_paths_close(struct rule_paths *paths);

/*
 * These two change the paths in `config`, so no other thread may be reading it. The first takes a
 * newly loaded config, whose rules keep the real paths that are known.
 */
void rule_paths_adopt(struct rule_paths *paths, struct config *config);
void rule_paths_apply(struct rule_paths *paths, struct config *config);

/* Records where a rule's path leads. `real` is NULL if that is nowhere. */
void rule_paths_set_real(struct rule_paths *paths, size_t index, const char *real);

/* Returns the state to report, and sets *reason or makes it NULL. */
enum rule_state rule_path_state(const struct rule_path *rule, const char **reason);

#endif
