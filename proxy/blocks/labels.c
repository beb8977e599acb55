#include "proxy/blocks/labels.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/path.h"
#include "proxy/base/memory.h"

/* Where no rule says otherwise, /export/datasets/imagenet is taken for a dataset. */
#define GROUP_DEPTH 2

struct subtree {
	struct path_digest top;
	unsigned group_depth;
	size_t export;
	bool is_rule, cache, prefetch;
	bool in_force;
};

struct labels {
	struct index *index;
	const struct export *exports;

	/* An update holds it, and so do the threads that do not pause for one. */
	pthread_mutex_t lock;
	size_t export_count, subtree_count;
	struct subtree subtrees[BLOCKS_MAX_ACCOUNTS]; /* by account */

	/* Each export's account, followed by those of its rules as its volume numbers them. */
	uint16_t accounts[BLOCKS_MAX_ACCOUNTS];
	size_t first[CONFIG_MAX_EXPORTS + 1];
};

/* The rules come first, and then the exports. */
static struct subtree
subtree_of(const struct config *config, size_t number)
{
	const struct config_export *export;
	const struct config_rule *rule;
	struct path_digest top;

	if (number >= config->rule_count) {
		export = &config->exports[number - config->rule_count];
		return (struct subtree){ .group_depth = GROUP_DEPTH,
					 .export = number - config->rule_count,
					 .cache = export->cache,
					 .prefetch = export->prefetch };
	}
	rule = &config->rules[number];
	top = path_digest_of_path(path_below(rule->path, config->exports[rule->export].name));
	return (struct subtree){ .top = top,
				 .group_depth = path_digest_depth(top) > 0
							? path_digest_depth(top) + 1
							: GROUP_DEPTH,
				 .export = rule->export,
				 .is_rule = true,
				 .cache = rule->cache,
				 .prefetch = rule->prefetch };
}

enum kinship {
	SAME_SUBTREE,
	SAME_EXPORT,
	UNUSED,
	ANY,
	KINSHIPS,
};

/* Files keep their account's number, so a subtree gets the one that it had, or the next best. */
static bool
suits(const struct labels *labels, size_t account, const struct subtree *wanted,
      enum kinship kinship)
{
	const struct subtree *held = &labels->subtrees[account];

	if (held->in_force || (account < labels->subtree_count) == (kinship == UNUSED))
		return false;
	if (kinship == SAME_SUBTREE &&
	    (held->is_rule != wanted->is_rule || !path_digest_equal(held->top, wanted->top)))
		return false;
	return kinship > SAME_EXPORT || held->export == wanted->export;
}

static void
open_account(struct labels *labels, size_t account, const struct config *config, size_t number)
{
	const struct config_rule *rule =
		number < config->rule_count ? &config->rules[number] : NULL;
	struct account *terms = &labels->index->accounts[account];
	struct subtree *subtree = &labels->subtrees[account];

	*subtree = subtree_of(config, number);
	subtree->in_force = true;
	labels->subtree_count = MAX(labels->subtree_count, account + 1);
	terms->quota = rule != NULL ? rule->quota : CONFIG_UNLIMITED;
	terms->tier = rule != NULL ? rule->tier : TIER_ANY;
	terms->rule = rule != NULL ? rule->name : NULL;
	terms->export = labels->exports[subtree->export].id;
}

static void
open_accounts(struct labels *labels, const struct config *config, uint16_t *accounts)
{
	bool opened[BLOCKS_MAX_ACCOUNTS] = { false };

	for (enum kinship kinship = 0; kinship < KINSHIPS; kinship++) {
		for (size_t i = 0; i < config->rule_count + config->export_count; i++) {
			struct subtree wanted = subtree_of(config, i);

			for (uint16_t account = 0; account < BLOCKS_MAX_ACCOUNTS && !opened[i];
			     account++) {
				if ((opened[i] = suits(labels, account, &wanted, kinship))) {
					open_account(labels, account, config, i);
					accounts[i] = account;
				}
			}
		}
	}
}

void
labels_update(struct labels *labels, const struct config *config)
{
	uint16_t accounts[BLOCKS_MAX_ACCOUNTS] = { 0 };
	size_t count = 0;

	pthread_mutex_lock(&labels->lock);
	for (size_t i = 0; i < labels->subtree_count; i++)
		labels->subtrees[i].in_force = false;
	open_accounts(labels, config, accounts);
	for (size_t i = 0; i < labels->subtree_count; i++) {
		if (!labels->subtrees[i].in_force) {
			labels->index->accounts[i].quota = CONFIG_UNLIMITED;
			labels->index->accounts[i].rule = NULL;
		}
	}
	for (size_t i = 0; i < config->export_count; i++) {
		labels->accounts[count++] = accounts[config->rule_count + i];
		for (size_t rule = 0; rule < config->rule_count; rule++)
			if (config->rules[rule].export == i)
				labels->accounts[count++] = accounts[rule];
		labels->first[i + 1] = count;
	}
	labels->export_count = config->export_count;
	pthread_mutex_unlock(&labels->lock);
}

struct labels *
labels_new(const struct config *config, const struct export *exports, struct index *index)
{
	struct labels *labels = NEW(struct labels);

	labels->index = index;
	labels->exports = exports;
	pthread_mutex_init(&labels->lock, NULL);
	labels_update(labels, config);
	return labels;
}

void
labels_free(struct labels *labels)
{
	pthread_mutex_destroy(&labels->lock);
	free(labels);
}

uint64_t
label_file(const struct export *export, const nfs_fh3 *handle)
{
	return XXH3_64bits_withSeed(handle->data.data_val, handle->data.data_len, export->id);
}

static uint64_t
time_word(nfstime3 time)
{
	return htobe64((uint64_t)time.seconds << 32 | time.nseconds);
}

uint64_t
label_version(const fattr3 *attributes)
{
	uint64_t words[] = { htobe64(attributes->fileid), htobe64(attributes->size),
			     time_word(attributes->mtime), time_word(attributes->ctime) };

	return XXH3_64bits(words, sizeof(words));
}

static struct label
label_in(const struct labels *labels, uint16_t account, struct path_digest path_digest)
{
	struct path_digest tree =
		path_digest_truncate(path_digest, labels->subtrees[account].group_depth);

	return (struct label){ path_digest, account,
			       XXH3_64bits_withSeed(&tree, sizeof(tree), account) % REUSE_GROUPS };
}

struct label
labels_of_view(const struct labels *labels, const struct export *export,
	       const struct file_view *view)
{
	return label_in(labels,
			labels->accounts[labels->first[export - labels->exports] + view->rule],
			view->digest);
}

static bool
recall(const struct labels *labels, uint32_t export_id, struct path_digest path_digest,
       struct label *label)
{
	size_t export = 0;
	uint16_t best;

	while (labels->exports[export].id != export_id)
		if (++export == labels->export_count)
			return false;
	best = labels->accounts[labels->first[export]];
	for (size_t i = labels->first[export] + 1; i < labels->first[export + 1]; i++) {
		struct path_digest top = labels->subtrees[labels->accounts[i]].top;

		if (path_digest_is_within(path_digest, top) &&
		    path_digest_depth(top) >= path_digest_depth(labels->subtrees[best].top))
			best = labels->accounts[i];
	}
	*label = label_in(labels, best, path_digest);
	return labels->subtrees[best].cache || !path_digest_is_known(path_digest) ||
	       path_digest_depth(path_digest) == PATH_DIGEST_DEPTH;
}

bool
labels_recall(struct labels *labels, uint32_t export_id, struct path_digest path_digest,
	      struct label *label)
{
	bool cached;

	pthread_mutex_lock(&labels->lock);
	cached = recall(labels, export_id, path_digest, label);
	pthread_mutex_unlock(&labels->lock);
	return cached;
}

bool
labels_prefetch(const struct labels *labels, const struct label *label)
{
	return labels->subtrees[label->account].prefetch;
}
