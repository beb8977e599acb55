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

/* These bound one round: the bytes deleted, the lines read, and the values deleted. */
#define MAX_BYTES_TO_FREE (UINT64_C(256) << 20)
#define MAX_LINES 16384
#define MAX_DELETIONS 4096

/* A round is costly, so it deletes at least this share of the node, which lasts for a while. */
#define MIN_SHARE_TO_FREE 200

/* After a round that frees nothing, the pause doubles, up to this many probe intervals. */
#define MAX_BACKOFF_INTERVALS 30

/* A node runs one metadump at a time, so a refused round is tried again soon. */
#define BUSY_RETRY_DELAY (200 * MILLISECOND)
#define MAX_BUSY_RETRIES 5

/* A value with less time left is no file data that lasts, and soon goes by itself. */
#define MIN_TTL_LEFT 60

enum evictor_state {
	EVICTOR_IDLE,
	EVICTOR_LISTING,
	EVICTOR_LISTED, /* the deletions are ready to be sent */
	EVICTOR_DELETING,
	EVICTOR_DELETED,
};

struct memcached_evictor {
	struct memcached *memcached;
	struct memcached_node *node;
	const struct memcached_eviction *policy;
	enum evictor_state state;
	int64_t backoff, resume_at;
	unsigned busy_retries;

	/* These describe the round in progress. */
	struct kv_conn *conn;
	struct kv_request request;
	bool refused;
	uint64_t node_time, wanted, found;
	unsigned lines, deletions;
	FILE *commands; /* writes to `text` */
	char *text;
	size_t text_size;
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

uint64_t
memcached_evictor_check_line(const struct memcached_reply *line,
			     const struct memcached_eviction *policy, uint64_t now,
			     char key[MEMCACHED_KEY_SIZE])
{
	uint64_t ttl = (uint64_t)(policy->ttl / SECOND), expires, size;

	if (strncmp(line->line, "key=", strlen("key=")) != 0 ||
	    !memcached_reply_number(line, "exp=", &expires) ||
	    !memcached_reply_number(line, "size=", &size) || expires < now + MIN_TTL_LEFT ||
	    expires - now > ttl ||
	    ttl - (expires - now) <= (uint64_t)(policy->min_age / SECOND) + 1)
		return 0;
	if (!decode_key(line->line + strlen("key="), key) ||
	    strncmp(key, policy->prefix, strlen(policy->prefix)) != 0)
		return 0;
	return MIN(size, MEMCACHED_MAX_VALUE);
}

static void
advance(struct memcached_evictor *evictor, enum evictor_state state)
{
	evictor->state = state;
	event_active(evictor->memcached->monitor_timer, EV_TIMEOUT, 0);
}

static void
on_dump_line(struct kv_request *request, const void *argument)
{
	struct memcached_evictor *evictor =
		CONTAINER_OF(request, struct memcached_evictor, request);
	const struct memcached_reply *line = argument;
	char key[MEMCACHED_KEY_SIZE];
	uint64_t size;

	if (evictor->state != EVICTOR_LISTING)
		return;
	if (line == NULL || !memcached_reply_continues(line)) {
		evictor->refused = line != NULL && memcached_reply_is(line, "BUSY");
		advance(evictor, EVICTOR_LISTED);
		return;
	}
	size = memcached_evictor_check_line(line, evictor->policy, evictor->node_time, key);
	if (size > 0) {
		fprintf(evictor->commands, "delete %s noreply\r\n", key);
		evictor->found += size;
		evictor->deletions++;
	}
	if (++evictor->lines == MAX_LINES || evictor->deletions == MAX_DELETIONS ||
	    evictor->found >= evictor->wanted)
		advance(evictor, EVICTOR_LISTED);
}

static void
on_deleted(struct kv_request *request, const void *reply)
{
	struct memcached_evictor *evictor =
		CONTAINER_OF(request, struct memcached_evictor, request);

	(void)reply;
	if (evictor->state == EVICTOR_DELETING)
		advance(evictor, EVICTOR_DELETED);
}

/* The probe and the clients judge the node. A round that fails just frees nothing. */
static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	(void)context, (void)state, (void)errmsg, (void)busy;
}

static void
disconnect(struct memcached_evictor *evictor)
{
	if (evictor->conn != NULL)
		kv_conn_free(evictor->conn);
	evictor->conn = NULL;
}

/* A metadump occupies its connection, and is stopped by closing that. */
static void
send_on_new_conn(struct memcached_evictor *evictor, const char *text,
		 void (*on_reply)(struct kv_request *, const void *))
{
	struct memcached *memcached = evictor->memcached;
	struct memcached_node_info info = memcached_node_info(memcached, evictor->node);

	evictor->conn = memcached_conn_new(memcached->base, &info.address, &memcached->timeout,
					   on_conn_failed, NULL);
	evictor->request = (struct kv_request){ .bytes = (char *)text,
						.size = strlen(text),
						.extra_timeout = SECOND,
						.on_reply = on_reply };
	kv_conn_send(evictor->conn, &evictor->request);
}

static void
start_round(struct memcached_evictor *evictor, int64_t now)
{
	struct memcached_node *node = evictor->node;
	uint64_t wanted = atomic_exchange(&node->bytes_to_free, 0);

	evictor->wanted =
		MIN(MAX(wanted, node->usage.limit / MIN_SHARE_TO_FREE), MAX_BYTES_TO_FREE);
	evictor->node_time =
		node->probe->stats.time + (uint64_t)((now - node->probe->stats_at) / SECOND);
	evictor->found = evictor->lines = evictor->deletions = 0;
	evictor->commands = must(open_memstream(&evictor->text, &evictor->text_size));
	evictor->state = EVICTOR_LISTING;
	send_on_new_conn(evictor, "lru_crawler metadump all\r\n", on_dump_line);
}

/* Only the final no-op is answered. */
static void
delete_listed(struct memcached_evictor *evictor)
{
	disconnect(evictor);
	fputs("mn\r\n", evictor->commands);
	fflush(evictor->commands);
	evictor->state = evictor->found > 0 ? EVICTOR_DELETING : EVICTOR_DELETED;
	if (evictor->found > 0)
		send_on_new_conn(evictor, evictor->text, on_deleted);
}

static void
end_round(struct memcached_evictor *evictor)
{
	evictor->state = EVICTOR_IDLE;
	disconnect(evictor);
	fclose(evictor->commands);
	free(evictor->text);
}

static void
schedule_next_round(struct memcached_evictor *evictor, int64_t now)
{
	int64_t interval = memcached_probe_interval(evictor->memcached);
	struct memcached_node *node = evictor->node;

	if (evictor->found > 0) {
		evictor->backoff = evictor->busy_retries = 0;
		node->probe->probed_at = 0;
	} else if (evictor->refused && evictor->busy_retries++ < MAX_BUSY_RETRIES) {
		evictor->resume_at = now + BUSY_RETRY_DELAY;
		node->bytes_to_free += evictor->wanted;
	} else {
		evictor->busy_retries = 0;
		evictor->backoff = MIN(MAX(2 * evictor->backoff, interval / 4),
				       MAX_BACKOFF_INTERVALS * interval);
		evictor->resume_at = now + evictor->backoff;
		node->eviction_paused_until = evictor->resume_at;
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
	if (evictor->state == EVICTOR_LISTED)
		delete_listed(evictor);
	if (evictor->state == EVICTOR_DELETED) {
		end_round(evictor);
		schedule_next_round(evictor, now);
	} else if (evictor->state == EVICTOR_IDLE && node->bytes_to_free > 0 &&
		   now >= evictor->resume_at && node->probe->stats_at != 0 &&
		   !node->probe->in_flight && memcached_node_is_in_use(memcached, node)) {
		start_round(evictor, now);
	}
}

void
memcached_evictor_free(struct memcached_evictor *evictor)
{
	if (evictor != NULL && evictor->state != EVICTOR_IDLE)
		end_round(evictor);
	free(evictor);
}
