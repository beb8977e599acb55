/*
 * Finds the links of an [export] section, and checks that they lead to the same files. It contacts
 * only the section's servers, and sends no call that changes anything. Only the main thread calls
 * these functions, which block.
 */
#ifndef PROXY_INIT_SURVEY_H
#define PROXY_INIT_SURVEY_H

#include "proxy/core/identity.h"
#include "proxy/init/rpc_client.h"

enum survey_result {
	SURVEY_SAME,      /* the link leads to the files that most links lead to */
	SURVEY_DIFFERENT, /* it leads to other files */
	SURVEY_FAILED,    /* it does not answer, or refuses the mount */
};

struct survey_link {
	struct rpc_client client; /* for SURVEY_SAME, this is connected to NFS */
	struct tls_peer tls;
	uint16_t port, mount_port;
	enum survey_result result;
	struct errmsg errmsg; /* empty for SURVEY_SAME */
	struct identity identity;
	uint32_t max_read, max_listing; /* FSINFO's rtmax and dtpref, or 0 if unknown */

	/* link_speed.h sets these two. They stay 0 if they cannot be measured. */
	int64_t round_trip;
	double read_rate; /* bytes per second */
};

struct survey {
	struct event_base *base;
	SSL_CTX *tls;
	struct survey_link *links;
	size_t link_count;
	bool reached_mountd;  /* some link's mountd has answered */
	bool no_lock_manager; /* rpcbind has said that the NAS serves no NLM */

	/*
	 * If the path is not exported itself, these are the exports below it, in sorted order. The
	 * links are then checked on `checked_path`, which is one that this host may mount.
	 */
	char **exports;
	size_t export_count;
	const char *checked_path;

	double total_read_rate; /* of all links at once, from link_speed.h; or 0 */
};

/*
 * Returns false, and sets `errmsg`, if a name has no address or no link leads to any files. In each
 * case the caller must use survey_clear().
 */
bool survey_run(struct survey *survey, const struct config_export *export, struct errmsg *errmsg);
void survey_clear(struct survey *survey);

size_t survey_count(const struct survey *survey, enum survey_result result);

/*
 * Returns whether `host` is, or resolves to, the address of a usable link. It does not contact it.
 */
bool survey_includes_host(const struct survey *survey, const char *host);

/* Writes the link's server address, and its local address if the section sets one. */
#define SURVEY_LINK_TEXT_SIZE (2 * ADDRESS_TEXT_SIZE + sizeof(" from "))
const char *survey_format_link(const struct survey_link *link, char text[SURVEY_LINK_TEXT_SIZE]);

/* Iterates over the links that have not failed or differed. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is declared here */
#define SURVEY_FOREACH_USABLE(link, survey)                                                        \
	for (struct survey_link *link = (survey)->links;                                           \
	     (link) < (survey)->links + (survey)->link_count; (link)++)                            \
		if ((link)->result == SURVEY_SAME)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
