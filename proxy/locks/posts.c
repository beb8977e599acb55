#include "proxy/locks/posts.h"

#include <stdlib.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

/* For which a lock manager may fail on a link that works, before that is reported. A first
 * attempt to connect is always waited out. */
#define TOLERANCE (4 * SECOND)

/* One lock is checked so often, as a NAS can forget locks and keep its connections. */
#define AUDIT_INTERVAL (2 * SECOND)

static size_t
index_of(const struct desk *desk, const struct export *export)
{
	return (size_t)(export - desk->service->exports);
}

static uint64_t
bit_of(const struct post *post)
{
	const struct export *export = desk_export(post->desk, post->export);

	return export != NULL ? UINT64_C(1) << index_of(post->desk, export) : 0;
}

bool
post_is_proven(const struct post *post)
{
	return (post->desk->proven & bit_of(post)) != 0;
}

void
post_check_all(struct post *post)
{
	struct holding *holding;

	TAILQ_FOREACH(holding, &post->holdings, at_post) {
		for (size_t i = 0; i < holding->held.count; i++)
			ranges_put(&holding->unchecked, holding->held.each[i]);
		if (holding->check == CHECK_CONFIRM)
			holding->check = CHECK_TEST;
		holding->auditing = false;
		holding_poke(holding);
	}
}

/* A connection that broke may mean a NAS that restarted. */
static void
on_line_changed(struct line *line)
{
	struct post *post = CONTAINER_OF(line, struct post, line);
	char server[ADDRESS_TEXT_SIZE];

	if (line->ready) {
		if (post->warned)
			log_info("the lock manager at %s answers",
				 address_format(&line->endpoints.server, server));
		post->desk->proven |= bit_of(post);
		post->failing_since = 0;
		post->refusing = post->warned = post->blind = false;
	}
	post_check_all(post);
}

struct post *
posts_get(struct desk *desk, uint32_t export, const struct endpoints *endpoints)
{
	struct post *post;

	LIST_FOREACH(post, &desk->posts, entry)
		if (post->export == export &&
		    address_equal(&post->line.endpoints.server, &endpoints->server) &&
		    address_equal(&post->line.endpoints.local, &endpoints->local))
			return post;
	post = NEW(struct post);
	post->desk = desk;
	post->export = export;
	post->line.base = desk->base;
	post->line.endpoints = *endpoints;
	post->line.changed = on_line_changed;
	TAILQ_INIT(&post->holdings);
	LIST_INSERT_HEAD(&desk->posts, post, entry);
	return post;
}

bool
post_is_on(const struct post *post, const struct monitored_link *watch)
{
	const struct endpoints *ours = &post->line.endpoints, *its = &watch->entry->endpoints;

	return watch->entry->server != NULL && watch->monitor->export->id == post->export &&
	       address_equal(&its->server, &ours->server) &&
	       (its->local.any.sa_family == AF_UNSPEC || address_equal(&its->local, &ours->local));
}

/* NULL if its link has left the conf file. */
static const struct monitored_link *
watch_of(const struct post *post, const struct export *export)
{
	const struct monitor *monitor;

	if (export == NULL)
		return NULL;
	monitor = post->desk->monitors[index_of(post->desk, export)];
	for (unsigned place = 0; place < monitor->table.count; place++)
		if (post_is_on(post, monitor->mlinks[place]))
			return monitor->mlinks[place];
	return NULL;
}

static struct post *
find_anchored(const struct desk *desk, uint32_t export)
{
	struct post *post;

	LIST_FOREACH(post, &desk->posts, entry)
		if (post->export == export && post->anchors > 0)
			break;
	return post;
}

/* The first in the conf file, so that all hosts tend to meet on one node. */
static const struct monitored_link *
first_link_up(const struct monitor *monitor, uint32_t node)
{
	const struct monitored_link *reserve = NULL, *held_out = NULL;

	for (unsigned place = 0; place < monitor->table.count; place++) {
		const struct monitored_link *watch = monitor->mlinks[place];

		if (watch->entry->server == NULL ||
		    (node != NODE_ANY && watch->entry->node != node))
			continue;
		if (node != NODE_ANY && held_out == NULL && health_is_held_down(&watch->health))
			held_out = watch;
		if (watch->health.state != LINK_UP)
			continue;
		if (watch->admin_state == LINK_ADMIN_ENABLED)
			return watch;
		if (reserve == NULL && (node != NODE_ANY || watch->max_use > LINK_USE_COMMIT_ONLY))
			reserve = watch;
	}
	return reserve != NULL ? reserve : held_out;
}

struct post *
posts_choose(struct desk *desk, uint32_t id)
{
	const struct export *export = desk_export(desk, id);
	struct post *anchored = find_anchored(desk, id);
	const struct monitored_link *watch = anchored != NULL ? watch_of(anchored, export) : NULL;

	if (export == NULL || (anchored != NULL && watch == NULL))
		return anchored;
	watch = first_link_up(desk->monitors[index_of(desk, export)],
			      watch != NULL ? watch->entry->node : NODE_ANY);
	if (watch == NULL)
		return NULL;
	return posts_get(desk, id,
			 &(struct endpoints){ .local = watch->prober.local,
					      .server = watch->entry->endpoints.server });
}

bool
post_takes_new(const struct post *post)
{
	return posts_choose(post->desk, post->export) == post;
}

void
post_connect(struct post *post, int64_t now)
{
	const struct export *export = desk_export(post->desk, post->export);

	line_tend(&post->line, export != NULL ? export->config->lock_port : CONFIG_AUTO, now);
}

static void
audit(struct post *post, int64_t now)
{
	struct holding *holding = TAILQ_FIRST(&post->holdings);

	if (holding == NULL || now - post->audited_at < AUDIT_INTERVAL)
		return;
	TAILQ_REMOVE(&post->holdings, holding, at_post);
	TAILQ_INSERT_TAIL(&post->holdings, holding, at_post);
	if (holding->held.count == 0 || holding->unchecked.count > 0 ||
	    holding->activity != ACTIVITY_NONE)
		return;
	post->audited_at = now;
	ranges_put(&holding->unchecked, holding->held.each[0]);
	holding->auditing = true;
	holding_poke(holding);
}

static void
judge_failure(struct post *post, int64_t now)
{
	char server[ADDRESS_TEXT_SIZE];

	if (post->failing_since == 0)
		post->failing_since = now;
	if (post->warned || now - post->failing_since < TOLERANCE || post->line.back_off == 0)
		return;
	post->warned = true;
	post->refusing = !post_is_proven(post);
	log_warning("%s: no lock manager at %s (%s); locks there %s",
		    ESCAPED(desk_export_name(post->desk, post->export)),
		    address_format(&post->line.endpoints.server, server), post->line.trouble.text,
		    post->refusing ? "fail with ENOLCK" : "wait");
	post_check_all(post);
}

static void
tend(struct post *post, int64_t now)
{
	const struct monitored_link *watch = watch_of(post, desk_export(post->desk, post->export));

	post->cut_off = watch != NULL && watch->health.state != LINK_UP &&
			watch->health.state != LINK_SUSPECT && !health_is_held_down(&watch->health);
	if (post->cut_off) {
		line_hang_up(&post->line, "the link is down");
		post->failing_since = 0;
		post->refusing = post->warned = false;
		return;
	}
	post_connect(post, now);
	if (post->line.ready)
		audit(post, now);
	else
		judge_failure(post, now);
}

static void
free_post(struct post *post)
{
	line_hang_up(&post->line, "");
	LIST_REMOVE(post, entry);
	free(post);
}

void
posts_tick(struct desk *desk, bool eager, int64_t now)
{
	const struct config *config = desk->service->config;
	struct post *post, *next;

	LIST_FOREACH(post, &desk->posts, entry)
		post->chosen = false;
	for (size_t i = 0; eager && i < config->export_count; i++)
		if (!config->exports[i].retired &&
		    (post = posts_choose(desk, desk->service->exports[i].id)) != NULL)
			post->chosen = true;
	for (post = LIST_FIRST(&desk->posts); post != NULL; post = next) {
		next = LIST_NEXT(post, entry);
		if (post->chosen || !TAILQ_EMPTY(&post->holdings))
			tend(post, now);
		else
			free_post(post);
	}
}

void
posts_hang_up(struct desk *desk)
{
	struct post *post;

	LIST_FOREACH(post, &desk->posts, entry)
		line_hang_up(&post->line, "");
}

void
posts_clear(struct desk *desk)
{
	for (struct post *post = LIST_FIRST(&desk->posts), *next; post != NULL; post = next) {
		next = LIST_NEXT(post, entry);
		free_post(post);
	}
}
