#include "tests/sim/sim_nas.h"

#include <string.h>

#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"

struct sim_nas nas;

void
sim_nas_begin(void)
{
	nas = (struct sim_nas){ .last_object = ROOT_OBJECT };
	for (unsigned node = 0; node < MAX_LINKS; node++)
		nas.verifiers[node] = random_u64();
	for (unsigned name = 0; name < NAMES; name++)
		nas.names[name].contested = one_in(3);
}

void
sim_nas_restart(unsigned node)
{
	nas.verifiers[node] = random_u64();
	for (unsigned file = 0; file < FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			if (nas.blocks[file][i].holder == node)
				nas.blocks[file][i].visible = nas.blocks[file][i].stable;
}

nfs_fh3
sim_nas_handle(const uint32_t *object)
{
	return (nfs_fh3){ { sizeof(*object), (char *)object } };
}

struct sim_nas_op
sim_nas_op_of(const struct call *call)
{
	const union proc_args *args = &call->args;
	const diropargs3 *name = call_name((struct call *)call, 0);
	struct sim_nas_op op = { .proc = call->proc };

	if (call->proc->id == NFS3_NULL || call->proc->id == PROC_MNT)
		return op;
	memcpy(&op.object, args->handle.data.data_val, sizeof(op.object));
	if (name != NULL)
		op.name = (unsigned)(name->name[0] - FIRST_NAME);
	switch (call->proc->id) {
	case NFS3_READ:
		op.block = (uint32_t)(args->read.offset / BLOCK_BYTES);
		break;
	case NFS3_WRITE:
		op.block = (uint32_t)(args->write.offset / BLOCK_BYTES);
		op.stable = args->write.stable == FILE_SYNC;
		memcpy(&op.version, args->write.data.data_val, sizeof(op.version));
		break;
	case NFS3_SETATTR:
		op.version = args->setattr.new_attributes.mtime.set_mtime_u.mtime.seconds;
		break;
	case NFS3_CREATE:
		op.atime = args->create.how.createhow3_u.g_obj_attributes.atime.set_atime_u.atime;
		op.serial = args->create.how.createhow3_u.g_obj_attributes.mode.set_mode3_u.mode;
		op.unchecked = args->create.how.mode == UNCHECKED;
		break;
	case NFS3_MKDIR:
		op.serial = args->mkdir.attributes.mode.set_mode3_u.mode;
		op.atime = args->mkdir.attributes.atime.set_atime_u.atime;
		break;
	case NFS3_RENAME:
		op.target = (unsigned)(args->rename.to.name[0] - FIRST_NAME);
		break;
	default:
		break;
	}
	return op;
}

static void
store_block(unsigned node, uint32_t file, uint32_t index, uint32_t version, bool stable)
{
	struct sim_nas_block *block = &nas.blocks[file][index];

	if (version < block->newest)
		sim_fail("version %u of block %u.%u overwrites version %u", version, file, index,
			 block->newest);
	/* To stay coherent, a node flushes a block before another node may write it. */
	if (block->holder != node)
		block->stable = block->visible;
	block->holder = node;
	block->visible = block->newest = version;
	if (stable)
		block->stable = version;
}

static void
write_block(unsigned node, const struct sim_nas_op *op, WRITE3resok *result)
{
	store_block(node, op->object, op->block, op->version, op->stable);
	result->count = BLOCK_BYTES;
	result->committed = op->stable ? FILE_SYNC : UNSTABLE;
	memcpy(result->verf, &nas.verifiers[node], sizeof(result->verf));
}

static void
commit_blocks(unsigned node, struct sim_nas_block *blocks, COMMIT3resok *result)
{
	for (unsigned i = 0; i < BLOCKS; i++)
		if (blocks[i].holder == node)
			blocks[i].stable = blocks[i].visible;
	memcpy(result->verf, &nas.verifiers[node], sizeof(result->verf));
}

/* Returns a copy of `value` that the reply owns. */
static char *
copy_to_reply(struct reply *reply, uint32_t value)
{
	reply->record = must(buffer_copy(&value, sizeof(value)));
	return reply->record->data;
}

static nfs_fh3
copy_handle_to_reply(struct reply *reply, uint32_t object)
{
	return (nfs_fh3){ { sizeof(object), copy_to_reply(reply, object) } };
}

static nfsstat3
lookup_name(const struct sim_nas_name *name, struct reply *reply)
{
	LOOKUP3resok *result = &reply->results.lookup.LOOKUP3res_u.resok;

	if (name->object == 0)
		return NFS3ERR_NOENT;
	result->object = copy_handle_to_reply(reply, name->object);
	result->obj_attributes.attributes_follow = TRUE;
	result->obj_attributes.post_op_attr_u.attributes =
		(fattr3){ .type = name->type != 0 ? name->type : NF3REG,
			  .size = name->type == 0,
			  .fileid = name->object,
			  .atime = name->atime };
	return NFS3_OK;
}

static nfsstat3
create_name(struct sim_nas_name *name, const struct sim_nas_op *op, struct reply *reply)
{
	bool is_link = op->proc->id == NFS3_LINK;

	if (name->object != 0 && !op->unchecked)
		return NFS3ERR_EXIST;
	if (name->object == 0) {
		name->object = is_link ? op->object : ++nas.last_object;
		name->atime = op->atime;
		name->type = op->proc->id == NFS3_MKDIR ? NF3DIR : NF3REG;
		name->extra = !is_link && op->serial <= name->answered;
		name->changes += !name->extra;
	}
	if (name->extra && !name->renamed_away)
		sim_fail("a late %s makes a name that has been removed", op->proc->name);
	if (!is_link)
		reply->results.create.CREATE3res_u.resok.obj =
			(post_op_fh3){ TRUE, { copy_handle_to_reply(reply, name->object) } };
	return NFS3_OK;
}

/* Renames `name` to `target`, or removes it if `target` is NULL. */
static nfsstat3
remove_name(struct sim_nas_name *name, struct sim_nas_name *target)
{
	if (name->object == 0)
		return NFS3ERR_NOENT;
	if (name->extra && target == NULL) {
		name->object = 0;
		name->extra = false;
		return NFS3_OK;
	}
	if (name->extra || (target != NULL && target->extra))
		sim_fail("a RENAME meets an extra object");
	name->renamed_away = target != NULL;
	if (target != NULL) {
		target->object = name->object;
		target->atime = name->atime;
		target->type = name->type;
	}
	name->object = name->contested && !nas.other_host_paused ? ++nas.last_object : 0;
	name->atime = (nfstime3){ 0 };
	name->type = 0;
	name->changes++;
	return NFS3_OK;
}

/* Replies to creations have no attributes here, so the daemon always sets the atime afterwards. */
static void
reset_atime(uint32_t object)
{
	for (struct sim_nas_name *name = nas.names; name < nas.names + NAMES; name++)
		if (name->object == object)
			name->atime = (nfstime3){ 0 };
}

void
sim_nas_execute(unsigned node, const struct sim_nas_op *op, struct reply *reply)
{
	union proc_results *results = &reply->results;
	struct sim_nas_name *name = &nas.names[op->name];

	switch (op->proc->id) {
	case PROC_MNT:
		results->mnt.mountres3_u.mountinfo.fhandle =
			(fhandle3){ sizeof(uint32_t), copy_to_reply(reply, ROOT_OBJECT) };
		break;
	case NFS3_READ:
		results->read.READ3res_u.resok.count = BLOCK_BYTES;
		results->read.READ3res_u.resok.data.data_val =
			copy_to_reply(reply, nas.blocks[op->object][op->block].visible);
		break;
	case NFS3_WRITE:
		write_block(node, op, &results->write.WRITE3res_u.resok);
		break;
	case NFS3_SETATTR:
		if (op->object > ROOT_OBJECT)
			reset_atime(op->object);
		for (uint32_t i = 0; op->object < FILES && i < BLOCKS; i++)
			store_block(node, op->object, i, op->version, true);
		break;
	case NFS3_COMMIT:
		if (op->object < FILES)
			commit_blocks(node, nas.blocks[op->object],
				      &results->commit.COMMIT3res_u.resok);
		break;
	case NFS3_LOOKUP:
		results->status = lookup_name(name, reply);
		break;
	case NFS3_CREATE:
	case NFS3_MKDIR:
	case NFS3_LINK:
		results->status = create_name(name, op, reply);
		break;
	case NFS3_REMOVE:
	case NFS3_RMDIR:
		results->status = remove_name(name, NULL);
		break;
	case NFS3_RENAME:
		results->status = remove_name(name, &nas.names[op->target]);
		break;
	default:
		break;
	}
}
