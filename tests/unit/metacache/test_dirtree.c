/* Tests how directories get their rules, and what a rename, refresh or drop covers. */
#include "metacache/dirtree.h"
#include "tests/unit/nfs/check.h"

enum {
	EXPORT_TTL = 10,
	SETS_TTL = 20,
	LIVE_TTL = 5,
	ROOT_KEY = 1
};

static const struct subtree_rule rules[] = { { "a/sets", { true, SETS_TTL, 1 } },
					     { "a/sets/live", { true, LIVE_TTL, 1 } } };
static struct mem_account account = { .limit = 1 << 20 };
static struct dirtree tree;
static struct meta_dir *held[32];
static size_t held_count;

static void
open_tree(void)
{
	assert_true(dirtree_init(&tree, &account, (struct meta_policy){ true, EXPORT_TTL, 1 },
				 rules, COUNT(rules)));
	assert_true(dirtree_set_root(&tree, ROOT_KEY));
}

static void
close_tree(void)
{
	while (held_count > 0)
		dirtree_release(&tree, held[--held_count]);
	assert_int_equal(tree.dirs.count, 1);
	dirtree_clear(&tree);
	assert_int_equal(account.used, 0);
}

static struct meta_dir *
attach(uint64_t key, struct meta_dir *parent, const char *name)
{
	return held[held_count++] = dirtree_attach(&tree, key, parent, name, strlen(name), 1);
}

static int64_t
ttl_of(const struct meta_dir *dir)
{
	return dir->policy->ttl;
}

static void
the_deepest_rule_holds_for_whole_names_only(void **state)
{
	struct meta_dir *a, *sets;

	(void)state;
	open_tree();
	a = attach(2, tree.root, "a");
	sets = attach(3, a, "sets");
	assert_int_equal(ttl_of(a), EXPORT_TTL);
	assert_int_equal(ttl_of(sets), SETS_TTL);
	assert_int_equal(ttl_of(attach(4, sets, "live")), LIVE_TTL);
	assert_int_equal(ttl_of(attach(5, attach(6, sets, "x"), "live")), SETS_TTL);
	assert_int_equal(ttl_of(attach(7, a, "set")), EXPORT_TTL);
	assert_int_equal(ttl_of(attach(8, a, "sets2")), EXPORT_TTL);
	assert_int_equal(ttl_of(attach(9, tree.root, "sets")), EXPORT_TTL);
	close_tree();
}

static void
a_rename_moves_the_whole_subtree(void **state)
{
	struct meta_dir *inner;

	(void)state;
	open_tree();
	inner = attach(4, attach(3, attach(2, NULL, ""), "sets"), "x");
	assert_ptr_equal(inner->policy, &tree.strictest);
	assert_int_equal(ttl_of(inner), LIVE_TTL);
	attach(2, tree.root, "a");
	assert_int_equal(ttl_of(inner), SETS_TTL);
	attach(2, NULL, "");
	assert_int_equal(ttl_of(inner), SETS_TTL);
	attach(2, tree.root, "b");
	assert_int_equal(ttl_of(inner), EXPORT_TTL);
	close_tree();
}

static void
no_cycle_is_made(void **state)
{
	struct meta_dir *outer, *inner;

	(void)state;
	open_tree();
	outer = attach(2, tree.root, "a");
	inner = attach(3, outer, "sets");
	attach(2, outer, "self");
	attach(ROOT_KEY, inner, "root");
	assert_ptr_equal(outer->parent, tree.root);
	assert_null(tree.root->parent);
	attach(2, inner, "turned");
	assert_ptr_equal(outer->parent, inner);
	assert_ptr_equal(inner->parent, &tree.disconnected);
	assert_ptr_equal(outer->policy, &tree.strictest);
	close_tree();
}

static void
a_mark_covers_the_subtree_and_disconnected_dirs(void **state)
{
	struct meta_dir *a, *inner, *b, *disconnected, *linked;

	(void)state;
	open_tree();
	a = attach(2, tree.root, "a");
	inner = attach(3, a, "sets");
	b = attach(4, tree.root, "b");
	disconnected = attach(5, NULL, "");
	linked = dirtree_hardlink_dir(&tree, a, b);
	assert_int_equal(ttl_of(linked), EXPORT_TTL);
	assert_ptr_equal(dirtree_hardlink_dir(&tree, inner, b), &tree.disconnected);
	dirtree_mark(&tree, 2, true, 99);
	assert_true(inner->dropped_at == 99 && disconnected->dropped_at == 99 &&
		    linked->dropped_at == 99);
	assert_true(b->refreshed_at == 0 && tree.root->refreshed_at == 0);
	assert_int_equal(attach(6, inner, "later")->refreshed_at, 99);
	close_tree();
}

static void
a_mount_point_shares_the_rules_and_marks_of_its_path(void **state)
{
	struct meta_dir *hidden, *beside, *nested, *live;

	(void)state;
	open_tree();
	hidden = attach(3, attach(2, tree.root, "a"), "sets");
	beside = attach(4, hidden->parent, "set");
	assert_true(dirtree_add_mount_point(&tree, 13, "a/sets", 1));
	nested = held[held_count++] = dirtree_find(&tree, 13);
	live = attach(14, nested, "live");
	assert_true(ttl_of(nested) == SETS_TTL && ttl_of(live) == LIVE_TTL);

	dirtree_mark(&tree, 2, false, 50);
	assert_int_equal(live->refreshed_at, 50);
	dirtree_mark(&tree, 13, false, 60);
	assert_true(hidden->refreshed_at == 60 && beside->refreshed_at == 50);
	dirtree_mark(&tree, 4, false, 70);
	assert_int_equal(nested->refreshed_at, 60);

	dirtree_unset_root(&tree, 80);
	assert_true(dirtree_set_root(&tree, 21));
	dirtree_remove_mount_point(&tree, 13);
	assert_true(dirtree_add_mount_point(&tree, 13, "a/sets", 80));
	assert_true(ttl_of(nested) == SETS_TTL && ttl_of(hidden) == LIVE_TTL);
	dirtree_remove_mount_point(&tree, 13);
	close_tree();
}

static void
a_removed_mount_point_is_still_marked_and_can_move(void **state)
{
	struct meta_dir *a, *nested, *found;

	(void)state;
	open_tree();
	a = attach(2, tree.root, "a");
	assert_true(dirtree_add_mount_point(&tree, 13, "a/sets", 1));
	nested = held[held_count++] = dirtree_find(&tree, 13);
	dirtree_remove_mount_point(&tree, 13);
	dirtree_mark(&tree, 2, false, 50);
	assert_true(ttl_of(nested) == SETS_TTL && nested->refreshed_at == 50);

	assert_true(dirtree_add_mount_point(&tree, 13, "b/sets", 60));
	assert_true(ttl_of(nested) == EXPORT_TTL && nested->refreshed_at == 60);
	dirtree_remove_mount_point(&tree, 13);

	found = attach(3, a, "sets");
	assert_true(dirtree_add_mount_point(&tree, 3, "link", 70));
	assert_int_equal(ttl_of(found), SETS_TTL);
	dirtree_remove_mount_point(&tree, 3);
	close_tree();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_deepest_rule_holds_for_whole_names_only),
		cmocka_unit_test(a_rename_moves_the_whole_subtree),
		cmocka_unit_test(no_cycle_is_made),
		cmocka_unit_test(a_removed_mount_point_is_still_marked_and_can_move),
		cmocka_unit_test(a_mark_covers_the_subtree_and_disconnected_dirs),
		cmocka_unit_test(a_mount_point_shares_the_rules_and_marks_of_its_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
