#include "proxy/memcached/memcached_evictor.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_conn.h"
#include "proxy/memcached/memcached_probe.h"

/*
 * These bound one round. It may read MAX_LINES of the metadump to get past other keys, but stops
 * after MAX_DATA_LINES keys with the policy's prefix.
 */
#define MAX_BYTES_TO_FREE (UINT64_C(256) << 20)
#define MAX_DELETIONS 4096
#define MAX_DATA_LINES 16384
#define MAX_LINES (1 << 20)

#define LOCK_KEY "nfsplus:evictor"
#define LOCK_SECONDS "10"
#define MAX_PAUSE_SECONDS 30

/* A round is costly, so it tries to free at least the node's capacity divided by this. */
#define MIN_FREE_DIVISOR 200

/* After a round that frees nothing, the pause doubles, up to this many probe intervals. */
#define MAX_BACKOFF_INTERVALS 30

/* While another crawl is running, a round is retried after the probe interval divided by this. */
#define BUSY_RETRY_DIVISOR 5

/* A value with fewer seconds left soon expires by itself, so it is not worth deleting. */
#define MIN_TTL_LEFT 60

/*
 * LOCKING, LISTING and DELETING wait for the node. The other states wait for the monitor's next
 * tick.
 */
enum evictor_state {
	EVICTOR_IDLE,
	EVICTOR_LOCKING,
	EVICTOR_LOCKED,
	EVICTOR_LISTING,
	EVICTOR_LISTED,
	EVICTOR_DELETING,
	EVICTOR_FINISHED,
};

struct memcached_evictor {
	struct memcached *memcached;
	struct memcached_node *node;
	const struct memcached_eviction *policy;
	enum evictor_state state;
	int64_t backoff, resume_at;

	struct evictor_round {
		struct kv_conn *conn;
		struct kv_request lock_request, request;
		bool has_lock;
		bool refused; /* the search could not run, so it is retried soon */
		uint64_t node_time, wanted, found;
		unsigned lines, data_lines, deletions;
		FILE *commands; /* writes to `text` */
		char *text;
		size_t text_size;
	} round;
};

/* Anyone who reaches the node can choose a key, so it must be checked before it is sent back. */
static bool
decode_key(const char *encoded, char key[MEMCACHED_KEY_SIZE])
{
	char *word = must(strndup(encoded, strcspn(encoded, " ")));
	size_t length;
	char *decoded = must(evhttp_uridecode(word, 0, &length));
	bool valid = length < MEMCACHED_KEY_SIZE;

	for (size_t i = 0; valid && i < length; i++)
		valid = decoded[i] > ' ' && decoded[i] <= '~';
	if (valid)
		memcpy(key, decoded, length + 1);
	free(decoded);
	free(word);
	return valid;
}

static bool
is_data_line(const struct memcached_reply *line, const struct memcached_eviction *policy,
	     char key[MEMCACHED_KEY_SIZE])
{
	return strncmp(line->line, "key=", strlen("key=")) == 0 &&
	       decode_key(line->line + strlen("key="), key) &&
	       strncmp(key, policy->prefix, strlen(policy->prefix)) == 0;
}

uint64_t
memcached_evictor_check_line(const struct memcached_reply *line,
			     const struct memcached_eviction *policy, uint64_t now,
			     char key[MEMCACHED_KEY_SIZE])
{
	uint64_t ttl = (uint64_t)(policy->ttl / SECOND), expires, size;

	if (!is_data_line(line, policy, key)) {
		key[0] = '\0';
		return 0;
	}
	if (!memcached_reply_number(line, "exp=", &expires) ||
	    !memcached_reply_number(line, "size=", &size) || expires < now + MIN_TTL_LEFT ||
	    expires - now > ttl ||
	    ttl - (expires - now) <= (uint64_t)(policy->min_age / SECOND) + 1)
		return 0;
	return MIN(size, MEMCACHED_MAX_VALUE);
}

static void
advance(struct memcached_evictor *evictor, enum evictor_state state)
{
	evictor->state = state;
	event_active(evictor->memcached->monitor_timer, EV_TIMEOUT, 0);
}

/*
 * The host that has created the lock gets the flag W. Any other gets the lock's value, which is
 * empty during a round, and "-" if the last round found nothing idle.
 */
static void
on_lock_reply(struct kv_request *request, const void *argument)
{
	struct evictor_round *round = CONTAINER_OF(request, struct evictor_round, lock_request);
	const struct memcached_reply *reply = argument;

	round->has_lock =
		reply != NULL && reply->value != NULL && strstr(reply->line, " W") != NULL;
	round->refused = !round->has_lock && (reply == NULL || reply->size == 0);
}

static void
on_stats_line(struct kv_request *request, const void *argument)
{
	struct memcached_evictor *evictor =
		CONTAINER_OF(request, struct memcached_evictor, round.request);
	const struct memcached_reply *line = argument;
	struct evictor_round *round = &evictor->round;
	const char *text;

	if (evictor->state != EVICTOR_LOCKING)
		return;
	if (line == NULL || !memcached_reply_continues(line)) {
		round->refused |= line == NULL;
		advance(evictor, round->has_lock ? EVICTOR_LOCKED : EVICTOR_FINISHED);
	} else if ((text = memcached_reply_stat(line, "time")) != NULL) {
		memcached_parse_number(text, &round->node_time);
	} else if ((text = memcached_reply_stat(line, "lru_crawler_running")) != NULL) {
		round->refused |= round->has_lock && strcmp(text, "0") != 0;
	}
}

static void
on_dump_line(struct kv_request *request, const void *argument)
{
	struct memcached_evictor *evictor =
		CONTAINER_OF(request, struct memcached_evictor, round.request);
	const struct memcached_reply *line = argument;
	struct evictor_round *round = &evictor->round;
	char key[MEMCACHED_KEY_SIZE];
	uint64_t size;

	if (evictor->state != EVICTOR_LISTING)
		return;
	if (line == NULL || !memcached_reply_continues(line)) {
		round->refused = line != NULL && memcached_reply_is(line, "BUSY");
		advance(evictor, EVICTOR_LISTED);
		return;
	}
	size = memcached_evictor_check_line(line, evictor->policy, round->node_time, key);
	if (size > 0)
		fprintf(round->commands, "delete %s noreply\r\n", key);
	round->found += size;
	round->deletions += size > 0;
	round->data_lines += key[0] != '\0';
	if (++round->lines == MAX_LINES || round->data_lines == MAX_DATA_LINES ||
	    round->deletions == MAX_DELETIONS || round->found >= round->wanted)
		advance(evictor, EVICTOR_LISTED);
}

static void
on_deleted(struct kv_request *request, const void *reply)
{
	struct memcached_evictor *evictor =
		CONTAINER_OF(request, struct memcached_evictor, round.request);

	(void)reply;
	if (evictor->state == EVICTOR_DELETING)
		advance(evictor, EVICTOR_FINISHED);
}

/* The probe and the clients judge the node. A round that fails just frees nothing. */
static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	(void)context, (void)state, (void)errmsg, (void)busy;
}

/* Each step has a connection of its own, because a metadump is stopped by closing that. */
static void
begin_step(struct memcached_evictor *evictor, enum evictor_state state)
{
	struct memcached *memcached = evictor->memcached;
	struct memcached_node_info info = memcached_node_info(memcached, evictor->node);

	if (evictor->round.conn != NULL)
		kv_conn_free(evictor->round.conn);
	evictor->round.conn = memcached_conn_new(memcached->base, &info.address,
						 &memcached->timeout, on_conn_failed, NULL);
	evictor->state = state;
}

static void
send_text(struct evictor_round *round, struct kv_request *request, const char *text,
	  void (*on_reply)(struct kv_request *, const void *))
{
	*request = (struct kv_request){ .bytes = (char *)text,
					.size = strlen(text),
					.extra_timeout = 2 * SECOND,
					.on_reply = on_reply };
	kv_conn_send(round->conn, request);
}

static void
start_round(struct memcached_evictor *evictor)
{
	struct evictor_round *round = &evictor->round;
	struct memcached_node *node = evictor->node;
	uint64_t wanted = atomic_exchange(&node->bytes_to_free, 0);

	wanted = MAX(wanted, node->usage.limit / MIN_FREE_DIVISOR);
	*round = (struct evictor_round){ .wanted = MIN(wanted, MAX_BYTES_TO_FREE) };
	round->commands = must(open_memstream(&round->text, &round->text_size));
	begin_step(evictor, EVICTOR_LOCKING);
	send_text(round, &round->lock_request, "mg " LOCK_KEY " v N" LOCK_SECONDS "\r\n",
		  on_lock_reply);
	send_text(round, &round->request, "stats\r\n", on_stats_line);
}

static int64_t
next_backoff(const struct memcached_evictor *evictor)
{
	int64_t interval = memcached_probe_interval(evictor->node->probe);

	return MIN(MAX(2 * evictor->backoff, interval / 4), MAX_BACKOFF_INTERVALS * interval);
}

/* Sends the deletions, and releases the lock. Only the final no-op is answered. */
static void
delete_listed(struct memcached_evictor *evictor)
{
	struct evictor_round *round = &evictor->round;
	int pause = (int)MIN(next_backoff(evictor) / SECOND, MAX_PAUSE_SECONDS);

	if (round->found == 0 && !round->refused && pause > 0)
		fprintf(round->commands, "set " LOCK_KEY " 0 %d 1 noreply\r\n-\r\n", pause);
	else
		fputs("delete " LOCK_KEY " noreply\r\n", round->commands);
	fputs("mn\r\n", round->commands);
	fflush(round->commands);
	begin_step(evictor, EVICTOR_DELETING);
	send_text(round, &round->request, round->text, on_deleted);
}

static void
end_round(struct memcached_evictor *evictor)
{
	evictor->state = EVICTOR_IDLE;
	kv_conn_free(evictor->round.conn);
	fclose(evictor->round.commands);
	free(evictor->round.text);
}

static void
schedule_next_round(struct memcached_evictor *evictor, int64_t now)
{
	struct memcached_node *node = evictor->node;

	if (evictor->round.found > 0) {
		evictor->backoff = 0;
		node->probe->probed_at = 0;
	} else if (evictor->round.refused) {
		evictor->resume_at =
			now + memcached_probe_interval(node->probe) / BUSY_RETRY_DIVISOR;
	} else {
		evictor->backoff = next_backoff(evictor);
		node->eviction_paused_until = evictor->resume_at = now + evictor->backoff;
	}
}

void
memcached_evictor_tick(struct memcached *memcached, struct memcached_node *node,
		       const struct memcached_eviction *policy, int64_t now)
{
	struct memcached_evictor *evictor = node->evictor;

	if (evictor == NULL) {
		if (node->bytes_to_free == 0)
			return;
		evictor = node->evictor = NEW(struct memcached_evictor);
		*evictor = (struct memcached_evictor){ memcached, node, policy,
						       .state = EVICTOR_IDLE };
	}
	if (evictor->state == EVICTOR_LOCKED && !evictor->round.refused) {
		begin_step(evictor, EVICTOR_LISTING);
		send_text(&evictor->round, &evictor->round.request, "lru_crawler metadump all\r\n",
			  on_dump_line);
	} else if (evictor->state == EVICTOR_LOCKED || evictor->state == EVICTOR_LISTED) {
		delete_listed(evictor);
	} else if (evictor->state == EVICTOR_FINISHED) {
		end_round(evictor);
		schedule_next_round(evictor, now);
	} else if (evictor->state == EVICTOR_IDLE && node->bytes_to_free > 0 &&
		   now >= evictor->resume_at && !node->probe->in_flight &&
		   memcached_node_is_in_use(memcached, node)) {
		start_round(evictor);
	}
}

void
memcached_evictor_free(struct memcached_evictor *evictor)
{
	if (evictor != NULL && evictor->state != EVICTOR_IDLE)
		end_round(evictor);
	free(evictor);
}
