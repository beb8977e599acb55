#include "proxy/router/file_names.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/base/memory.h"

#define SLOTS 1024

/* A file has one slot in each table. Readers of many files push names out of `seen` alone. */
struct file_names {
	pthread_mutex_t lock;
	struct file_name seen[SLOTS], written[SLOTS];
};

struct file_names_stage {
	struct stage stage;
	struct file_names *names;
};

struct file_names *
file_names_new(void)
{
	struct file_names *names = NEW(struct file_names);

	pthread_mutex_init(&names->lock, NULL);
	return names;
}

void
file_names_free(struct file_names *names)
{
	pthread_mutex_destroy(&names->lock);
	free(names);
}

bool
file_names_find(struct file_names *names, const nfs_fh3 *file, struct file_name *name)
{
	uint64_t hash = handle_hash(file);

	pthread_mutex_lock(&names->lock);
	*name = names->written[hash % SLOTS];
	pthread_mutex_unlock(&names->lock);
	return name->file == hash;
}

static void
note_name(struct file_names *names, const nfs_fh3 *file, const diropargs3 *where, bool is_new)
{
	struct file_name name = { .file = handle_hash(file),
				  .directory = handle_hash(&where->dir) };
	size_t slot = name.file % SLOTS;

	snprintf(name.text, sizeof(name.text), "%s", where->name);
	pthread_mutex_lock(&names->lock);
	names->seen[slot] = name;
	if (is_new || names->written[slot].file == name.file)
		names->written[slot] = name;
	pthread_mutex_unlock(&names->lock);
}

static void
note_written(struct file_names *names, const nfs_fh3 *file)
{
	uint64_t hash = handle_hash(file);
	size_t slot = hash % SLOTS;

	pthread_mutex_lock(&names->lock);
	if (names->written[slot].file != hash && names->seen[slot].file == hash)
		names->written[slot] = names->seen[slot];
	pthread_mutex_unlock(&names->lock);
}

static void
on_reply(struct request *request, void *names)
{
	struct call *call = &request->call;
	const nfs_fh3 *file = NULL;
	nfs_fh3 moved;

	if (request_succeeded(request) && call->proc->id != NFS3_RENAME) {
		file = reply_parts(&request->reply, call->proc).child;
	} else if (request_succeeded(request) && request->name_handles != NULL) {
		moved = handle_view(&request->name_handles[0]);
		file = &moved;
	}
	if (file != NULL)
		note_name(names, file, call_name(call, call->proc->id == NFS3_RENAME),
			  call->proc->id == NFS3_CREATE);
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct file_names *names = CONTAINER_OF(base, struct file_names_stage, stage)->names;
	unsigned proc = request->call.proc->id;
	bool gives_name = proc == NFS3_LOOKUP || proc == NFS3_CREATE || proc == NFS3_RENAME;

	if (proc == NFS3_WRITE || proc == NFS3_SETATTR || proc == PROC_SETACL)
		note_written(names, &request->call.args.handle);
	request_submit(request, base->next, gives_name ? on_reply : NULL, names);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct file_names_stage, stage));
}

struct stage *
file_names_stage_new(struct file_names *names, struct stage *next)
{
	struct file_names_stage *stage = NEW(struct file_names_stage);

	*stage = (struct file_names_stage){ { submit, NULL, destroy, next }, names };
	return &stage->stage;
}
