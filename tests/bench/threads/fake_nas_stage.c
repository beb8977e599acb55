#include "tests/bench/threads/fake_nas_stage.h"

#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

#define OLD_TIMESTAMP 1600000000

static fattr3
attributes_of(const struct call *call)
{
	fattr3 attributes = { .type = NF3REG,
			      .mode = 0644,
			      .nlink = 1,
			      .size = NAS_FILE_SIZE,
			      .used = NAS_FILE_SIZE,
			      .fsid = 1,
			      .mtime.seconds = OLD_TIMESTAMP,
			      .ctime = { OLD_TIMESTAMP, 1 } };
	uint32_t number;

	memcpy(&number, call->args.handle.data.data_val, sizeof(number));
	attributes.fileid = ntohl(number);
	return attributes;
}

static void
fill_read(struct request *request)
{
	const READ3args *args = &request->call.args.read;
	READ3resok *read = &request->reply.results.read.READ3res_u.resok;
	uint32_t left = NAS_FILE_SIZE - MIN(args->offset, NAS_FILE_SIZE);
	struct buffer *data = must(buffer_new(MIN(args->count, left)));

	memset(data->data, 0, data->size);
	read->count = read->data.data_len = data->size;
	read->eof = data->size == left;
	read->data.data_val = data->data;
	reply_set_record(&request->reply, data);
}

static void
submit(struct stage *stage, struct request *request)
{
	const struct proc *proc = request->call.proc;
	post_op_attr *after;

	CONTAINER_OF(stage, struct fake_nas_stage, stage)->calls++;
	reply_set_status(&request->reply, NFS3_OK);
	if (proc->id == NFS3_READ)
		fill_read(request);
	else if (proc->id == NFS3_ACCESS)
		request->reply.results.access.ACCESS3res_u.resok.access =
			request->call.args.access.access;
	else if (proc->id != NFS3_GETATTR)
		errx(EXIT_FAILURE, "the caches made a call of procedure %u", (unsigned)proc->id);
	if ((after = reply_parts(&request->reply, proc).after[0]) != NULL)
		after->attributes_follow = true;
	*reply_attributes(&request->reply, proc) = attributes_of(&request->call);
	request_complete(request, OUTCOME_REPLIED);
}

static void
tick(struct stage *stage, int64_t now)
{
	(void)stage, (void)now;
}

void
fake_nas_stage_init(struct fake_nas_stage *nas)
{
	*nas = (struct fake_nas_stage){ .stage = { .submit = submit, .tick = tick } };
}
