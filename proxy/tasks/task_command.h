/*
 * What the commands share. A ticket is one request on its way through its command's steps. tasks.c
 * admits it and takes the steps; the files named below have most of the commands. Main thread.
 */
#ifndef PROXY_TASKS_TASK_COMMAND_H
#define PROXY_TASKS_TASK_COMMAND_H

#include "proxy/tasks/catalog_store.h"
#include "proxy/tasks/tasks.h"

#define COMMAND_MAX_STEPS 8

struct task_command;

enum step_result {
	STEP_DONE,
	STEP_AGAIN, /* in a moment, unless the visitor has left */
	STEP_ASYNC, /* to another thread; the next step follows when it is back */
	STEP_END,   /* skip the rest */
};

typedef enum step_result command_step_fn(struct task_command *cmd);

struct command_ops {
	const char *name;
	bool needs_nas; /* about its "paths"; only then does `kind` count */
	enum task_kind kind;

	/* Unless NULL, takes in what is its own of the request. Returns why not, or NULL. */
	const char *(*parse)(struct task_command *cmd, const json_t *request);
	command_step_fn *steps[COMMAND_MAX_STEPS + 1];

	/* Unless NULL, is called however a ticket ends that read() has accepted. */
	void (*cleanup)(struct task_command *cmd);
};

struct task_command {
	struct task task;
	LIST_ENTRY(task_command) entry;
	struct tasks *tasks;
	struct control_conn *conn; /* NULL once it has left */
	uint32_t peer_uid;         /* the peer, whoever it acts for */
	struct event *progress_timer, *retry_timer;

	const struct command_ops *ops;
	command_step_fn *const *step; /* the next */
	const char *error;            /* or NULL */
	json_t *result;               /* to which the task's own is added */

	/* What steps leave for later ones. */
	struct dataset_usage *usage;
	uint64_t barrier, save_id; /* or 0 */
	struct warmup *warmup;
	uint64_t renewed;                /* the datasets that it warms again */
	bool last_load;                  /* of a warm-up's loads */
	struct pin_terms terms;          /* to be enrolled; of an unpin, the tag */
	uint64_t spared, spared_bytes;   /* by a drop */
	uint64_t total_bytes;            /* that are to fit in the cluster's tier */
	struct cluster_refresh *refresh; /* of a refresh on all hosts */
};

struct tasks {
	struct event_base *base;
	struct service *service;
	task_assign_fn *assign;
	void *context;
	struct mailbox *done_mailbox;
	struct workqueue *sweep_queue;
	LIST_HEAD(, task_command) commands;
	bool stopped;

	struct catalog catalog;
	struct state_file *catalog_file;
	LIST_HEAD(, warmup) warmups;
	const struct task_command
		*registering; /* one at a time, so that each sees the room that is left */
	struct event *tick;
};

static inline const struct export *
task_command_export(const struct task_command *cmd, const struct task_target *target)
{
	return &cmd->tasks->service->exports[target->export];
}

/* tasks.c */

/* Runs work(ticket) on the sweeper's thread. */
enum step_result task_command_sweep(struct task_command *cmd, void (*work)(void *cmd));

/* Adds to the result, taking the value over. */
void task_command_set_result(struct task_command *cmd, const char *key, json_t *value);

command_step_fn step_run_task;          /* has a worker run the task */
command_step_fn step_wait_disks_loaded; /* the disks' indexes */
command_step_fn step_collect_usage;     /* fills ticket->census */
command_step_fn step_wait_barrier;      /* until what the cache holds outlasts a kill */
command_step_fn step_wait_saved;        /* ticket->save */

/* warming.c */

extern const struct command_ops measure_command, enrol_command, load_command;

/* The datasets that are being loaded. */
uint64_t dataset_pins_loading(const struct tasks *tasks);

/* Ends those whose clients have not been heard from; with INT64_MAX, all that are idle. */
void task_warm_expire(struct tasks *tasks, int64_t now);

/* refreshing.c */

extern const struct command_ops refresh_cluster_command;

/* sharing.c */

extern const struct command_ops share_command;

/* drop.c */

extern const struct command_ops drop_command;

/* pins.c */

extern const struct command_ops unpin_command, datasets_command;

void dataset_pins_open(struct tasks *tasks, struct workqueue *disk);
void dataset_pins_release_retired(struct tasks *tasks);
void dataset_pins_expire(struct tasks *tasks);

/* Tells the block cache of a change in what is pinned or loading. */
void dataset_pins_apply(struct tasks *tasks);

/* A dataset's path as it is mounted, escaped. */
json_t *dataset_pins_path(const struct tasks *tasks, const struct dataset_name *name);

#endif
