#include "proxy/front/node_check.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

struct node_check_reply {
	nfsstat3 status;
	uint64_t fsid, fileid;
};

struct node_check {
	struct front *front;
	node_check_callback *done;
	void *context;
	unsigned pending, reply_count;
	struct node_check_reply first;
	enum node_check_result result;
};

static void
finish_one(struct node_check *check)
{
	if (--check->pending > 0)
		return;
	check->front->pending_calls--;
	check->done(check->context, check->result);
	free(check);
}

static void
compare_reply(struct node_check *check, struct request *getattr)
{
	struct node_check_reply seen = { .status = reply_status(&getattr->reply) };

	if (seen.status == NFS3_OK) {
		const fattr3 *attributes = reply_attributes(&getattr->reply, getattr->call.proc);

		seen.fsid = attributes->fsid;
		seen.fileid = attributes->fileid;
	}
	if (check->reply_count++ == 0)
		check->first = seen;
	else if (check->result == NODES_AGREE &&
		 (seen.status != check->first.status || seen.fsid != check->first.fsid ||
		  seen.fileid != check->first.fileid))
		check->result = NODES_DIFFER;
}

/* A node that has gone down meanwhile, or that answers JUKEBOX, is left out of the comparison. */
static void
on_getattr_reply(struct request *getattr, void *context)
{
	struct node_check *check = context;

	if (getattr->outcome == OUTCOME_STOPPED)
		check->result = NODES_STOPPED;
	else if (getattr->outcome == OUTCOME_REPLIED &&
		 reply_status(&getattr->reply) != NFS3ERR_JUKEBOX)
		compare_reply(check, getattr);
	request_free(getattr);
	finish_one(check);
}

static bool
is_first_usable_link_of_node(const struct linkset *links, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (links->links[i]->use == LINK_USE_NORMAL &&
		    links->links[i]->node == links->links[index]->node)
			return false;
	return links->links[index]->use == LINK_USE_NORMAL;
}

void
node_check_start(struct front *front, struct front_export *front_export,
		 const struct handle *handle, const struct credential *caller,
		 node_check_callback *done, void *context)
{
	const struct linkset *links = &front_export->export->links;
	struct node_check *check = NEW(struct node_check);

	*check = (struct node_check){ front, done, context, .pending = 1 };
	front->pending_calls++;
	front_wake(front);
	for (unsigned i = 0, count = links->count; i < count; i++) {
		struct request *getattr;

		if (!is_first_usable_link_of_node(links, i))
			continue;
		getattr = request_new(NFS3_GETATTR, caller);
		getattr->call.args.handle = handle_view(handle);
		getattr->only_node = links->links[i]->node;
		getattr->bypass_cache = true;
		check->pending++;
		request_submit(getattr, front_export->stages, on_getattr_reply, check);
	}
	finish_one(check);
}
