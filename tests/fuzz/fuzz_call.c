/*
 * Fuzzes a client's byte stream, through to the arguments that would be sent to the NAS. The first
 * input byte chooses the export, and the second the size of the pieces in which the rest arrives.
 */
#include <sys/param.h>

#include "nfs/record.h"
#include "nfs/shape.h"
#include "tests/fuzz/fuzz_message.h"

#define MAX_RECORD 65536

static void
touch_args(struct call *call)
{
	const diropargs3 *where;

	touch_handle(&call->args.handle);
	touch_handle(call_second_handle(call));
	for (unsigned i = 0; (where = call_name(call, i)) != NULL; i++)
		touch_string(where->name);
	if (call->proc->id == NFS3_WRITE)
		touch(call->args.write.data.data_val, call->args.write.count);
	if (call->proc->id == PROC_SETACL)
		touch_acl(call->args.setacl.lists);
	if (call->proc->id == NFS3_SYMLINK)
		touch_string(call->args.symlink.symlink.symlink_data);
}

static void
encode_again(const struct call *call)
{
	static _Alignas(uint64_t) char wire[RECORD_MARK_SIZE + MAX_RECORD];
	size_t size = call_encode(call, 1, false, (struct iovec){ wire, sizeof(wire) });
	struct credential caller;
	struct rpc_header header;
	struct buffer *record;
	bool valid;

	assert(size > 0);
	record = buffer_copy(wire + RECORD_MARK_SIZE, size - RECORD_MARK_SIZE);
	valid = rpc_call_parse(record, &header, &caller);
	assert(valid && credential_equal(&caller, &call->caller));
	size = record->size - header.size;
	valid = shape_check(call->proc->args_shape, record->data + header.size, &size);
	assert(valid && header.size + size == record->size);
	buffer_release(record);
}

static void
forward(const struct export *export, struct call *call)
{
	struct handle scratch[2];

	touch_args(call);
	if (!handle_unwrap(export_tag(export), &call->args.handle, &scratch[0]) ||
	    translate_call(export, call, &scratch[1]) != NFS3_OK)
		return;
	assert(!export->config->read_only || !proc_mutates(call->proc));
	assert(call_payload_size(call) <= WIRE_MAX_DATA);
	touch_args(call);
	encode_again(call);
}

static void
serve(const struct export *export, struct buffer *record)
{
	const struct proc *proc;
	struct rpc_header header;
	struct call call = { 0 };

	if (!rpc_call_parse(record, &header, &call.caller) ||
	    header.status.result != RPC_RESULT_SUCCESS)
		return;
	assert(header.size <= record->size && call.caller.group_count <= CREDENTIAL_MAX_GROUPS);
	if (header.program == MOUNT_PROGRAM) {
		if (call_decode(&call, &procs[PROC_MNT], record, header.size))
			touch_string(call.args.mnt);
	} else if ((proc = proc_find_file_proc(header.program, header.procedure)) != NULL &&
		   call_decode(&call, proc, record, header.size)) {
		forward(export, &call);
	}
	call_clear(&call);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum record_status status = RECORD_PARTIAL;
	struct record_reader reader = { 0 };

	for (size_t at = 2; at < size && status == RECORD_PARTIAL; at += data[1] + 1U) {
		struct iovec input = { (void *)(data + at), MIN(data[1] + 1U, size - at) };

		while ((status = record_feed(&reader, &input, MAX_RECORD)) == RECORD_COMPLETE) {
			struct buffer *record = record_take(&reader);

			serve(choose_export(data[0]), record);
			buffer_release(record);
		}
	}
	record_reader_clear(&reader);
	return 0;
}
