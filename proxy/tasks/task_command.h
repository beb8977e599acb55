/*
 * The commands of the control socket that take a while. Each is a list of steps in a command_ops,
 * and a task_command is one request on its way through those steps. Private to proxy/tasks. Main
 * thread only, except for the work that a step passes to another thread.
 */
#ifndef PROXY_TASKS_TASK_COMMAND_H
#define PROXY_TASKS_TASK_COMMAND_H

#include "proxy/tasks/dataset_pins.h"
#include "proxy/tasks/linked_trees.h"
#include "proxy/tasks/refill.h"
#include "proxy/tasks/tasks.h"

#define COMMAND_MAX_STEPS 13

struct task_command;

enum step_result {
	STEP_DONE,
	STEP_AGAIN, /* retry this step shortly, unless the client has gone */
	STEP_ASYNC, /* another thread has the command; the next step runs when it is done */
	STEP_END,   /* skip the remaining steps */
};

typedef enum step_result command_step_fn(struct task_command *cmd);

/* Gets a command that the daemon itself has submitted, just before that is freed. */
typedef void command_done_fn(void *context, const struct task_command *cmd);

struct command_ops {
	const char *name;
	bool needs_nas; /* it runs a task of `kind` on its "paths" */
	enum task_kind kind;

	/* If set, this parses the command's own members. It returns an error message or NULL. */
	const char *(*parse)(struct task_command *cmd, const json_t *request);
	command_step_fn *steps[COMMAND_MAX_STEPS + 1];

	/* If set, this is called when a command that `parse` has accepted ends, for any reason. */
	void (*cleanup)(struct task_command *cmd);
};

struct task_command {
	struct task task;
	LIST_ENTRY(task_command) entry;
	struct tasks *tasks;
	struct control_conn *conn; /* NULL once the client has gone */
	uint32_t peer_uid;         /* who sent it; task.caller is the user it acts for */
	struct event *progress_timer, *retry_timer;
	command_done_fn *done; /* NULL unless it is from task_command_submit() */
	void *context;

	const struct command_ops *ops;
	command_step_fn *const *step; /* the next one to run */
	const char *error;            /* if set, it is sent in place of `result` */
	json_t *result;               /* the task's own result is merged into this */

	/* Steps pass these to later steps. */
	struct dataset_usage *usage;
	uint64_t barrier, save_id; /* 0 for none */
	struct warmup *warmup;
	uint64_t renewed;       /* the datasets that a warm-up loads again */
	bool last;              /* this is a warm-up's last request */
	bool check_only;        /* of the request, while step_locate() uses the task's */
	struct pin_terms terms; /* of an "enrol"; an "unpin" uses only the tag */
	uint64_t spared;        /* the datasets that a "drop" keeps for others' pins */
	uint64_t total_bytes;   /* what a "share" needs of the shared tier */
	int64_t kernel_told_at;
	struct cluster_refresh *refresh; /* of a "refresh-cluster" */
};

struct tasks {
	struct event_base *base;
	const struct task_env *env;
	task_assign_fn *assign;
	void *context;
	struct mailbox *done_mailbox;
	struct workqueue *sweep_queue;
	LIST_HEAD(, task_command) commands;
	bool stopped;

	struct dataset_pins pins;
	struct linked_trees linked_trees;
	/* Only one "enrol" runs at a time, so that each sees the space that is left. */
	const struct task_command *registering;
	struct refills *refills;
	struct event *tick, *rule_timer;
	int64_t configured_at; /* the time of the start or the last reload */
};

/* task_cluster.c, task_datasets.c and task_warm.c define these. tasks.c runs them. */
extern const struct command_ops refresh_cluster_command, share_command, datasets_command,
	unpin_command, drop_command, measure_command, enrol_command, load_command;

/*
 * Runs a command for the daemon itself, as if `peer_uid` had sent it for `caller`. It counts
 * against no limit. This takes ownership of `request`, and never calls `done` before it returns.
 */
struct task_command *task_command_submit(struct tasks *tasks, const struct command_ops *ops,
					 json_t *request, const struct credential *caller,
					 uint32_t peer_uid, command_done_fn *done, void *context);

/*
 * These begin and end the warm-up of a refill. All its paths count for the dataset `name`.
 * task_warm_begin_refill() returns its id.
 */
uint32_t task_warm_begin_refill(struct tasks *tasks, const struct dataset_name *name,
				uint32_t peer_uid, uint32_t user);
void task_warm_end_refill(struct tasks *tasks, uint32_t id);

/*
 * Returns the datasets that `find` gives for the targets, by their paths and their real paths.
 * Without `of_trees`, it skips the targets that are or may have been directories.
 */
uint64_t task_find_datasets(const struct task_command *cmd, catalog_find_fn *find, bool of_trees);

/* Ends the warm-ups whose clients have long been silent, or all idle ones if `now` is INT64_MAX. */
void task_warm_expire(struct tasks *tasks, int64_t now);

/* Runs work(cmd) on the sweep thread, and returns STEP_ASYNC. */
enum step_result task_command_sweep(struct task_command *cmd, void (*work)(void *cmd));

/* Adds a member to the result. Takes ownership of `value`. */
void task_command_set_result(struct task_command *cmd, const char *key, json_t *value);

/* These steps are common to several commands. */
command_step_fn step_locate;            /* only finds the targets, for step_add_linked */
command_step_fn step_add_linked;        /* ends if one is bad; adds those of linked_trees.h */
command_step_fn step_record_links;      /* tells linked_trees.h what a warm-up has followed */
command_step_fn step_check_pinned;      /* has the pinned data at the targets checked */
command_step_fn step_tell_kernel;       /* has the kernel revalidate the targets */
command_step_fn step_wait_kernel;       /* waits a few seconds at most for that */
command_step_fn step_run_task;          /* runs the task on a worker */
command_step_fn step_wait_disks_loaded; /* waits for the disks' indexes to be read */
command_step_fn step_collect_usage;     /* fills in `usage` */
command_step_fn step_wait_barrier;      /* waits until the cache would survive a kill */
command_step_fn step_wait_saved;        /* waits for `save_id` */

#endif
