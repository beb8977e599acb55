#include "tests/sim/nas.h"

#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/base/random.h"

struct nas nas;

void
nas_begin(void)
{
	nas = (struct nas){ .last_object = ROOT_OBJECT };
	for (unsigned node = 0; node < MAX_LINKS; node++)
		nas.verifiers[node] = random_u64();
	for (unsigned name = 0; name < NAMES; name++)
		nas.names[name].contested = one_in(3);
}

void
nas_restart(unsigned node)
{
	nas.verifiers[node] = random_u64();
	for (unsigned file = 0; file < FILES; file++)
		for (unsigned i = 0; i < BLOCKS; i++)
			if (nas.blocks[file][i].holder == node)
				nas.blocks[file][i].visible = nas.blocks[file][i].stable;
}

nfs_fh3
handle_of(const uint32_t *object)
{
	return (nfs_fh3){ { sizeof(*object), (char *)object } };
}

struct order
order_of(const struct call *call)
{
	const union proc_args *args = &call->args;
	const diropargs3 *name = call_name((struct call *)call, 0);
	struct order order = { .proc = call->proc };

	if (call->proc->id == NFS3_NULL || call->proc->id == PROC_MNT)
		return order;
	memcpy(&order.object, args->handle.data.data_val, sizeof(order.object));
	if (name != NULL)
		order.name = (unsigned)(name->name[0] - FIRST_NAME);
	switch (call->proc->id) {
	case NFS3_READ:
		order.block = (uint32_t)(args->read.offset / BLOCK_BYTES);
		break;
	case NFS3_WRITE:
		order.block = (uint32_t)(args->write.offset / BLOCK_BYTES);
		order.stable = args->write.stable == FILE_SYNC;
		memcpy(&order.version, args->write.data.data_val, sizeof(order.version));
		break;
	case NFS3_SETATTR:
		order.version = args->setattr.new_attributes.mtime.set_mtime_u.mtime.seconds;
		break;
	case NFS3_CREATE:
		order.atime =
			args->create.how.createhow3_u.g_obj_attributes.atime.set_atime_u.atime;
		order.serial = args->create.how.createhow3_u.g_obj_attributes.mode.set_mode3_u.mode;
		order.unchecked = args->create.how.mode == UNCHECKED;
		break;
	case NFS3_MKDIR:
		order.serial = args->mkdir.attributes.mode.set_mode3_u.mode;
		order.atime = args->mkdir.attributes.atime.set_atime_u.atime;
		break;
	case NFS3_RENAME:
		order.target = (unsigned)(args->rename.to.name[0] - FIRST_NAME);
		break;
	default:
		break;
	}
	return order;
}

static void
store(unsigned node, uint32_t file, uint32_t index, uint32_t version, bool stable)
{
	struct nas_block *block = &nas.blocks[file][index];

	if (version < block->newest)
		violation("version %u of block %u.%u overwrites version %u", version, file, index,
			  block->newest);
	/* To be coherent, a node flushes a block before another may write it. */
	if (block->holder != node)
		block->stable = block->visible;
	block->holder = node;
	block->visible = block->newest = version;
	if (stable)
		block->stable = version;
}

static void
write_block(unsigned node, const struct order *order, WRITE3resok *result)
{
	store(node, order->object, order->block, order->version, order->stable);
	result->count = BLOCK_BYTES;
	result->committed = order->stable ? FILE_SYNC : UNSTABLE;
	memcpy(result->verf, &nas.verifiers[node], sizeof(result->verf));
}

static void
commit(unsigned node, struct nas_block *blocks, COMMIT3resok *result)
{
	for (unsigned i = 0; i < BLOCKS; i++)
		if (blocks[i].holder == node)
			blocks[i].stable = blocks[i].visible;
	memcpy(result->verf, &nas.verifiers[node], sizeof(result->verf));
}

/* Returns a copy that lasts as long as the reply. */
static char *
keep(struct reply *reply, uint32_t value)
{
	reply->record = must(buffer_copy(&value, sizeof(value)));
	return reply->record->data;
}

static nfs_fh3
keep_handle(struct reply *reply, uint32_t object)
{
	return (nfs_fh3){ { sizeof(object), keep(reply, object) } };
}

static nfsstat3
look_up(const struct nas_name *name, struct reply *reply)
{
	LOOKUP3resok *result = &reply->results.lookup.LOOKUP3res_u.resok;

	if (name->object == 0)
		return NFS3ERR_NOENT;
	result->object = keep_handle(reply, name->object);
	result->obj_attributes.attributes_follow = TRUE;
	result->obj_attributes.post_op_attr_u.attributes =
		(fattr3){ .type = name->type != 0 ? name->type : NF3REG,
			  .size = name->type == 0,
			  .fileid = name->object,
			  .atime = name->atime };
	return NFS3_OK;
}

static nfsstat3
enter(struct nas_name *name, const struct order *order, struct reply *reply)
{
	bool is_link = order->proc->id == NFS3_LINK;

	if (name->object != 0 && !order->unchecked)
		return NFS3ERR_EXIST;
	if (name->object == 0) {
		name->object = is_link ? order->object : ++nas.last_object;
		name->atime = order->atime;
		name->type = order->proc->id == NFS3_MKDIR ? NF3DIR : NF3REG;
		name->extra = !is_link && order->serial <= name->answered;
		name->changes += !name->extra;
	}
	if (name->extra && !name->renamed_away)
		violation("a late %s makes a name that has been removed", order->proc->name);
	if (!is_link)
		reply->results.create.CREATE3res_u.resok.obj =
			(post_op_fh3){ TRUE, { keep_handle(reply, name->object) } };
	return NFS3_OK;
}

/* `target` is NULL for a removal. */
static nfsstat3
vacate(struct nas_name *name, struct nas_name *target)
{
	if (name->object == 0)
		return NFS3ERR_NOENT;
	if (name->extra && target == NULL) {
		name->object = 0;
		name->extra = false;
		return NFS3_OK;
	}
	if (name->extra || (target != NULL && target->extra))
		violation("a RENAME meets an extra object");
	name->renamed_away = target != NULL;
	if (target != NULL) {
		target->object = name->object;
		target->atime = name->atime;
		target->type = name->type;
	}
	name->object = name->contested && !nas.truce ? ++nas.last_object : 0;
	name->atime = (nfstime3){ 0 };
	name->type = 0;
	name->changes++;
	return NFS3_OK;
}

/* The reply to a creation has no attributes here, so the daemon always corrects the atime. */
static void
reset_atime(uint32_t object)
{
	for (struct nas_name *name = nas.names; name < nas.names + NAMES; name++)
		if (name->object == object)
			name->atime = (nfstime3){ 0 };
}

void
nas_execute(unsigned node, const struct order *order, struct reply *reply)
{
	union proc_results *results = &reply->results;
	struct nas_name *name = &nas.names[order->name];

	switch (order->proc->id) {
	case PROC_MNT:
		results->mnt.mountres3_u.mountinfo.fhandle =
			(fhandle3){ sizeof(uint32_t), keep(reply, ROOT_OBJECT) };
		break;
	case NFS3_READ:
		results->read.READ3res_u.resok.count = BLOCK_BYTES;
		results->read.READ3res_u.resok.data.data_val =
			keep(reply, nas.blocks[order->object][order->block].visible);
		break;
	case NFS3_WRITE:
		write_block(node, order, &results->write.WRITE3res_u.resok);
		break;
	case NFS3_SETATTR:
		if (order->object > ROOT_OBJECT)
			reset_atime(order->object);
		for (uint32_t i = 0; order->object < FILES && i < BLOCKS; i++)
			store(node, order->object, i, order->version, true);
		break;
	case NFS3_COMMIT:
		if (order->object < FILES)
			commit(node, nas.blocks[order->object],
			       &results->commit.COMMIT3res_u.resok);
		break;
	case NFS3_LOOKUP:
		results->status = look_up(name, reply);
		break;
	case NFS3_CREATE:
	case NFS3_MKDIR:
	case NFS3_LINK:
		results->status = enter(name, order, reply);
		break;
	case NFS3_REMOVE:
	case NFS3_RMDIR:
		results->status = vacate(name, NULL);
		break;
	case NFS3_RENAME:
		results->status = vacate(name, &nas.names[order->target]);
		break;
	default:
		break;
	}
}
