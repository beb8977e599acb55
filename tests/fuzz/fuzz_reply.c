/*
 * Fuzzes a reply from the NAS, through to the reply for the client, which must decode again. The
 * input begins with one byte for the export, one for the procedure, and two for the call's count.
 */
#include "nfs/path.h"
#include "tests/fuzz/fuzz_message.h"

#define PREFIX 4
#define MAX_SEARCHES 16

static void
touch_lock_results(const union proc_results *results, const struct proc *proc)
{
	const nlm4_testreply *test = &results->nlm_test.reply;

	touch(results->nlm.cookie.data.data_val, results->nlm.cookie.data.data_len);
	if (proc->id == PROC_NLM_TEST && test->status == NLM4_DENIED)
		touch_string(test->nlm4_testreply_u.lock.holder.oh);
}

/* The searches of the index must agree with a scan of it. */
static void
check_exports(const struct export_list *list)
{
	struct export_index index;
	bool indexed = export_index_init(&index, list);

	assert(indexed);
	for (size_t i = 0; i < index.count && i < MAX_SEARCHES; i++) {
		const char *path = index.paths[i];
		size_t below, scanned = 0;

		assert(strcmp(export_index_find(&index, path), path) == 0);
		for (size_t j = 0; j < index.count; j++)
			scanned += path_below(index.paths[j], path) != NULL &&
				   strcmp(index.paths[j], path) != 0;
		export_index_below(&index, path, &below);
		assert(below == scanned);
	}
	export_index_clear(&index);
}

static void
touch_results(struct reply *reply, const struct proc *proc)
{
	const union proc_results *results = &reply->results;
	const mountres3_ok *mounted = &results->mnt.mountres3_u.mountinfo;
	struct listing_cursor cursor;
	struct listing_entry entry;

	if (proc->program == NLM_PROGRAM && reply->rpc.result == RPC_RESULT_SUCCESS)
		touch_lock_results(results, proc);
	if (proc->id == PROC_EXPORT && reply->rpc.result == RPC_RESULT_SUCCESS)
		check_exports(&results->exports);
	if (reply_status(reply) != NFS3_OK)
		return;
	touch_handle(reply_parts(reply, proc).child);
	if (proc->id == NFS3_READ) {
		touch(results->read.READ3res_u.resok.data.data_val,
		      results->read.READ3res_u.resok.count);
	} else if (proc->id == NFS3_READLINK) {
		touch_string(results->readlink.READLINK3res_u.resok.data);
	} else if (proc->id == PROC_GETACL) {
		touch_acl(results->acl.lists);
	} else if (proc->id == PROC_MNT) {
		touch(mounted->fhandle.fhandle3_val, mounted->fhandle.fhandle3_len);
		touch(mounted->auth_flavors.auth_flavors_val,
		      mounted->auth_flavors.auth_flavors_len * sizeof(int));
	} else if (proc_is_readdir(proc)) {
		listing_open(&cursor, &results->listing, proc->id == NFS3_READDIRPLUS);
		while (listing_next(&cursor, &entry)) {
			touch(entry.name, entry.name_size);
			touch_handle(&entry.handle.post_op_fh3_u.handle);
		}
		assert(zdr_getpos(&cursor.zdr) == results->listing.size);
	}
}

static struct buffer *
encode(struct reply *reply, const struct proc *proc)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct iovec tail;
	size_t size = reply_encode(reply, proc, 1, head, &tail);
	struct buffer *record = buffer_new(size + WIRE_PADDED(tail.iov_len));

	memset(record->data, 0, record->size);
	memcpy(record->data, head, size);
	if (tail.iov_len > 0)
		memcpy(record->data + size, tail.iov_base, tail.iov_len);
	return record;
}

static void
relay(struct export *export, const struct call *call, struct reply *reply)
{
	struct handle scratch;
	struct buffer *record;
	struct reply again;
	bool decoded;

	translate_reply(export, call, reply, &scratch);
	record = encode(reply, call->proc);
	decoded = reply_decode(&again, call, record);
	assert(decoded && reply_status(&again) == reply_status(reply));
	touch_results(&again, call->proc);
	if (proc_is_readdir(call->proc) && reply_status(&again) == NFS3_OK) {
		size_t header = rpc_reply_parse(record, &again.rpc);

		assert(record->size - header <= call_payload_size(call));
	}
	reply_clear(&again);
	buffer_release(record);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct call call = { .args.handle = { { 4, "root" } } };
	struct buffer *record;
	struct reply reply;
	uint32_t count, *limit;

	if (size < PREFIX)
		return 0;
	call.proc = &procs[data[1] % PROC_COUNT];
	count = data[2] * 256U + data[3];
	if ((limit = call_reply_limit(&call)) != NULL)
		*limit = count;
	else if (call.proc->id == NFS3_WRITE)
		call.args.write.count = count;
	else if (call.proc->id == NFS3_LOOKUP)
		call.args.name.name = count % 2 != 0 ? ".." : "name";

	record = buffer_copy(data + PREFIX, size - PREFIX);
	if (reply_decode(&reply, &call, record)) {
		touch_results(&reply, call.proc);
		if (call.proc->id < PROC_FILE_COUNT)
			relay(choose_export(data[0]), &call, &reply);
		reply_clear(&reply);
	}
	buffer_release(record);
	return 0;
}
