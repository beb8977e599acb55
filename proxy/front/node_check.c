#include "proxy/front/node_check.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

struct node_answer {
	nfsstat3 status;
	uint64_t fsid, fileid;
};

struct node_check {
	struct front *front;
	node_check_callback *done;
	void *context;
	unsigned pending, answers;
	struct node_answer first;
	enum node_check_result result;
};

static void
count_down(struct node_check *check)
{
	if (--check->pending > 0)
		return;
	check->front->calls--;
	check->done(check->context, check->result);
	free(check);
}

static void
compare(struct node_check *check, struct request *getattr)
{
	struct node_answer seen = { .status = reply_status(&getattr->reply) };

	if (seen.status == NFS3_OK) {
		const fattr3 *attributes = reply_attributes(&getattr->reply, getattr->call.proc);

		seen.fsid = attributes->fsid;
		seen.fileid = attributes->fileid;
	}
	if (check->answers++ == 0)
		check->first = seen;
	else if (check->result == NODES_AGREE &&
		 (seen.status != check->first.status || seen.fsid != check->first.fsid ||
		  seen.fileid != check->first.fileid))
		check->result = NODES_DIFFER;
}

/* A node that has gone down meanwhile, or is busy, says nothing. */
static void
on_reply(struct request *getattr, void *context)
{
	struct node_check *check = context;

	if (getattr->outcome == OUTCOME_STOPPED)
		check->result = NODES_STOPPED;
	else if (getattr->outcome == OUTCOME_REPLIED &&
		 reply_status(&getattr->reply) != NFS3ERR_JUKEBOX)
		compare(check, getattr);
	request_free(getattr);
	count_down(check);
}

static bool
is_first_usable_link_of_node(const struct linkset *links, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (links->links[i]->use == USE_FREELY &&
		    links->links[i]->node == links->links[index]->node)
			return false;
	return links->links[index]->use == USE_FREELY;
}

void
node_check_start(struct front *front, struct gate *gate, const struct handle *handle,
		 const struct credential *caller, node_check_callback *done, void *context)
{
	const struct linkset *links = &gate->export->links;
	struct node_check *check = NEW(struct node_check);

	*check = (struct node_check){ front, done, context, .pending = 1 };
	front->calls++;
	front_wake(front);
	for (unsigned i = 0, count = links->count; i < count; i++) {
		struct request *getattr;

		if (!is_first_usable_link_of_node(links, i))
			continue;
		getattr = request_new(NFS3_GETATTR, caller);
		getattr->call.args.handle = handle_view(handle);
		getattr->only_node = links->links[i]->node;
		getattr->fresh = true;
		check->pending++;
		request_pass(getattr, gate->stages, on_reply, check);
	}
	count_down(check);
}
