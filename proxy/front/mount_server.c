#include "proxy/front/mount_server.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/front/client_conn.h"
#include "proxy/front/delayed_reply.h"
#include "proxy/front/mount_resolve.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* Beyond this many paths, the one that was mounted longest ago is no longer listed. */
#define MOUNT_LIST_MAX 64

/* An entry of a reply to DUMP or EXPORT has a path and a host name. */
#define ENTRY_SIZE (CONFIG_MAX_PATH + 64)

/* The exports below prefixes get the room that the conf file's other exports leave. */
_Static_assert(WIRE_MAX_DATA > (MOUNT_LIST_MAX + CONFIG_MAX_EXPORTS) * ENTRY_SIZE,
	       "the mounts and the exports fit in a reply");

/* Any user may call EXPORT, so only this many wait for the NAS. Others get the last known list. */
#define MAX_WAITING_EXPORT_CALLS 4

static char client_name[] = "localhost";

struct mount_server {
	pthread_mutex_t lock;
	char *paths[MOUNT_LIST_MAX]; /* newest first; unused entries are NULL */
	_Atomic unsigned waiting_export_calls;
};

/* This is an EXPORT call that waits for the NAS's list for each prefix in turn. */
struct export_call {
	struct front *front;
	struct rpc_peer peer;
	size_t next_export;
};

/* This is a MNT call that is being resolved. */
struct mnt_call {
	struct front *front;
	struct rpc_peer peer;
	char path[CONFIG_MAX_PATH + 2];
};

struct mount_server *
mount_server_new(void)
{
	struct mount_server *server = NEW(struct mount_server);

	pthread_mutex_init(&server->lock, NULL);
	return server;
}

/* A `path` of NULL removes all. With `add`, the path then becomes the newest. */
static void
update_mounts(struct mount_server *server, const char *path, bool add)
{
	size_t gap = MOUNT_LIST_MAX - 1;

	pthread_mutex_lock(&server->lock);
	for (size_t i = 0; i < MOUNT_LIST_MAX; i++) {
		if (server->paths[i] == NULL || path == NULL ||
		    strcmp(server->paths[i], path) == 0) {
			free(server->paths[i]);
			server->paths[i] = NULL;
			gap = MIN(gap, i);
		}
	}
	if (add) {
		free(server->paths[gap]);
		memmove(server->paths + 1, server->paths, gap * sizeof(server->paths[0]));
		server->paths[0] = strdup(path);
	}
	pthread_mutex_unlock(&server->lock);
}

void
mount_server_free(struct mount_server *server)
{
	update_mounts(server, NULL, false);
	pthread_mutex_destroy(&server->lock);
	free(server);
}

static void
send_mnt_reply(const struct rpc_peer *peer, mountstat3 status, const struct handle *root)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct reply reply = { .results.mnt.fhs_status = status };
	mountres3_ok *ok = &reply.results.mnt.mountres3_u.mountinfo;
	struct encoded_reply encoded = { .head.iov_base = head };
	int flavor = AUTH_UNIX;

	if (status == MNT3_OK)
		*ok = (mountres3_ok){ { root->size, (char *)root->data }, { 1, &flavor } };
	encoded.head.iov_len =
		reply_encode(&reply, &procs[PROC_MNT], peer->xid, head, &encoded.tail);
	rpc_peer_send_reply(peer, &encoded);
}

static void
on_resolved(void *context, const struct path_walk_result *result)
{
	struct mnt_call *mnt = context;

	if (result != NULL) {
		if (result->status == MNT3_OK)
			update_mounts(mnt->front->shared.mount_server, mnt->path, true);
		else
			log_ratelimited("cannot mount %s: %s", ESCAPED(mnt->path), result->errmsg);
		send_mnt_reply(&mnt->peer, result->status, &result->handle);
	}
	rpc_peer_release(&mnt->peer);
	free(mnt);
}

/* Writes `requested` to `path` in normalized form, with a leading slash. */
static mountstat3
normalize_mount_path(char path[CONFIG_MAX_PATH + 2], const char *requested)
{
	if (snprintf(path, CONFIG_MAX_PATH + 2, "/%s", requested) > CONFIG_MAX_PATH + 1)
		return MNT3ERR_NAMETOOLONG;
	return path_normalize(path + 1) ? MNT3_OK : MNT3ERR_ACCES;
}

/*
 * Returns the part of `requested` below the export's name. Each ".." in that part is kept, because
 * the component before it may be a symbolic link.
 */
static const char *
path_in_export(const struct mnt_call *mnt, const char *requested,
	       const struct config_export *export, char buffer[CONFIG_MAX_PATH + 1])
{
	char normal[CONFIG_MAX_PATH + 1];
	const char *rest;

	snprintf(buffer, CONFIG_MAX_PATH + 1, "%s", requested);
	rest = path_normalize_partial(buffer, 0) ? path_below(buffer, export->name) : NULL;
	if (rest != NULL) {
		/* A path that climbs above the export's root names another NAS directory. */
		snprintf(normal, sizeof(normal), "%s", rest);
		if (path_normalize(normal))
			return rest;
	}
	return path_below(mnt->path, export->name);
}

static bool
is_wanted(void *context)
{
	const struct mnt_call *mnt = context;

	return mnt->peer.conn == NULL || !client_conn_is_closed(mnt->peer.conn);
}

static void
handle_mnt(const struct incoming_call *incoming, const char *requested)
{
	struct mnt_call *mnt = NEW(struct mnt_call);
	struct path_walk_result failure = { .status = normalize_mount_path(mnt->path, requested) };
	const struct config *config = incoming->front->shared.active->config;
	const struct config_export *export = NULL;

	mnt->front = incoming->front;
	mnt->peer = *incoming->peer;
	rpc_peer_hold(&mnt->peer);
	if (failure.status == MNT3_OK)
		export = config_find_export(config, mnt->path);
	if (export != NULL) {
		char buffer[CONFIG_MAX_PATH + 1];

		mount_resolve_start(
			incoming->front, &incoming->front->exports[export - config->exports],
			path_in_export(mnt, requested, export, buffer), incoming->caller,
			(struct mount_resolve_options){ .is_wanted = is_wanted }, on_resolved, mnt);
		return;
	}
	snprintf(mnt->path, sizeof(mnt->path), "%s", requested);
	failure.errmsg = "the conf file has no such export";
	if (failure.status == MNT3_OK)
		failure.status = MNT3ERR_NOENT;
	on_resolved(mnt, &failure);
}

/*
 * A `path` of NULL stands for all. umount.nfs unmounts once it has the reply, so the reply is
 * delayed until the process of kernel_helper.h no longer keeps the mount busy.
 */
static void
handle_umnt(const struct incoming_call *incoming, const char *path)
{
	const struct front_shared *shared = &incoming->front->shared;
	const struct config *config = shared->active->config;
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];
	struct iovec reply = { head, rpc_reply_format(head, incoming->peer->xid,
						      (struct rpc_status){ 0 }) };
	int64_t delay = 0;

	update_mounts(shared->mount_server, path, false);
	for (size_t i = 0; i < config->export_count; i++) {
		const char *rest = path != NULL ? path_below(path, config->exports[i].name) : NULL;
		int64_t leave_time;

		if (path != NULL && rest == NULL)
			continue;
		mounted_paths_release(shared->active->exports[i].mounts, rest);
		leave_time = kernel_cache_pause(shared->active->exports[i].kernel);
		if (leave_time > delay)
			delay = leave_time;
	}
	if (delay == 0 || !delayed_reply_add(incoming->front, incoming->peer, &reply, delay))
		rpc_peer_send_reply(incoming->peer, &(struct encoded_reply){ .head = reply });
}

static void
handle_mnt_or_umnt(const struct incoming_call *incoming)
{
	char path[CONFIG_MAX_PATH + 2];
	struct call call;

	if (!call_decode(&call, &procs[PROC_MNT], incoming->record, incoming->header.size)) {
		rpc_peer_send_status(incoming->peer,
				     (struct rpc_status){ .result = RPC_RESULT_GARBAGE_ARGS });
	} else if (incoming->header.procedure == MOUNT3_MNT) {
		handle_mnt(incoming, call.args.mnt);
	} else if (normalize_mount_path(path, call.args.mnt) == MNT3_OK) {
		handle_umnt(incoming, path);
	} else {
		rpc_peer_send_status(incoming->peer, (struct rpc_status){ 0 });
	}
	call_clear(&call);
}

/* XDR encodes a list as a boolean before each entry, and FALSE at the end. */
static void
encode_more(ZDR *zdr, bool_t more)
{
	zdr_bool(zdr, &more);
}

static void
encode_mounts(ZDR *zdr, struct mount_server *server)
{
	pthread_mutex_lock(&server->lock);
	for (size_t i = 0; i < MOUNT_LIST_MAX; i++) {
		char *path = server->paths[i];

		if (path == NULL)
			continue;
		encode_more(zdr, TRUE);
		zdr_name(zdr, &(char *){ client_name });
		zdr_dirpath(zdr, &path);
	}
	pthread_mutex_unlock(&server->lock);
}

static void
encode_export(ZDR *zdr, char *path)
{
	struct groupnode *clients = &(struct groupnode){ client_name, NULL };

	encode_more(zdr, TRUE);
	zdr_dirpath(zdr, &path);
	zdr_groups(zdr, &clients);
}

/* Lists the NAS's exports below a prefix by the paths that mount them, as far as there is room. */
static void
encode_below_prefix(ZDR *zdr, const struct front_export *front_export, const struct config *config)
{
	const struct config_export *export = front_export->export->config;
	const char *name = strcmp(export->name, "/") != 0 ? export->name : "";
	size_t count;
	char *const *paths = export_index_below(&front_export->nas_exports,
						path_below(export->path, "/"), &count);

	for (size_t i = 0; i < count && zdr_getpos(zdr) + 2 * ENTRY_SIZE <= WIRE_MAX_DATA; i++) {
		char path[CONFIG_MAX_PATH + 1];

		if (snprintf(path, sizeof(path), "%s/%s", name,
			     path_below(paths[i], export->path)) < (int)sizeof(path) &&
		    config_find_export(config, path) == export)
			encode_export(zdr, path);
	}
}

static bool
is_served_prefix(const struct export *export)
{
	return export_is_prefix(export) && !export->config->retired;
}

static void
encode_exports(ZDR *zdr, const struct front *front)
{
	const struct config *config = front->shared.active->config;

	for (size_t i = 0; i < config->export_count; i++)
		if (!config->exports[i].retired && !export_is_prefix(front->exports[i].export))
			encode_export(zdr, config->exports[i].name);
	for (size_t i = 0; i < config->export_count; i++)
		if (is_served_prefix(front->exports[i].export))
			encode_below_prefix(zdr, &front->exports[i], config);
}

static void
send_list(const struct front *front, const struct rpc_peer *peer, uint32_t procedure)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];
	struct buffer *list = must(buffer_new(WIRE_MAX_DATA));
	struct encoded_reply encoded = { 0 };
	ZDR zdr;

	zdrmem_create(&zdr, list->data, list->size, ZDR_ENCODE);
	if (procedure == MOUNT3_DUMP)
		encode_mounts(&zdr, front->shared.mount_server);
	else
		encode_exports(&zdr, front);
	encode_more(&zdr, FALSE);

	encoded.record = must(buffer_resize(list, zdr_getpos(&zdr)));
	encoded.head =
		(struct iovec){ head, rpc_reply_format(head, peer->xid, (struct rpc_status){ 0 }) };
	encoded.tail = (struct iovec){ encoded.record->data, encoded.record->size };
	rpc_peer_send_reply(peer, &encoded);
	buffer_release(encoded.record);
}

/*
 * Fetches the NAS's export list for the next prefix, or replies after the last. `result` is that of
 * the previous prefix, and is NULL if the call must be dropped.
 */
static void
list_next_prefix(void *context, const struct path_walk_result *result)
{
	struct export_call *call = context;
	struct front *front = call->front;

	while (result != NULL && call->next_export < front->shared.active->config->export_count) {
		struct front_export *front_export = &front->exports[call->next_export++];
		struct credential root;

		if (!is_served_prefix(front_export->export))
			continue;
		credential_init_root(&root);
		mount_resolve_start(front, front_export, "", &root,
				    (struct mount_resolve_options){ .list_only = true },
				    list_next_prefix, call);
		return;
	}
	if (result != NULL)
		send_list(front, &call->peer, MOUNT3_EXPORT);
	front->shared.mount_server->waiting_export_calls--;
	rpc_peer_release(&call->peer);
	free(call);
}

static void
handle_export(const struct incoming_call *incoming)
{
	struct mount_server *server = incoming->front->shared.mount_server;
	struct export_call *call;

	if (server->waiting_export_calls++ >= MAX_WAITING_EXPORT_CALLS) {
		server->waiting_export_calls--;
		send_list(incoming->front, incoming->peer, MOUNT3_EXPORT);
		return;
	}
	call = NEW(struct export_call);
	*call = (struct export_call){ incoming->front, *incoming->peer, 0 };
	rpc_peer_hold(&call->peer);
	list_next_prefix(call, &(struct path_walk_result){ .status = MNT3_OK });
}

void
mount_server_dispatch(const struct incoming_call *incoming)
{
	switch (incoming->header.procedure) {
	case MOUNT3_MNT:
	case MOUNT3_UMNT:
		handle_mnt_or_umnt(incoming);
		break;
	case MOUNT3_UMNTALL:
		handle_umnt(incoming, NULL);
		break;
	case MOUNT3_DUMP:
		send_list(incoming->front, incoming->peer, MOUNT3_DUMP);
		break;
	default:
		handle_export(incoming);
	}
}
