#include "proxy/init/survey.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/resolver.h"
#include "proxy/link/mountd.h"
#include "proxy/tls/tls_context.h"

#define RESOLVE_TIME_LIMIT (10 * SECOND)

/* A NAS lists exports that this host may not mount, and logs each refusal. */
#define MAX_EXPORTS_TRIED 64

static void
fail_link(struct survey_link *link, const char *reason)
{
	link->result = SURVEY_FAILED;
	errmsg_set(&link->errmsg, "%s", reason);
	rpc_client_close(&link->client);
}

static bool
wait_or_fail(struct survey_link *link)
{
	if (!rpc_client_wait(&link->client))
		fail_link(link, link->client.errmsg.text);
	return link->result == SURVEY_SAME;
}

static bool
has_address(const struct survey *survey, const union address *address)
{
	for (size_t i = 0; i < survey->link_count; i++)
		if (address_equal(&survey->links[i].client.endpoints.server, address))
			return true;
	return false;
}

static void
add_link(struct survey *survey, const struct config_export *export,
	 const struct config_server *server, struct endpoints endpoints)
{
	struct survey_link *link;
	char text[ADDRESS_TEXT_SIZE];

	if (survey->link_count == CONFIG_MAX_LINKS)
		return;
	link = &survey->links[survey->link_count++];
	link->client.base = survey->base;
	link->client.endpoints = endpoints;
	link->port = (uint16_t)(export->port);
	link->mount_port = (uint16_t)(export->mount_port);
	link->tls.context = survey->tls;
	link->tls.alpn_optional = export->tls_alpn == ALPN_OPTIONAL;
	snprintf(link->tls.name, sizeof(link->tls.name), "%s",
		 export->tls_name != NULL ? export->tls_name
					  : host_list_format_server(server, text));
}

static bool
resolve(const struct config_server *server, struct address_search *search, struct errmsg *errmsg)
{
	*search = (struct address_search){ 0 };
	if (server->host != NULL)
		return resolver_find_addresses(server->host, RESOLVE_TIME_LIMIT, search, errmsg);
	search->addresses[search->count++] = server->address;
	return true;
}

static bool
add_server(struct survey *survey, const struct config_export *export,
	   const struct config_server *server, struct errmsg *errmsg)
{
	struct address_search search;

	if (!resolve(server, &search, errmsg))
		return false;
	for (size_t i = 0; i < search.count; i++) {
		struct endpoints endpoints = { .server = search.addresses[i] };

		if (has_address(survey, &endpoints.server))
			continue;
		if (export->local_count == 0)
			add_link(survey, export, server, endpoints);
		for (size_t j = 0; j < export->local_count; j++) {
			endpoints.local = export->locals[j];
			if (endpoints.local.any.sa_family == endpoints.server.any.sa_family)
				add_link(survey, export, server, endpoints);
		}
	}
	return true;
}

static union proc_args
getport_args(uint32_t program, uint32_t version)
{
	return (union proc_args){ .getport = { program, version, IPPROTO_TCP, 0 } };
}

static void
find_port(struct survey *survey, uint32_t program)
{
	bool nfs = program == NFS_PROGRAM;

	SURVEY_FOREACH_USABLE(link, survey) {
		rpc_client_connect(&link->client, PMAP_PORT, NULL);
		rpc_client_start(&link->client, PROC_GETPORT, getport_args(program, 3));
	}
	SURVEY_FOREACH_USABLE(link, survey) {
		uint32_t port = wait_or_fail(link) ? link->client.reply.results.port : 0;

		if (port != 0 && port <= UINT16_MAX)
			*(nfs ? &link->port : &link->mount_port) = (uint16_t)port;
		else if (link->result == SURVEY_SAME)
			fail_link(link,
				  nfs ? "the NAS's rpcbind lists no NFS version 3 over TCP"
				      : "the NAS's rpcbind lists no MOUNT version 3 over TCP");
	}
}

static struct survey_link *
first_usable(const struct survey *survey)
{
	SURVEY_FOREACH_USABLE(link, survey)
		return link;
	return NULL;
}

static void
check_lock_manager(struct survey *survey)
{
	struct survey_link *link = first_usable(survey);

	if (link != NULL &&
	    rpc_client_call(&link->client, PROC_GETPORT, getport_args(NLM_PROGRAM, NLM_V4)))
		survey->no_lock_manager = link->client.reply.results.port == 0;
}

/* Leaves each link's reply in its client. Returns whether any link has mounted the path. */
static bool
mount_on_all(struct survey *survey, const char *path)
{
	bool mounted = false;

	survey->checked_path = path;
	SURVEY_FOREACH_USABLE(link, survey) {
		rpc_client_connect(&link->client, link->mount_port, NULL);
		rpc_client_start(&link->client, PROC_MNT, (union proc_args){ .mnt = (char *)path });
	}
	SURVEY_FOREACH_USABLE(link, survey)
		if (wait_or_fail(link)) {
			survey->reached_mountd = true;
			mounted = mounted || mountd_status(&link->client.reply) == MNT3_OK;
		}
	return mounted;
}

static void
add_exports_below(struct survey *survey, const struct export_list *list, const char *path)
{
	struct export_index index = { 0 };
	char *const *below;
	size_t count;

	if (!export_index_init(&index, list))
		must(NULL);
	below = export_index_below(&index, path + 1, &count);
	survey->exports = must(calloc(count + 1, sizeof(char *)));
	for (size_t i = 0; i < count; i++)
		if (strlen(below[i]) < MNTPATHLEN &&
		    (i == 0 || strcmp(below[i], below[i - 1]) != 0) &&
		    asprintf(&survey->exports[survey->export_count++], "/%s", below[i]) < 0)
			must(NULL);
	export_index_clear(&index);
}

/* Returns an export below `path` that this host may mount, or NULL. */
static const char *
find_export_below(struct survey *survey, const char *path)
{
	const struct survey_link *link = first_usable(survey);
	struct rpc_client client = { .base = survey->base, .endpoints = link->client.endpoints };
	const char *found = NULL;

	rpc_client_connect(&client, link->mount_port, NULL);
	if (rpc_client_call(&client, PROC_EXPORT, (union proc_args){ 0 }))
		add_exports_below(survey, &client.reply.results.exports, path);
	for (size_t i = 0; found == NULL && i < MIN(survey->export_count, MAX_EXPORTS_TRIED); i++) {
		/* A host's own exports may all be late in the list, so sample the whole of it. */
		char *export = survey->exports[i * MAX(survey->export_count, MAX_EXPORTS_TRIED) /
					       MAX_EXPORTS_TRIED];

		if (rpc_client_call(&client, PROC_MNT, (union proc_args){ .mnt = export }) &&
		    mountd_status(&client.reply) == MNT3_OK)
			found = export;
	}
	rpc_client_close(&client);
	return found;
}

static void
take_root_handle(struct survey_link *link, const char *path)
{
	const struct reply *reply = &link->client.reply;
	struct errmsg errmsg;

	if (mountd_status(reply) == MNT3_OK)
		link->identity.handle = mountd_handle(reply);
	else if (reply->results.mnt.fhs_status == MNT3_OK && mountd_status(reply) == MNT3ERR_ACCES)
		fail_link(link, errmsg_set(&errmsg,
					   "the NAS does not export %s with sec=sys, and Kerberos "
					   "is not supported",
					   ESCAPED(path)));
	else
		fail_link(link, errmsg_set(&errmsg,
					   "the NAS refuses to mount %s (%s); check the path, and "
					   "that it is exported to this host",
					   ESCAPED(path), mountstat3_to_str(mountd_status(reply))));
}

static void
find_root_handles(struct survey *survey, const char *path)
{
	const char *below;

	if (!mount_on_all(survey, path) && survey->reached_mountd &&
	    (below = find_export_below(survey, path)) != NULL)
		mount_on_all(survey, below);
	SURVEY_FOREACH_USABLE(link, survey)
		take_root_handle(link, survey->checked_path);
}

static void
start_on_root(struct survey_link *link, unsigned proc)
{
	rpc_client_start(&link->client, proc,
			 (union proc_args){ .handle = handle_view(&link->identity.handle) });
}

static void
find_identities(struct survey *survey)
{
	SURVEY_FOREACH_USABLE(link, survey) {
		rpc_client_connect(&link->client, link->port, &link->tls);
		start_on_root(link, NFS3_GETATTR);
	}
	SURVEY_FOREACH_USABLE(link, survey) {
		struct reply *reply = &link->client.reply;
		const fattr3 *root;
		struct errmsg errmsg;

		if (!wait_or_fail(link))
			continue;
		if ((root = reply_attributes(reply, &procs[NFS3_GETATTR])) == NULL) {
			fail_link(link,
				  errmsg_set(&errmsg, "the NAS answers %s for the export's root%s",
					     nfsstat3_to_str(reply_status(reply)),
					     reply_status(reply) == NFS3ERR_ACCES
						     ? tls_peer_access_advice(&link->tls)
						     : ""));
			continue;
		}
		link->identity.fsid = root->fsid;
		link->identity.fileid = root->fileid;
	}
}

static void
compare_identities(struct survey *survey)
{
	const struct identity *found[CONFIG_MAX_LINKS] = { 0 }, *elected;

	SURVEY_FOREACH_USABLE(link, survey)
		found[link - survey->links] = &link->identity;
	elected = identity_elect(found, survey->link_count, 0);
	SURVEY_FOREACH_USABLE(link, survey) {
		const char *difference = identity_difference(&link->identity, elected);
		char text[SURVEY_LINK_TEXT_SIZE];

		if (difference == NULL)
			continue;
		link->result = SURVEY_DIFFERENT;
		errmsg_set(&link->errmsg, "it leads to other files than %s does: the %s differs",
			   survey_format_link(CONTAINER_OF(elected, struct survey_link, identity),
					      text),
			   difference);
	}
}

static void
find_limits(struct survey *survey)
{
	SURVEY_FOREACH_USABLE(link, survey)
		start_on_root(link, NFS3_FSINFO);
	SURVEY_FOREACH_USABLE(link, survey) {
		const struct reply *reply = &link->client.reply;

		if (rpc_client_wait(&link->client) && reply_status(reply) == NFS3_OK) {
			link->max_read = reply->results.fsinfo.FSINFO3res_u.resok.rtmax;
			link->max_listing = reply->results.fsinfo.FSINFO3res_u.resok.dtpref;
		}
	}
}

/* The daemon registers with this host's rpcbind, and a section must not lead back to it. */
static bool
includes_this_host(const struct survey *survey)
{
	union address v4 = address_loopback(false, 0), v6 = address_loopback(true, 0);

	return has_address(survey, &v4) || has_address(survey, &v6);
}

bool
survey_run(struct survey *survey, const struct config_export *export, struct errmsg *errmsg)
{
	struct tls_files files = { export->tls_ca, export->tls_cert, export->tls_key };

	*survey = (struct survey){ .base = must(event_base_new()) };
	survey->links = must(calloc(CONFIG_MAX_LINKS, sizeof(*survey->links)));
	if (export->tls && (survey->tls = tls_context_load(&files, errmsg)) == NULL)
		return false;
	for (size_t i = 0; i < export->server_count; i++)
		if (!add_server(survey, export, &export->servers[i], errmsg))
			return false;
	if (export->port == CONFIG_AUTO && includes_this_host(survey)) {
		errmsg_set(errmsg,
			   "localhost is where NFS+ itself listens; give the NAS's addresses");
		return false;
	}

	if (export->port == CONFIG_AUTO)
		find_port(survey, NFS_PROGRAM);
	if (export->mount_port == CONFIG_AUTO)
		find_port(survey, MOUNT_PROGRAM);
	if (export->lock_port == CONFIG_AUTO)
		check_lock_manager(survey);
	find_root_handles(survey, export->path);
	find_identities(survey);
	compare_identities(survey);
	find_limits(survey);
	errmsg_set(errmsg, "no address leads to the export");
	return first_usable(survey) != NULL;
}

void
survey_clear(struct survey *survey)
{
	for (size_t i = 0; i < survey->link_count; i++)
		rpc_client_close(&survey->links[i].client);
	for (size_t i = 0; i < survey->export_count; i++)
		free(survey->exports[i]);
	free(survey->exports);
	free(survey->links);
	SSL_CTX_free(survey->tls);
	event_base_free(survey->base);
}

size_t
survey_count(const struct survey *survey, enum survey_result result)
{
	size_t count = 0;

	for (size_t i = 0; i < survey->link_count; i++)
		count += survey->links[i].result == result;
	return count;
}

bool
survey_includes_host(const struct survey *survey, const char *host)
{
	struct config_server server = { 0 };
	struct address_search search;
	struct errmsg errmsg;

	if (!address_parse(&server.address, host))
		server.host = (char *)host;
	if (!resolve(&server, &search, &errmsg))
		return false;
	for (size_t i = 0; i < search.count; i++)
		SURVEY_FOREACH_USABLE(link, survey)
			if (address_equal(&link->client.endpoints.server, &search.addresses[i]))
				return true;
	return false;
}

const char *
survey_format_link(const struct survey_link *link, char text[SURVEY_LINK_TEXT_SIZE])
{
	const struct endpoints *endpoints = &link->client.endpoints;
	char server[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];

	address_format(&endpoints->local, local);
	snprintf(text, SURVEY_LINK_TEXT_SIZE, "%s%s%s", address_format(&endpoints->server, server),
		 local[0] != '\0' ? " from " : "", local);
	return text;
}
