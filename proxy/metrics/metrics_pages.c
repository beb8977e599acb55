#include "proxy/metrics/metrics_pages.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/metrics/prometheus.h"

#define PLAIN_TYPE "text/plain; charset=utf-8"

/*
 * The main thread also probes the links, so it must not be kept busy with reports. The pages are
 * cached for IDLE_FACTOR times as long as they took to make, but for at most MAX_AGE.
 */
#define IDLE_FACTOR 9
#define MAX_AGE SECOND

struct metrics_pages {
	struct metrics_source source;
	char *metrics_text;
	char *unready_text; /* a line for each export that is down */
	int64_t stale_at;
};

static void
write_unready(json_t *report, FILE *out)
{
	const json_t *exports = json_object_get(report, "exports");

	for (size_t i = 0; i < json_array_size(exports); i++) {
		const char *name, *health;

		if (json_unpack(json_array_get(exports, i), "{s:s, s:s}", "name", &name, "health",
				&health) == 0 &&
		    strcmp(health, "down") == 0)
			fprintf(out, "%s has no link that is up; nfsplus-status says why\n",
				ESCAPED(name));
	}
}

static void
render_page(char **text, void (*write)(json_t *report, FILE *out), json_t *report)
{
	size_t size;
	FILE *out;

	free(*text);
	out = must(open_memstream(text, &size));
	write(report, out);
	fclose(out);
	must(*text);
}

static void
refresh_pages(struct metrics_pages *pages)
{
	int64_t began_at = clock_now(), now;
	json_t *report;

	if (began_at < pages->stale_at)
		return;
	report = pages->source.report(pages->source.context);
	json_object_set_new(report, "workers_alive",
			    json_boolean(pages->source.alive(pages->source.context)));
	render_page(&pages->metrics_text, prometheus_write, report);
	render_page(&pages->unready_text, write_unready, report);
	json_decref(report);
	now = clock_now();
	pages->stale_at = now + MIN(IDLE_FACTOR * (now - began_at), MAX_AGE);
}

/* Each connection serves one request, so that its lifetime can be limited. */
static void
send_page(struct evhttp_request *request, int code, const char *type, const char *text)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", type);
	evhttp_add_header(headers, "Connection", "close");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_send_reply(request, code, NULL, NULL);
}

static void
on_metrics(struct evhttp_request *request, void *argument)
{
	struct metrics_pages *pages = argument;

	refresh_pages(pages);
	send_page(request, HTTP_OK, PROMETHEUS_CONTENT_TYPE, pages->metrics_text);
}

static void
on_livez(struct evhttp_request *request, void *argument)
{
	const struct metrics_pages *pages = argument;

	if (pages->source.alive(pages->source.context))
		send_page(request, HTTP_OK, PLAIN_TYPE, "ok\n");
	else
		send_page(request, HTTP_SERVUNAVAIL, PLAIN_TYPE,
			  "a worker thread is stuck; restart nfsplusd\n");
}

static void
on_readyz(struct evhttp_request *request, void *argument)
{
	struct metrics_pages *pages = argument;

	refresh_pages(pages);
	if (pages->unready_text[0] == '\0')
		send_page(request, HTTP_OK, PLAIN_TYPE, "ok\n");
	else
		send_page(request, HTTP_SERVUNAVAIL, PLAIN_TYPE, pages->unready_text);
}

static void
on_other(struct evhttp_request *request, void *argument)
{
	(void)argument;
	send_page(request, HTTP_NOTFOUND, PLAIN_TYPE,
		  "no such page; there are /metrics, /livez and /readyz\n");
}

struct metrics_pages *
metrics_pages_new(struct evhttp *http, struct metrics_source source)
{
	struct metrics_pages *pages = NEW(struct metrics_pages);

	pages->source = source;
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_cb(http, "/metrics", on_metrics, pages);
	evhttp_set_cb(http, "/livez", on_livez, pages);
	evhttp_set_cb(http, "/readyz", on_readyz, pages);
	evhttp_set_gencb(http, on_other, NULL);
	return pages;
}

void
metrics_pages_free(struct metrics_pages *pages)
{
	free(pages->metrics_text);
	free(pages->unready_text);
	free(pages);
}
