#include "proxy/link/shared_link.h"

#include <openssl/ssl.h>
#include <sys/param.h>

void
shared_link_init(struct shared_link *link, unsigned index)
{
	link->index = index;
	pthread_mutex_init(&link->lock, NULL);
}

void
shared_link_clear(struct shared_link *link)
{
	SSL_CTX_free(link->tls.context);
	pthread_mutex_destroy(&link->lock);
}

void
shared_link_set_endpoints(struct shared_link *link, const struct endpoints *endpoints)
{
	pthread_mutex_lock(&link->lock);
	link->endpoints = *endpoints;
	pthread_mutex_unlock(&link->lock);
}

struct endpoints
shared_link_endpoints(struct shared_link *link)
{
	struct endpoints endpoints;

	pthread_mutex_lock(&link->lock);
	endpoints = link->endpoints;
	pthread_mutex_unlock(&link->lock);
	return endpoints;
}

void
shared_link_set_tls(struct shared_link *link, const struct tls_peer *tls)
{
	if (tls->context != NULL)
		SSL_CTX_up_ref(tls->context);
	pthread_mutex_lock(&link->lock);
	SSL_CTX_free(link->tls.context);
	link->tls = *tls;
	link->tls_generation++;
	pthread_mutex_unlock(&link->lock);
}

struct tls_peer
shared_link_tls(struct shared_link *link)
{
	struct tls_peer tls;

	pthread_mutex_lock(&link->lock);
	tls = link->tls;
	pthread_mutex_unlock(&link->lock);
	return tls;
}

static void
add_report(struct shared_link *link, enum link_error error, int64_t opened_at, const char *reason)
{
	pthread_mutex_lock(&link->lock);
	if (error > link->report.error) {
		errmsg_set(&link->report.reason, "%s", reason);
		link->report.error = error;
		link->has_report = true;
	}
	link->report.opened_at = MAX(link->report.opened_at, opened_at);
	pthread_mutex_unlock(&link->lock);
}

void
shared_link_report_error(struct shared_link *link, enum link_error error, const char *reason)
{
	add_report(link, error, 0, reason);
}

void
shared_link_report_closed(struct shared_link *link, int64_t opened_at, const char *reason)
{
	add_report(link, LINK_ERROR_CLOSED, opened_at, reason);
}

bool
shared_link_take_report(struct shared_link *link, struct link_report *report)
{
	if (!link->has_report)
		return false;
	pthread_mutex_lock(&link->lock);
	*report = link->report;
	link->report.error = LINK_ERROR_NONE;
	link->report.opened_at = 0;
	link->has_report = false;
	pthread_mutex_unlock(&link->lock);
	return true;
}
