#include "proxy/front/mount.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/front/client.h"
#include "proxy/front/resolve.h"

/* Room for 64 paths, each with a host's name. */
#define LIST_SIZE (MOUNT_LIST_MAX * (CONFIG_MAX_PATH + 64))
_Static_assert(CONFIG_MAX_EXPORTS <= MOUNT_LIST_MAX, "the exports fit in a list");

static char only_client[] = "localhost";

/* A MNT call on its way. */
struct mounting {
	struct front *front;
	struct origin origin;
	char path[CONFIG_MAX_PATH + 2];
};

static void
answer_mnt(const struct origin *origin, mountstat3 status, const struct handle *root)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct reply reply = { .results.mnt.fhs_status = status };
	mountres3_ok *ok = &reply.results.mnt.mountres3_u.mountinfo;
	struct answer answer = { .head.iov_base = head };
	int flavor = AUTH_UNIX;

	if (status == MNT3_OK)
		*ok = (mountres3_ok){ { root->size, (char *)root->data }, { 1, &flavor } };
	answer.head.iov_len =
		reply_encode(&reply, &procs[PROC_MNT], origin->xid, head, &answer.tail);
	origin_answer(origin, &answer);
}

static void
on_resolved(void *context, const struct walk_result *result)
{
	struct mounting *mounting = context;

	if (result != NULL) {
		if (result->status == MNT3_OK)
			mount_list_add(&mounting->front->service->mounts, mounting->path);
		else
			log_rarely("cannot mount %s: %s", ESCAPED(mounting->path), result->cause);
		answer_mnt(&mounting->origin, result->status, &result->handle);
	}
	origin_release(&mounting->origin);
	free(mounting);
}

/* Makes the path normal, with a leading slash. */
static mountstat3
read_path(char path[CONFIG_MAX_PATH + 2], const char *asked)
{
	if (snprintf(path, CONFIG_MAX_PATH + 2, "/%s", asked) > CONFIG_MAX_PATH + 1)
		return MNT3ERR_NAMETOOLONG;
	return path_normalize(path + 1) ? MNT3_OK : MNT3ERR_ACCES;
}

/* Keeps each ".." below the export's name, as the name before it may be a symbolic link. */
static const char *
path_in_export(const struct mounting *mounting, const char *asked,
	       const struct config_export *export, char room[CONFIG_MAX_PATH + 1])
{
	char normal[CONFIG_MAX_PATH + 1];
	const char *rest;

	snprintf(room, CONFIG_MAX_PATH + 1, "%s", asked);
	rest = path_advance(room, 0) ? path_below(room, export->name) : NULL;
	if (rest != NULL) {
		/* What climbs above the export's root would be another path on the NAS. */
		snprintf(normal, sizeof(normal), "%s", rest);
		if (path_normalize(normal))
			return rest;
	}
	return path_below(mounting->path, export->name);
}

static bool
is_wanted(void *context)
{
	const struct mounting *mounting = context;

	return mounting->origin.client == NULL || !client_closed(mounting->origin.client);
}

static void
serve_mnt(const struct arrival *arrival, const char *asked)
{
	struct mounting *mounting = NEW(struct mounting);
	struct walk_result refusal = { .status = read_path(mounting->path, asked) };
	const struct config *config = arrival->front->service->config;
	const struct config_export *export = NULL;

	mounting->front = arrival->front;
	mounting->origin = *arrival->origin;
	origin_hold(&mounting->origin);
	if (refusal.status == MNT3_OK)
		export = config_export_at(config, mounting->path);
	if (export != NULL) {
		char room[CONFIG_MAX_PATH + 1];

		resolve_start(arrival->front, &arrival->front->gates[export - config->exports],
			      path_in_export(mounting, asked, export, room), arrival->caller,
			      (struct resolve_options){ .is_wanted = is_wanted }, on_resolved,
			      mounting);
		return;
	}
	snprintf(mounting->path, sizeof(mounting->path), "%s", asked);
	refusal.cause = "the conf file has no such export";
	if (refusal.status == MNT3_OK)
		refusal.status = MNT3ERR_NOENT;
	on_resolved(mounting, &refusal);
}

static void
serve_path_call(const struct arrival *arrival)
{
	char path[CONFIG_MAX_PATH + 2];
	struct call call;

	if (!call_decode(&call, &procs[PROC_MNT], arrival->record, arrival->header.size)) {
		origin_answer_status(arrival->origin,
				     (struct rpc_status){ .verdict = VERDICT_GARBAGE });
	} else if (arrival->header.procedure == MOUNT3_MNT) {
		serve_mnt(arrival, call.args.mnt);
	} else {
		if (read_path(path, call.args.mnt) == MNT3_OK)
			mount_list_remove(&arrival->front->service->mounts, path);
		origin_answer_status(arrival->origin, (struct rpc_status){ 0 });
	}
	call_clear(&call);
}

static void
put_more(ZDR *zdr, bool_t more)
{
	zdr_bool(zdr, &more);
}

static void
put_mount(void *zdr, char *path)
{
	put_more(zdr, TRUE);
	zdr_name(zdr, &(char *){ only_client });
	zdr_dirpath(zdr, &path);
}

static void
put_export(ZDR *zdr, char *name)
{
	struct groupnode *clients = &(struct groupnode){ only_client, NULL };

	put_more(zdr, TRUE);
	zdr_dirpath(zdr, &name);
	zdr_groups(zdr, &clients);
}

static void
serve_list(const struct arrival *arrival)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];
	struct service *service = arrival->front->service;
	struct buffer *list = must(buffer_new(LIST_SIZE));
	struct answer answer = { 0 };
	ZDR zdr;

	zdrmem_create(&zdr, list->data, list->size, ZDR_ENCODE);
	if (arrival->header.procedure == MOUNT3_DUMP)
		mount_list_visit(&service->mounts, put_mount, &zdr);
	else
		for (size_t i = 0; i < service->config->export_count; i++)
			if (!service->config->exports[i].retired)
				put_export(&zdr, service->config->exports[i].name);
	put_more(&zdr, FALSE);

	answer.record = must(buffer_resize(list, zdr_getpos(&zdr)));
	answer.head = (struct iovec){ head, rpc_reply_format(head, arrival->origin->xid,
							     (struct rpc_status){ 0 }) };
	answer.tail = (struct iovec){ answer.record->data, answer.record->size };
	origin_answer(arrival->origin, &answer);
	buffer_release(answer.record);
}

void
mount_serve(const struct arrival *arrival)
{
	switch (arrival->header.procedure) {
	case MOUNT3_MNT:
	case MOUNT3_UMNT:
		serve_path_call(arrival);
		break;
	case MOUNT3_UMNTALL:
		mount_list_remove(&arrival->front->service->mounts, NULL);
		origin_answer_status(arrival->origin, (struct rpc_status){ 0 });
		break;
	default:
		serve_list(arrival);
	}
}
