#include "proxy/blocks/label.h"

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/path.h"
#include "nfs/version.h"
#include "proxy/lib/memory.h"

/* Without a rule, a group lies this deep: /export/datasets/imagenet is taken for one dataset. */
#define GROUP_DEPTH 2

/* A label_subtree is the part of an export that one rule covers, or the whole export. */
struct label_subtree {
	struct path_digest top;
	unsigned group_depth;
	size_t export;
	bool is_rule, cache, prefetch;
	bool active;
};

struct label_table {
	struct block_index *index;
	const struct export *exports;

	/* This is for label_from_path(), whose callers do not pause for an update. */
	pthread_mutex_t lock;
	size_t export_count, subtree_count;
	struct label_subtree subtrees[BLOCKS_MAX_ACCOUNTS]; /* indexed by account */

	/*
	 * For each export, this lists its own account and then those of its rules, in the order of
	 * file_view's `rule`. The list of export i begins at first[i].
	 */
	uint16_t accounts[BLOCKS_MAX_ACCOUNTS];
	size_t first[CONFIG_MAX_EXPORTS + 1];
};

/* `number` counts the rules first, and then the exports. */
static struct label_subtree
subtree_of(const struct config *config, size_t number)
{
	const struct config_export *export;
	const struct config_rule *rule;
	struct path_digest top;

	if (number >= config->rule_count) {
		export = &config->exports[number - config->rule_count];
		return (struct label_subtree){ .group_depth = GROUP_DEPTH,
					       .export = number - config->rule_count,
					       .cache = export->cache,
					       .prefetch = export->prefetch };
	}
	rule = &config->rules[number];
	top = path_digest_of_path(path_below(rule->path, config->exports[rule->export].name));
	return (struct label_subtree){ .top = top,
				       .group_depth = path_digest_depth(top) > 0
							      ? path_digest_depth(top) + 1
							      : GROUP_DEPTH,
				       .export = rule->export,
				       .is_rule = true,
				       .cache = rule->cache,
				       .prefetch = rule->prefetch };
}

/* These are the ways in which an account can suit a subtree, from the best to the worst. */
enum account_match {
	MATCH_SUBTREE,
	MATCH_EXPORT,
	MATCH_UNUSED,
	MATCH_ANY,
	MATCH_COUNT,
};

/*
 * Cached files keep their account's number across a reload. So a subtree should get the account
 * that it had before, or else the best one that is left.
 */
static bool
account_matches(const struct label_table *labels, size_t account,
		const struct label_subtree *wanted, enum account_match match)
{
	const struct label_subtree *current = &labels->subtrees[account];

	if (current->active || (account < labels->subtree_count) == (match == MATCH_UNUSED))
		return false;
	if (match == MATCH_SUBTREE &&
	    (current->is_rule != wanted->is_rule || !path_digest_equal(current->top, wanted->top)))
		return false;
	return match > MATCH_EXPORT || current->export == wanted->export;
}

static void
assign_account(struct label_table *labels, size_t account, const struct config *config,
	       size_t number)
{
	const struct config_rule *rule =
		number < config->rule_count ? &config->rules[number] : NULL;
	struct quota_account *settings = &labels->index->accounts[account];
	struct label_subtree *subtree = &labels->subtrees[account];

	*subtree = subtree_of(config, number);
	subtree->active = true;
	labels->subtree_count = MAX(labels->subtree_count, account + 1);
	settings->quota = rule != NULL ? rule->quota : CONFIG_UNLIMITED;
	settings->tier = rule != NULL ? rule->tier : TIER_ANY;
	settings->rule = rule != NULL ? rule->name : NULL;
	settings->export = labels->exports[subtree->export].id;
}

static void
assign_accounts(struct label_table *labels, const struct config *config, uint16_t *accounts)
{
	bool assigned[BLOCKS_MAX_ACCOUNTS] = { false };

	for (enum account_match match = 0; match < MATCH_COUNT; match++) {
		for (size_t i = 0; i < config->rule_count + config->export_count; i++) {
			struct label_subtree wanted = subtree_of(config, i);

			for (uint16_t account = 0; account < BLOCKS_MAX_ACCOUNTS && !assigned[i];
			     account++) {
				if ((assigned[i] =
					     account_matches(labels, account, &wanted, match))) {
					assign_account(labels, account, config, i);
					accounts[i] = account;
				}
			}
		}
	}
}

void
label_table_update(struct label_table *labels, const struct config *config)
{
	uint16_t accounts[BLOCKS_MAX_ACCOUNTS] = { 0 };
	size_t count = 0;

	pthread_mutex_lock(&labels->lock);
	for (size_t i = 0; i < labels->subtree_count; i++)
		labels->subtrees[i].active = false;
	assign_accounts(labels, config, accounts);
	for (size_t i = 0; i < labels->subtree_count; i++) {
		if (!labels->subtrees[i].active) {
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

struct label_table *
label_table_new(const struct config *config, const struct export *exports,
		struct block_index *index)
{
	struct label_table *labels = NEW(struct label_table);

	labels->index = index;
	labels->exports = exports;
	pthread_mutex_init(&labels->lock, NULL);
	label_table_update(labels, config);
	return labels;
}

void
label_table_free(struct label_table *labels)
{
	pthread_mutex_destroy(&labels->lock);
	free(labels);
}

uint64_t
label_file_key(const struct export *export, const nfs_fh3 *handle)
{
	return XXH3_64bits_withSeed(handle->data.data_val, handle->data.data_len, export->id);
}

uint64_t
label_file_version(const fattr3 *attributes)
{
	char packed[VERSION_PACKED_SIZE];

	version_pack(packed, attributes);
	return XXH3_64bits(packed, sizeof(packed));
}

static struct file_label
make_label(const struct label_table *labels, uint16_t account, struct path_digest digest)
{
	struct path_digest tree =
		path_digest_truncate(digest, labels->subtrees[account].group_depth);

	return (struct file_label){
		digest, account, XXH3_64bits_withSeed(&tree, sizeof(tree), account) % REUSE_GROUPS
	};
}

struct file_label
label_from_view(const struct label_table *labels, const struct export *export,
		const struct file_view *view)
{
	return make_label(labels,
			  labels->accounts[labels->first[export - labels->exports] + view->rule],
			  view->digest);
}

/*
 * Picks the deepest rule that contains `digest`. If the digest is unknown or was cut off at
 * PATH_DIGEST_DEPTH, the true rule may differ, so the file counts as cacheable.
 */
static bool
find_label(const struct label_table *labels, uint32_t export_id, struct path_digest digest,
	   struct file_label *label)
{
	size_t export = 0;
	uint16_t best;

	while (labels->exports[export].id != export_id)
		if (++export == labels->export_count)
			return false;
	best = labels->accounts[labels->first[export]];
	for (size_t i = labels->first[export] + 1; i < labels->first[export + 1]; i++) {
		struct path_digest top = labels->subtrees[labels->accounts[i]].top;

		if (path_digest_is_within(digest, top) &&
		    path_digest_depth(top) >= path_digest_depth(labels->subtrees[best].top))
			best = labels->accounts[i];
	}
	*label = make_label(labels, best, digest);
	return labels->subtrees[best].cache || !path_digest_is_known(digest) ||
	       path_digest_depth(digest) == PATH_DIGEST_DEPTH;
}

bool
label_from_path(struct label_table *labels, uint32_t export_id, struct path_digest digest,
		struct file_label *label)
{
	bool cached;

	pthread_mutex_lock(&labels->lock);
	cached = find_label(labels, export_id, digest, label);
	pthread_mutex_unlock(&labels->lock);
	return cached;
}

bool
label_allows_prefetch(const struct label_table *labels, const struct file_label *label)
{
	return labels->subtrees[label->account].prefetch;
}
