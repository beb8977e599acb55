#include "proxy/writes/file_names.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"

#define TABLE_SIZE 1024

/*
 * Both tables are direct-mapped by the hash of the file's handle. Every name goes into `seen`, and
 * is copied to `written` when the file is created or changed. Looking up many files therefore
 * evicts nothing from `written`.
 */
struct file_names {
	pthread_mutex_t lock;
	struct file_name seen[TABLE_SIZE], written[TABLE_SIZE];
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
	*name = names->written[hash % TABLE_SIZE];
	pthread_mutex_unlock(&names->lock);
	return name->file == hash;
}

static void
store_name(struct file_names *names, const nfs_fh3 *file, const diropargs3 *where, bool is_new)
{
	struct file_name name = { .file = handle_hash(file), .dir = handle_hash(&where->dir) };
	size_t index = name.file % TABLE_SIZE;

	snprintf(name.text, sizeof(name.text), "%s", where->name);
	pthread_mutex_lock(&names->lock);
	names->seen[index] = name;
	if (is_new || names->written[index].file == name.file)
		names->written[index] = name;
	pthread_mutex_unlock(&names->lock);
}

static void
mark_written(struct file_names *names, const nfs_fh3 *file)
{
	uint64_t hash = handle_hash(file);
	size_t index = hash % TABLE_SIZE;

	pthread_mutex_lock(&names->lock);
	if (names->written[index].file != hash && names->seen[index].file == hash)
		names->written[index] = names->seen[index];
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
	} else if (request_succeeded(request) && request->mutation.name_handles != NULL) {
		moved = handle_view(&request->mutation.name_handles[0]);
		file = &moved;
	}
	if (file != NULL)
		store_name(names, file, call_name(call, call->proc->id == NFS3_RENAME),
			   call->proc->id == NFS3_CREATE);
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct file_names *names = CONTAINER_OF(base, struct file_names_stage, stage)->names;
	unsigned proc = request->call.proc->id;
	bool gives_name = proc == NFS3_LOOKUP || proc == NFS3_CREATE || proc == NFS3_RENAME;

	if (request->call.proc->change == CHANGE_OBJECT)
		mark_written(names, &request->call.args.handle);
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

	*stage = (struct file_names_stage){ { .submit = submit, .destroy = destroy, .next = next },
					    names };
	return &stage->stage;
}
