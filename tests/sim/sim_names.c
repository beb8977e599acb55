#include "tests/sim/sim_names.h"

#include <string.h>

#include "nfs/handle.h"
#include "proxy/lib/memory.h"
#include "tests/sim/sim_client.h"
#include "tests/sim/sim_nas.h"

#define PROGRAMS 2
#define NAMES_EACH (NAMES / PROGRAMS)

struct name_program {
	struct sim_call sim_call;
	unsigned name;
	nfsstat3 expected;
	uint32_t linked;
	uint32_t serial;
	bool changes_name; /* the call in flight is expected to change the name */
};

static struct name_program programs[PROGRAMS];
static char name_strings[NAMES][2];
static unsigned successes[NAMES];
static uint32_t last_serial;

static void
verify_name(unsigned name)
{
	if (nas.names[name].changes != successes[name])
		sim_fail("%u calls on \"%s\" have succeeded, and %u were carried out",
			 successes[name], name_strings[name], nas.names[name].changes);
}

static void
on_reply(struct sim_call *sim_call, struct reply *reply)
{
	const struct name_program *program = CONTAINER_OF(sim_call, struct name_program, sim_call);
	const struct proc *proc = sim_call->call.proc;
	const nfs_fh3 *child = reply_parts(reply, proc).child;
	nfs_fh3 object = sim_nas_handle(&nas.names[program->name].object);
	nfsstat3 status = reply_status(reply);

	sim_trace("%s of %s: %d", proc->name, name_strings[program->name], status);
	if (status != program->expected)
		sim_fail("%s of \"%s\" gets %d, not %d", proc->name, name_strings[program->name],
			 status, program->expected);
	else if (status == NFS3_OK && proc_creates(proc) &&
		 (child == NULL || !handle_equal(child, &object)))
		sim_fail("%s of \"%s\" gets a wrong handle", proc->name,
			 name_strings[program->name]);
	successes[program->name] += status == NFS3_OK && program->changes_name;
	if (proc_creates(proc))
		nas.names[program->name].answered = program->serial;
	verify_name(program->name);
}

static diropargs3
in_root(unsigned name)
{
	static const uint32_t root = ROOT_OBJECT;

	return (diropargs3){ sim_nas_handle(&root), name_strings[name] };
}

static uint32_t
object_under(unsigned name)
{
	return nas.names[name].extra ? 0 : nas.names[name].object;
}

static void
start_operation(struct name_program *program, unsigned proc, unsigned name, unsigned other)
{
	struct call *call = &program->sim_call.call;
	uint32_t object = object_under(name), other_object = object_under(other);
	set_mode3 serial = { TRUE, { ++last_serial } };

	/* The NAS does not model a LINK with no source, or a RENAME within one file. */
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
		program->linked = other_object;
		call->args.link.file = sim_nas_handle(&program->linked);
	}
	if (proc_creates(call->proc) || proc == NFS3_LINK)
		program->expected = object == 0 ? NFS3_OK : NFS3ERR_EXIST;
	else
		program->expected = object != 0 ? NFS3_OK : NFS3ERR_NOENT;
	program->changes_name = program->expected == NFS3_OK;
	if (proc == NFS3_CREATE && call->args.create.how.mode == UNCHECKED)
		program->expected = NFS3_OK;
	program->serial = last_serial;
	program->name = name;
	program->sim_call.done = on_reply;
	sim_client_submit(&program->sim_call);
}

void
sim_names_begin(void)
{
	memset(programs, 0, sizeof(programs));
	memset(successes, 0, sizeof(successes));
	last_serial = 0;
	for (unsigned i = 0; i < NAMES; i++)
		name_strings[i][0] = (char)(FIRST_NAME + i);
}

void
sim_names_step(void)
{
	static const unsigned kinds[] = { NFS3_CREATE, NFS3_MKDIR, NFS3_LINK,
					  NFS3_REMOVE, NFS3_RMDIR, NFS3_RENAME };
	unsigned index = random_below(4 * PROGRAMS), name, other;

	if (index >= PROGRAMS || programs[index].sim_call.phase != SIM_CALL_IDLE)
		return;
	name = index * NAMES_EACH + random_below(NAMES_EACH);
	other = index * NAMES_EACH + random_below(NAMES_EACH);
	start_operation(&programs[index], kinds[random_below(sizeof(kinds) / sizeof(kinds[0]))],
			name, other);
}

void
sim_names_verify(void)
{
	for (unsigned name = 0; name < NAMES; name++) {
		verify_name(name);
		if (nas.names[name].extra)
			sim_fail("an extra object stays under \"%s\"", name_strings[name]);
	}
}
