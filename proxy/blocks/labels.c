#include "proxy/blocks/labels.h"

#include <endian.h>
#include <stdlib.h>
#include <xxhash.h>

#include "nfs/path.h"
#include "proxy/base/memory.h"

/* Where no rule says otherwise, /export/datasets/imagenet is taken for a dataset. */
#define GROUP_DEPTH 2

struct subtree {
	struct lineage top;
	unsigned group_depth;
	size_t export;
	bool cache, prefetch;
};

struct labels {
	const struct config *config;
	const struct export *exports;
	struct subtree subtrees[INDEX_MAX_ACCOUNTS]; /* by account */

	/* Each export's account, followed by those of its rules as its volume numbers them. */
	uint16_t accounts[INDEX_MAX_ACCOUNTS];
	size_t first[CONFIG_MAX_EXPORTS + 1];
};

static void
add_rule(struct labels *labels, size_t number, struct index *index)
{
	const struct config_rule *rule = &labels->config->rules[number];
	const struct export *export = &labels->exports[rule->export];
	struct lineage top = lineage_of_path(path_below(rule->path, export->config->name));

	labels->subtrees[number] =
		(struct subtree){ top,
				  lineage_depth(top) > 0 ? lineage_depth(top) + 1 : GROUP_DEPTH,
				  rule->export, rule->cache, rule->prefetch };
	index->accounts[number] =
		(struct account){ .quota = rule->quota, .tier = rule->tier, .export = export->id };
}

struct labels *
labels_new(const struct config *config, const struct export *exports, struct index *index)
{
	struct labels *labels = NEW(struct labels);
	size_t count = 0;

	labels->config = config;
	labels->exports = exports;
	for (size_t i = 0; i < config->export_count; i++) {
		size_t own = config->rule_count + i;

		labels->subtrees[own] = (struct subtree){ .group_depth = GROUP_DEPTH,
							  .export = i,
							  .cache = config->exports[i].cache,
							  .prefetch = config->exports[i].prefetch };
		index->accounts[own].export = exports[i].id;
		labels->accounts[count++] = (uint16_t)own;
		for (size_t rule = 0; rule < config->rule_count; rule++) {
			if (config->rules[rule].export == i) {
				add_rule(labels, rule, index);
				labels->accounts[count++] = (uint16_t)rule;
			}
		}
		labels->first[i + 1] = count;
	}
	return labels;
}

void
labels_free(struct labels *labels)
{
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
label_in(const struct labels *labels, uint16_t account, struct lineage lineage)
{
	struct lineage tree = lineage_cut(lineage, labels->subtrees[account].group_depth);

	return (struct label){ lineage, account,
			       XXH3_64bits_withSeed(&tree, sizeof(tree), account) % REUSE_GROUPS };
}

struct label
labels_of_view(const struct labels *labels, const struct export *export,
	       const struct file_view *view)
{
	return label_in(labels,
			labels->accounts[labels->first[export - labels->exports] + view->rule],
			view->lineage);
}

bool
labels_recall(const struct labels *labels, uint32_t export_id, struct lineage lineage,
	      struct label *label)
{
	size_t export = 0;
	uint16_t best;

	while (labels->exports[export].id != export_id)
		if (++export == labels->config->export_count)
			return false;
	best = labels->accounts[labels->first[export]];
	for (size_t i = labels->first[export] + 1; i < labels->first[export + 1]; i++) {
		struct lineage top = labels->subtrees[labels->accounts[i]].top;

		if (lineage_within(lineage, top) &&
		    lineage_depth(top) >= lineage_depth(labels->subtrees[best].top))
			best = labels->accounts[i];
	}
	*label = label_in(labels, best, lineage);
	return labels->subtrees[best].cache || !lineage_is_known(lineage) ||
	       lineage_depth(lineage) == LINEAGE_DEPTH;
}

bool
labels_prefetch(const struct labels *labels, const struct label *label)
{
	return labels->subtrees[label->account].prefetch;
}
