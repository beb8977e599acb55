/* Sends calls through libnfs to a socket pair, and checks what arrives and what libnfs keeps. */
#include "tests/unit/nfs/check.h"

#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nfs/record.h"
#include "nfs/rpc.h"
#include "proxy/link/libnfs_adapter.h"

/* The sanitizers use their own allocator, which mallinfo2() does not see. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static struct libnfs_adapter *adapter;
static int peer;

static size_t
heap_usage(void)
{
	if (__sanitizer_get_current_allocated_bytes != NULL)
		return __sanitizer_get_current_allocated_bytes();
	return mallinfo2().uordblks;
}

static void
start(void)
{
	int pair[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	adapter = libnfs_adapter_new(pair[0]);
	peer = pair[1];
}

static void
stop(void)
{
	libnfs_adapter_free(adapter);
	close(peer);
}

/* Returns the call as it arrived. The caller clears that, and makes the adapter forget `queued`. */
static struct call
send_call(const struct call *call, uint32_t xid, struct libnfs_call *queued)
{
	static char wire[32768];
	struct record_reader reader = { 0 };
	struct rpc_header header;
	struct buffer *record;
	struct call arrived;
	ssize_t size;

	assert_true(libnfs_adapter_queue(adapter, call, xid, queued));
	assert_true(libnfs_adapter_flush(adapter));
	assert_false(libnfs_adapter_busy(adapter));
	size = read(peer, wire, sizeof(wire));
	assert_true(size > 0);
	assert_int_equal(record_feed(&reader, &(struct iovec){ wire, (size_t)size }, sizeof(wire)),
			 RECORD_COMPLETE);
	record = record_take(&reader);
	assert_true(rpc_call_parse(record, &header, &arrived.caller));
	assert_int_equal(header.xid, xid);
	assert_int_equal(header.program, call->proc->program);
	assert_int_equal(header.procedure, call->proc->number);
	/* libnfs 6 always sends NULL calls with AUTH_NONE. */
	if (call->proc->id != NFS3_NULL || !arrived.caller.anonymous)
		assert_true(credential_equal(&arrived.caller, &call->caller));
	assert_true(call_decode(&arrived, call->proc, record, header.size));
	buffer_release(record);
	return arrived;
}

/* Returns the call as it arrived, which the caller clears. */
static struct call
send_and_forget(const struct call *call, uint32_t xid)
{
	struct libnfs_call queued;
	struct call arrived = send_call(call, xid, &queued);

	libnfs_adapter_forget(adapter, queued);
	return arrived;
}

static void
each_call_has_its_own_credential_and_xid(void **state)
{
	static const struct {
		uint32_t xid;
		struct credential caller;
	} rows[] = {
		{ 9, { 0, 1000, 100, 1, { 5 }, "host" } },
		{ 9, { 0, 1000, 100, 1, { 6 }, "host" } },
		{ 0xffffffff, { .anonymous = 1 } },
		{ 0x80000000, { 0, 0xfffffffe, 7, 16, { [15] = 99 }, "other" } },
		{ 1, { .uid = 0 } },
	};

	(void)state;
	start();
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[NFS3_GETATTR],
				     .args.handle = { { 4, "file" } },
				     .caller = rows[i].caller };
		struct call arrived = send_and_forget(&call, rows[i].xid);

		assert_memory_equal(arrived.args.handle.data.data_val, "file", 4);
		call_clear(&arrived);
	}
	stop();
}

static void
symlinks_of_every_length_arrive_whole(void **state)
{
	static char target[4096];
	struct call call = { .proc = &procs[NFS3_SYMLINK],
			     .args.symlink = { { { { 3, "dir" } }, "name" },
					       { .symlink_data = target } } };

	(void)state;
	start();
	for (uint32_t size = 1; size <= 4095; size++) {
		struct call arrived;

		target[size - 1] = 'x';
		arrived = send_and_forget(&call, size);
		assert_string_equal(arrived.args.symlink.symlink.symlink_data, target);
		call_clear(&arrived);
	}
	stop();
}

/* Sends the call, whose strings point to `text`, with each length of `text` up to `longest`. */
static void
send_every_length(struct call *call, char *text, uint32_t longest)
{
	call->caller.group_count = CREDENTIAL_MAX_GROUPS;
	memset(call->caller.machine, 'm', CREDENTIAL_MAX_MACHINE);
	memset(text, 0, longest + 1);
	start();
	for (uint32_t size = 1; size <= longest; size++) {
		const diropargs3 *where;
		struct call arrived;

		text[size - 1] = 'x';
		arrived = send_and_forget(call, size);
		for (unsigned i = 0; (where = call_name(call, i)) != NULL; i++)
			assert_string_equal(call_name(&arrived, i)->name, where->name);
		if (call->proc->id == NFS3_SYMLINK)
			assert_string_equal(arrived.args.symlink.symlink.symlink_data,
					    call->args.symlink.symlink.symlink_data);
		if (call->proc->id == PROC_MNT)
			assert_string_equal(arrived.args.mnt, text);
		call_clear(&arrived);
	}
	stop();
}

static void
the_longest_names_go_with_the_longest_credential(void **state)
{
	static char text[WIRE_MAX_STRING + 1], handle[NFS3_FHSIZE];
	const nfs_fh3 file = { { sizeof(handle), handle } };
	const diropargs3 where = { file, text }, short_name = { file, "x" };
	const sattr3 all = { .mode.set_it = 1,
			     .uid.set_it = 1,
			     .gid.set_it = 1,
			     .size.set_it = 1,
			     .atime.set_it = SET_TO_CLIENT_TIME,
			     .mtime.set_it = SET_TO_CLIENT_TIME };
	const struct {
		unsigned id;
		union proc_args args;
	} rows[] = {
		{ NFS3_LOOKUP, { .lookup = { where } } },
		{ NFS3_CREATE, { .create = { where, { UNCHECKED, { .obj_attributes = all } } } } },
		{ NFS3_CREATE, { .create = { where, { .mode = EXCLUSIVE } } } },
		{ NFS3_MKDIR, { .mkdir = { where, all } } },
		{ NFS3_SYMLINK, { .symlink = { short_name, { all, text } } } },
		{ NFS3_SYMLINK, { .symlink = { where, { all, text } } } },
		{ NFS3_MKNOD,
		  { .mknod = { where, { NF3CHR, { .chr_device.dev_attributes = all } } } } },
		{ NFS3_REMOVE, { .remove = { where } } },
		{ NFS3_RMDIR, { .rmdir = { where } } },
		{ NFS3_RENAME, { .rename = { short_name, where } } },
		{ NFS3_RENAME, { .rename = { where, where } } },
		{ NFS3_LINK, { .link = { file, where } } },
		{ PROC_MNT, { .mnt = text } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call call = { .proc = &procs[rows[i].id], .args = rows[i].args };

		send_every_length(&call, text, WIRE_MAX_STRING);
	}
}

static void
acls_of_every_length_arrive_whole(void **state)
{
	static uint32_t words[2 * ACL_LIST_SIZE(1024) / sizeof(uint32_t)];
	struct call call = { .proc = &procs[PROC_SETACL], .args.handle = { { 4, "file" } } };

	(void)state;
	start();
	for (uint32_t entries = 0; entries <= 1024; entries++) {
		size_t size = ACL_LIST_SIZE(entries);
		struct call arrived;

		memset(words, (int)entries, size);
		words[0] = words[1] = htonl(entries);
		memcpy((char *)words + size, words, size);
		call.args.setacl.lists = (struct acl_lists){ (char *)words, (uint32_t)(2 * size) };
		arrived = send_and_forget(&call, entries);
		assert_int_equal(arrived.args.setacl.lists.size, 2 * size);
		assert_memory_equal(arrived.args.setacl.lists.data, words, 2 * size);
		call_clear(&arrived);
	}
	stop();
}

static void
forgotten_calls_leak_no_memory(void **state)
{
	static const unsigned kinds[] = { NFS3_NULL,   NFS3_GETATTR,     NFS3_READ,
					  NFS3_COMMIT, NFS3_READDIRPLUS, PROC_GETACL };
	size_t baseline = 0;

	(void)state;
	start();
	for (uint32_t xid = 1; xid <= 2000; xid++) {
		struct call call = { .proc = &procs[kinds[xid % COUNT(kinds)]],
				     .args.handle = { { 4, "file" } },
				     .caller.uid = xid };
		struct call arrived = send_and_forget(&call, xid);

		call_clear(&arrived);
		if (xid == 100)
			baseline = heap_usage();
	}
	assert_in_range(heap_usage(), 0, baseline + 16384);
	stop();
}

static void
calls_may_be_forgotten_in_any_order(void **state)
{
	struct call call = { .proc = &procs[NFS3_GETATTR], .args.handle = { { 4, "file" } } };
	struct libnfs_call queued_calls[256];
	size_t baseline;

	(void)state;
	start();
	baseline = heap_usage();
	for (uint32_t i = 0; i < COUNT(queued_calls); i++) {
		struct call arrived = send_call(&call, i, &queued_calls[i]);

		call_clear(&arrived);
	}
	/* An odd stride visits each of the 256 calls exactly once. */
	for (size_t i = 0; i < COUNT(queued_calls); i++)
		libnfs_adapter_forget(adapter, queued_calls[i * 101 % COUNT(queued_calls)]);
	assert_in_range(heap_usage(), 0, baseline + 65536);
	stop();
}

/*
 * After a failed write libnfs has freed all its calls, but earlier replies may still be processed.
 */
static void
calls_may_be_forgotten_after_a_failed_write(void **state)
{
	struct call call = { .proc = &procs[NFS3_GETATTR], .args.handle = { { 4, "file" } } };
	struct libnfs_call queued_calls[256], unsent;

	(void)state;
	mallopt(M_MMAP_THRESHOLD, 4096); /* so that a use after free crashes */
	start();
	for (uint32_t i = 0; i < COUNT(queued_calls); i++) {
		struct call arrived = send_call(&call, i, &queued_calls[i]);

		call_clear(&arrived);
	}
	assert_int_equal(shutdown(peer, SHUT_RDWR), 0);
	assert_true(libnfs_adapter_queue(adapter, &call, COUNT(queued_calls), &unsent));
	assert_false(libnfs_adapter_flush(adapter));
	for (size_t i = 0; i < COUNT(queued_calls); i++)
		libnfs_adapter_forget(adapter, queued_calls[i]);
	stop();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_has_its_own_credential_and_xid),
		cmocka_unit_test(symlinks_of_every_length_arrive_whole),
		cmocka_unit_test(the_longest_names_go_with_the_longest_credential),
		cmocka_unit_test(acls_of_every_length_arrive_whole),
		cmocka_unit_test(forgotten_calls_leak_no_memory),
		cmocka_unit_test(calls_may_be_forgotten_in_any_order),
		cmocka_unit_test(calls_may_be_forgotten_after_a_failed_write),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
