/*
 * What the commands share. A ticket is one request on its way through its command's steps. tasks.c
 * admits it and takes the steps; the files named below have most of the commands. Main thread.
 */
#ifndef PROXY_TASKS_TICKET_H
#define PROXY_TASKS_TICKET_H

#include "proxy/datasets/store.h"
#include "proxy/tasks/tasks.h"

#define COMMAND_MAX_STEPS 8

struct ticket;

enum step_result {
	STEP_DONE,
	STEP_AGAIN, /* in a moment, unless the visitor has left */
	STEP_LENT,  /* to another thread; the next step follows when it is back */
	STEP_END,   /* skip the rest */
};

typedef enum step_result ticket_step(struct ticket *ticket);

struct command {
	const char *name;
	bool asks_nas; /* about its "paths"; only then does `kind` count */
	enum task_kind kind;

	/* Unless NULL, takes in what is its own of the request. Returns why not, or NULL. */
	const char *(*read)(struct ticket *ticket, const json_t *request);
	ticket_step *steps[COMMAND_MAX_STEPS + 1];

	/* Unless NULL, is called however a ticket ends that read() has accepted. */
	void (*close)(struct ticket *ticket);
};

struct ticket {
	struct task task;
	LIST_ENTRY(ticket) entry;
	struct tasks *tasks;
	struct visitor *visitor; /* NULL once it has left */
	uint32_t owner;          /* the peer, whoever it acts for */
	struct event *report, *retry;

	const struct command *command;
	ticket_step *const *step; /* the next */
	const char *refusal;      /* or NULL */
	json_t *result;           /* to which the task's own is added */

	/* What steps leave for later ones. */
	struct dataset_usage *census;
	uint64_t barrier, save; /* or 0 */
	struct warmup *warmup;
	uint64_t renewed;                  /* the datasets that it warms again */
	bool last;                         /* of a warm-up's loads */
	struct lease lease;                /* to be enrolled; of an unpin, the tag */
	uint64_t spared, spared_bytes;     /* by a drop */
	uint64_t total_bytes;              /* that are to fit in the cluster's tier */
	struct cluster_refresh *broadcast; /* of a refresh on all hosts */
};

struct tasks {
	struct event_base *base;
	struct service *service;
	task_assigner *assign;
	void *context;
	struct mailbox *ended;
	struct workqueue *sweeper;
	LIST_HEAD(, ticket) tickets;
	bool stopped;

	struct catalog catalog;
	struct state_file *store;
	LIST_HEAD(, warmup) warmups;
	const struct ticket *enrolling; /* one at a time, so that each sees the room that is left */
	struct event *tick;
};

static inline const struct export *
ticket_export(const struct ticket *ticket, const struct target *target)
{
	return &ticket->tasks->service->exports[target->export];
}

/* tasks.c */

/* Runs work(ticket) on the sweeper's thread. */
enum step_result ticket_sweep(struct ticket *ticket, void (*work)(void *ticket));

/* Adds to the result, taking the value over. */
void ticket_tell(struct ticket *ticket, const char *key, json_t *value);

ticket_step step_work;          /* has a worker run the task */
ticket_step step_await_loaded;  /* the disks' indexes */
ticket_step step_census;        /* fills ticket->census */
ticket_step step_await_barrier; /* until what the cache holds outlasts a kill */
ticket_step step_await_saved;   /* ticket->save */

/* warming.c */

extern const struct command measure_command, enrol_command, load_command;

/* The datasets that are being loaded. */
uint64_t warmups_loading(const struct tasks *tasks);

/* Ends those whose clients have not been heard from; with INT64_MAX, all that are idle. */
void warmups_lapse(struct tasks *tasks, int64_t now);

/* refreshing.c */

extern const struct command refresh_cluster_command;

/* sharing.c */

extern const struct command share_command;

/* drop.c */

extern const struct command drop_command;

/* pins.c */

extern const struct command unpin_command, datasets_command;

void pins_open(struct tasks *tasks, struct workqueue *disk);
void pins_release_retired(struct tasks *tasks);
void pins_expire(struct tasks *tasks);

/* Tells the block cache of a change in what is pinned or loading. */
void pins_apply(struct tasks *tasks);

/* A dataset's path as it is mounted, escaped. */
json_t *pins_path(const struct tasks *tasks, const struct dataset_name *name);

#endif
