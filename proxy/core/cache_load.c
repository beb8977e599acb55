#include "proxy/core/cache_load.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

void
cache_load_start(struct stage *stages, const struct load_args *args, load_callback *done,
		 void *context)
{
	struct cache_load *load = NEW(struct cache_load);

	load->args = *args;
	load->done = done;
	load->context = context;
	request_init(&load->parent, NFS3_READ, args->caller);
	load->parent.call.args.read = (READ3args){ args->file, args->offset, args->count };
	load->parent.origin.purpose = args->purpose;
	cache_load_submit(load, stages);
}

void
cache_load_submit(struct cache_load *load, struct stage *stage)
{
	while (stage != NULL && stage->load == NULL)
		stage = stage->next;
	if (stage != NULL)
		stage->load(stage, load);
	else
		cache_load_complete(load, (struct load_result){ .status = LOAD_NOT_CACHED });
}

void
cache_load_complete(struct cache_load *load, struct load_result result)
{
	load->done(load->context, &load->args, result);
	request_clear(&load->parent);
	free(load);
}

struct load_result
cache_load_failure(const struct request *failed)
{
	if (failed->outcome != OUTCOME_REPLIED)
		return (struct load_result){ .status = LOAD_STOPPED };
	return (struct load_result){ LOAD_FAILED, reply_status(&failed->reply) };
}
