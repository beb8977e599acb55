#include "tests/sim/names.h"

#include <string.h>

#include "nfs/handle.h"
#include "proxy/base/memory.h"
#include "tests/sim/client.h"
#include "tests/sim/nas.h"

#define NAMERS 2
#define NAMES_EACH (NAMES / NAMERS)

struct namer {
	struct errand errand;
	unsigned name;
	nfsstat3 expected;
	uint32_t linked;
	uint32_t serial;
	bool makes; /* its call changes the name if it succeeds */
};

static struct namer namers[NAMERS];
static char spellings[NAMES][2];
static unsigned successes[NAMES];
static uint32_t last_serial;

static void
audit(unsigned name)
{
	if (nas.names[name].changes != successes[name])
		violation("%u calls on \"%s\" have succeeded, and %u were carried out",
			  successes[name], spellings[name], nas.names[name].changes);
}

static void
on_answer(struct errand *errand, struct reply *reply)
{
	const struct namer *namer = CONTAINER_OF(errand, struct namer, errand);
	const struct proc *proc = errand->call.proc;
	const nfs_fh3 *child = reply_parts(reply, proc).child;
	nfs_fh3 object = handle_of(&nas.names[namer->name].object);
	nfsstat3 status = reply_status(reply);

	trace("%s of %s: %d", proc->name, spellings[namer->name], status);
	if (status != namer->expected)
		violation("%s of \"%s\" gets %d, not %d", proc->name, spellings[namer->name],
			  status, namer->expected);
	else if (status == NFS3_OK && proc_creates(proc) &&
		 (child == NULL || !handle_equal(child, &object)))
		violation("%s of \"%s\" gets a wrong handle", proc->name, spellings[namer->name]);
	successes[namer->name] += status == NFS3_OK && namer->makes;
	if (proc_creates(proc))
		nas.names[namer->name].answered = namer->serial;
	audit(namer->name);
}

static diropargs3
in_root(unsigned name)
{
	static const uint32_t root = ROOT_OBJECT;

	return (diropargs3){ handle_of(&root), spellings[name] };
}

static uint32_t
object_under(unsigned name)
{
	return nas.names[name].extra ? 0 : nas.names[name].object;
}

static void
act(struct namer *namer, unsigned proc, unsigned name, unsigned other)
{
	struct call *call = &namer->errand.call;
	uint32_t object = object_under(name), other_object = object_under(other);
	set_mode3 serial = { TRUE, { ++last_serial } };

	/* A RENAME between two names of one file does nothing, which the NAS does not model. */
	if ((proc == NFS3_LINK && other_object == 0) ||
	    (proc == NFS3_RENAME && object == other_object))
		return;
	memset(call, 0, sizeof(*call));
	call->proc = &procs[proc];
	*call_name(call, 0) = in_root(name);
	if (proc == NFS3_CREATE) {
		call->args.create.how.mode = one_in(2) ? GUARDED : UNCHECKED;
		call->args.create.how.createhow3_u.g_obj_attributes.mode = serial;
	} else if (proc == NFS3_MKDIR) {
		call->args.mkdir.attributes.mode = serial;
	} else if (proc == NFS3_RENAME) {
		call->args.rename.to = in_root(other);
	} else if (proc == NFS3_LINK) {
		namer->linked = other_object;
		call->args.link.file = handle_of(&namer->linked);
	}
	if (proc_creates(call->proc) || proc == NFS3_LINK)
		namer->expected = object == 0 ? NFS3_OK : NFS3ERR_EXIST;
	else
		namer->expected = object != 0 ? NFS3_OK : NFS3ERR_NOENT;
	namer->makes = namer->expected == NFS3_OK;
	if (proc == NFS3_CREATE && call->args.create.how.mode == UNCHECKED)
		namer->expected = NFS3_OK;
	namer->serial = last_serial;
	namer->name = name;
	namer->errand.done = on_answer;
	client_call(&namer->errand);
}

void
names_begin(void)
{
	memset(namers, 0, sizeof(namers));
	memset(successes, 0, sizeof(successes));
	last_serial = 0;
	for (unsigned i = 0; i < NAMES; i++)
		spellings[i][0] = (char)(FIRST_NAME + i);
}

void
names_step(void)
{
	static const unsigned kinds[] = { NFS3_CREATE, NFS3_MKDIR, NFS3_LINK,
					  NFS3_REMOVE, NFS3_RMDIR, NFS3_RENAME };
	unsigned who = random_below(4 * NAMERS), name, other;

	if (who >= NAMERS || namers[who].errand.phase != ERRAND_IDLE)
		return;
	name = who * NAMES_EACH + random_below(NAMES_EACH);
	other = who * NAMES_EACH + random_below(NAMES_EACH);
	act(&namers[who], kinds[random_below(sizeof(kinds) / sizeof(kinds[0]))], name, other);
}

void
names_audit(void)
{
	for (unsigned name = 0; name < NAMES; name++) {
		audit(name);
		if (nas.names[name].extra)
			violation("an extra object stays under \"%s\"", spellings[name]);
	}
}
