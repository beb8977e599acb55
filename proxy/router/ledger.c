#include "proxy/router/ledger.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "proxy/base/memory.h"

#define SHARDS 16
#define BUCKETS 128 /* of a shard */
#define MAX_FILES 8192

struct account {
	LIST_ENTRY(account) in_bucket;
	TAILQ_ENTRY(account) by_age;
	struct handle file;
	struct credential writer;
	int64_t touched_at;
	bool recalled; /* since it was last written */
	struct debt *debts;
	size_t debt_count;
};

LIST_HEAD(bucket, account);

struct shard {
	pthread_mutex_t lock;
	struct bucket buckets[BUCKETS];
	TAILQ_HEAD(, account) by_age;
	uint64_t serial;
};

struct ledger {
	_Atomic uint64_t verifier;
	_Atomic size_t files;
	struct shard shards[SHARDS];
};

/* A locked place in the ledger. */
struct place {
	struct shard *shard;
	struct bucket *bucket;
	struct account *account; /* or NULL */
};

struct ledger *
ledger_new(uint64_t verifier)
{
	struct ledger *ledger = NEW(struct ledger);

	ledger->verifier = verifier;
	for (size_t i = 0; i < SHARDS; i++) {
		pthread_mutex_init(&ledger->shards[i].lock, NULL);
		TAILQ_INIT(&ledger->shards[i].by_age);
	}
	return ledger;
}

static void
close_account(struct ledger *ledger, struct shard *shard, struct account *account)
{
	LIST_REMOVE(account, in_bucket);
	TAILQ_REMOVE(&shard->by_age, account, by_age);
	ledger->files--;
	free(account->debts);
	free(account);
}

void
ledger_free(struct ledger *ledger)
{
	for (struct shard *shard = ledger->shards; shard < ledger->shards + SHARDS; shard++) {
		struct account *account, *next;

		for (account = TAILQ_FIRST(&shard->by_age); account != NULL; account = next) {
			next = TAILQ_NEXT(account, by_age);
			close_account(ledger, shard, account);
		}
		pthread_mutex_destroy(&shard->lock);
	}
	free(ledger);
}

uint64_t
ledger_verifier(const struct ledger *ledger)
{
	return ledger->verifier;
}

bool
ledger_full(const struct ledger *ledger)
{
	return ledger->files >= MAX_FILES;
}

static struct place
enter(struct ledger *ledger, const nfs_fh3 *file)
{
	uint64_t hash = handle_hash(file);
	struct place place = { .shard = &ledger->shards[hash % SHARDS] };

	place.bucket = &place.shard->buckets[hash / SHARDS % BUCKETS];
	pthread_mutex_lock(&place.shard->lock);
	LIST_FOREACH(place.account, place.bucket, in_bucket)
		if (handle_is(&place.account->file, file))
			break;
	return place;
}

static void
leave(struct place place)
{
	pthread_mutex_unlock(&place.shard->lock);
}

static void
touch(struct shard *shard, struct account *account, int64_t now)
{
	account->touched_at = now;
	TAILQ_REMOVE(&shard->by_age, account, by_age);
	TAILQ_INSERT_TAIL(&shard->by_age, account, by_age);
}

static struct account *
open_account(struct ledger *ledger, struct place place, const nfs_fh3 *file)
{
	struct account *account = NEW(struct account);

	handle_set(&account->file, file);
	LIST_INSERT_HEAD(place.bucket, account, in_bucket);
	TAILQ_INSERT_TAIL(&place.shard->by_age, account, by_age);
	ledger->files++;
	return account;
}

static struct debt *
find_debt(struct account *account, uint32_t node)
{
	for (size_t i = 0; account != NULL && i < account->debt_count; i++)
		if (account->debts[i].node == node)
			return &account->debts[i];
	return NULL;
}

/* If our verifier has changed since, the client will write that data again as it is. */
static void
declare_lost(struct ledger *ledger, const struct debt *debt)
{
	uint64_t acknowledged = debt->our_verifier;

	atomic_compare_exchange_strong(&ledger->verifier, &acknowledged, acknowledged + 1);
}

uint64_t
ledger_wrote(struct ledger *ledger, const nfs_fh3 *file, const struct credential *writer,
	     uint32_t node, uint64_t node_verifier, int64_t now)
{
	struct place place = enter(ledger, file);
	struct account *account =
		place.account != NULL ? place.account : open_account(ledger, place, file);
	struct debt *debt = find_debt(account, node);
	uint64_t verifier;

	if (debt == NULL) {
		account->debts =
			must(reallocarray(account->debts, account->debt_count + 1, sizeof(*debt)));
		debt = &account->debts[account->debt_count++];
	} else if (debt->node_verifier != node_verifier) {
		declare_lost(ledger, debt);
	}
	verifier = ledger->verifier;
	*debt = (struct debt){ node, node_verifier, verifier, ++place.shard->serial };
	account->writer = *writer;
	account->recalled = false;
	touch(place.shard, account, now);
	leave(place);
	return verifier;
}

struct debt *
ledger_debts(struct ledger *ledger, const nfs_fh3 *file, size_t *count)
{
	struct place place = enter(ledger, file);
	struct debt *debts = NULL;

	*count = 0;
	if (place.account != NULL) {
		*count = place.account->debt_count;
		debts = must(calloc(*count, sizeof(*debts)));
		memcpy(debts, place.account->debts, *count * sizeof(*debts));
	}
	leave(place);
	return debts;
}

void
ledger_settle(struct ledger *ledger, const nfs_fh3 *file, const struct debt *debt, bool lost)
{
	struct place place = enter(ledger, file);
	struct account *account = place.account;
	struct debt *current = find_debt(account, debt->node);

	/* A debt that is no longer there was settled by another COMMIT, one way or the other. */
	if (lost && current != NULL)
		declare_lost(ledger, debt);
	if (current != NULL && current->serial == debt->serial) {
		*current = account->debts[--account->debt_count];
		if (account->debt_count == 0)
			close_account(ledger, place.shard, account);
	}
	leave(place);
}

bool
ledger_find_neglected(struct ledger *ledger, int64_t before, int64_t now, struct handle *file,
		      struct credential *writer)
{
	bool found = false;

	for (size_t i = 0; i < SHARDS && !found && ledger->files > 0; i++) {
		struct shard *shard = &ledger->shards[i];
		struct account *oldest;

		pthread_mutex_lock(&shard->lock);
		oldest = TAILQ_FIRST(&shard->by_age);
		found = oldest != NULL && oldest->touched_at < before;
		if (found) {
			*file = oldest->file;
			*writer = oldest->writer;
			touch(shard, oldest, now);
		}
		pthread_mutex_unlock(&shard->lock);
	}
	return found;
}

size_t
ledger_recall(struct ledger *ledger, uint32_t node)
{
	size_t files = 0;

	for (struct shard *shard = ledger->shards; shard < ledger->shards + SHARDS; shard++) {
		pthread_mutex_lock(&shard->lock);
		for (struct account *account = TAILQ_FIRST(&shard->by_age), *next; account != NULL;
		     account = next) {
			next = TAILQ_NEXT(account, by_age);
			if (find_debt(account, node) == NULL)
				continue;
			files++;
			if (account->recalled)
				continue;
			account->recalled = true;
			account->touched_at = INT64_MIN;
			TAILQ_REMOVE(&shard->by_age, account, by_age);
			TAILQ_INSERT_HEAD(&shard->by_age, account, by_age);
		}
		pthread_mutex_unlock(&shard->lock);
	}
	return files;
}
