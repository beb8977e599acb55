#include "proxy/shared_meta/shared_stage.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "nfs/changes.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/memory.h"
#include "proxy/shared_meta/shared_call.h"

/* When every rank of a job makes the same directory, the failures must not end anything. */
static bool
changed_nothing(const struct request *request, const struct changes *changes)
{
	nfsstat3 status = reply_status(&request->reply);

	if (request->outcome != OUTCOME_REPLIED || request->mutation.in_doubt)
		return request->outcome == OUTCOME_NOT_SENT;
	if (status == NFS3ERR_ROFS)
		return true;
	return changes->kind != CHANGE_OBJECT && !changes->may_truncate &&
	       (status == NFS3ERR_EXIST || status == NFS3ERR_NOENT || status == NFS3ERR_ACCES ||
		status == NFS3ERR_PERM || status == NFS3ERR_NOTEMPTY);
}

/*
 * Ends the generations for a change of the object itself. The listing of its parent has its
 * attributes, so the parent's generation ends too. That is not done when a directory's names
 * change, because a busy subdirectory would then keep all files beside it from being shared.
 */
static void
end_object(struct shared_stage *stage, const struct call *call)
{
	bool sets_attributes = call->proc->id == NFS3_SETATTR || call->proc->id == PROC_SETACL;
	bool is_dir = sets_attributes;
	uint64_t parent_key = GENERATION_NO_PATH;

	metacache_parent_of(stage->params.meta_export, &call->args.handle, &parent_key, &is_dir);
	generations_end(stage->generations, parent_key);
	if (is_dir)
		generations_end(stage->generations, handle_hash(&call->args.handle));
}

static void
on_mutation_reply(struct request *request, void *context)
{
	struct shared_stage *stage = context;
	struct changes changes = changes_of(&request->call);

	if (!changed_nothing(request, &changes)) {
		if (changes.kind == CHANGE_CREATE || changes.kind == CHANGE_REMOVE ||
		    changes.kind == CHANGE_RENAME)
			generations_end(stage->generations,
					handle_hash(&request->call.args.handle));
		else
			end_object(stage, &request->call);
		if (changes.other_dir != NULL)
			generations_end(stage->generations, handle_hash(changes.other_dir));
	}
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct shared_stage *stage = CONTAINER_OF(base, struct shared_stage, stage);
	const struct proc *proc = request->call.proc;

	/* A NAS may show a write in the file's times only once it is committed. */
	if (proc_mutates(proc) || proc->id == NFS3_COMMIT)
		request_submit(request, base->next, on_mutation_reply, stage);
	else if (metacache_can_import(proc))
		shared_call_start(stage, request);
	else
		request_submit(request, base->next, NULL, NULL);
}

static void
end_for_refresh(struct shared_stage *stage, uint64_t id)
{
	stage->params.shared->refreshed_at[id % SHARED_REFRESH_SLOTS] = meta_now();
	generations_end(stage->generations, id);
}

/* The directories above `top` are included, as their records may say that it does not exist. */
void
shared_stage_refresh(struct shared_stage *stage, const nfs_fh3 *top, uint64_t parent_key,
		     const char *path)
{
	struct meta_export *cache = stage->params.meta_export;
	char full[CONFIG_MAX_PATH + 1 + PATH_MAX];
	uint64_t key = 0;
	bool is_dir = true;

	metacache_parent_of(cache, top, &key, &is_dir);
	/* A file has no parent in the cache if it is not cached, or is in several directories. */
	if (key == 0)
		key = parent_key;
	if (is_dir) {
		snprintf(full, sizeof(full), "%s%s%s", shared_stage_root(stage),
			 *path != '\0' ? "/" : "", path);
		end_for_refresh(stage, generation_of_tree(full));
		end_for_refresh(stage, handle_hash(top));
	}
	for (; key != 0; key = metacache_parent_key(cache, key))
		end_for_refresh(stage, key);
	end_for_refresh(stage, GENERATION_NO_PATH);
}

struct shared_stage *
shared_stage_find(struct stage *stages)
{
	while (stages != NULL && stages->submit != submit)
		stages = stages->next;
	return stages != NULL ? CONTAINER_OF(stages, struct shared_stage, stage) : NULL;
}

static void
destroy(struct stage *base)
{
	struct shared_stage *stage = CONTAINER_OF(base, struct shared_stage, stage);

	waitq_free(stage->waitq);
	shared_call_stop_all(stage);
	generations_free(stage->generations);
	free(stage);
}

struct stage *
shared_stage_new(struct shared_stage_params params, struct mailbox *mailbox, struct stage *next)
{
	struct shared_stage *stage = NEW(struct shared_stage);

	stage->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	stage->params = params;
	stage->generations = generations_new(params.export, &params.shared->cluster->secret,
					     params.store, params.base);
	stage->waitq = waitq_new(mailbox, params.shared->inflight);
	return &stage->stage;
}
