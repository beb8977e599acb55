#include "metacache/places.h"
#include "tests/unit/nfs/check.h"

enum {
	EXPORT_TTL = 10,
	SETS_TTL = 20,
	LIVE_TTL = 5,
	ROOT_KEY = 1
};

static const struct subtree_rule rules[] = { { "a/sets", { true, SETS_TTL, 1 } },
					     { "a/sets/live", { true, LIVE_TTL, 1 } } };
static struct room room = { .limit = 1 << 20 };
static struct tree tree;
static struct place *held[32];
static size_t held_count;

static void
open_tree(void)
{
	assert_true(tree_init(&tree, &room, (struct policy){ true, EXPORT_TTL, 1 }, rules,
			      COUNT(rules)));
	assert_true(tree_set_root(&tree, ROOT_KEY));
}

static void
close_tree(void)
{
	while (held_count > 0)
		place_release(&tree, held[--held_count]);
	assert_int_equal(tree.places.count, 1);
	tree_clear(&tree);
	assert_int_equal(room.used, 0);
}

static struct place *
put(uint64_t key, struct place *parent, const char *name)
{
	return held[held_count++] = tree_settle(&tree, key, parent, name, strlen(name), 1);
}

static int64_t
ttl_of(const struct place *place)
{
	return place->policy->ttl;
}

static void
the_deepest_rule_holds_for_whole_names_only(void **state)
{
	struct place *a, *sets;

	(void)state;
	open_tree();
	a = put(2, tree.root, "a");
	sets = put(3, a, "sets");
	assert_int_equal(ttl_of(a), EXPORT_TTL);
	assert_int_equal(ttl_of(sets), SETS_TTL);
	assert_int_equal(ttl_of(put(4, sets, "live")), LIVE_TTL);
	assert_int_equal(ttl_of(put(5, put(6, sets, "x"), "live")), SETS_TTL);
	assert_int_equal(ttl_of(put(7, a, "set")), EXPORT_TTL);
	assert_int_equal(ttl_of(put(8, a, "sets2")), EXPORT_TTL);
	assert_int_equal(ttl_of(put(9, tree.root, "sets")), EXPORT_TTL);
	close_tree();
}

static void
a_move_takes_all_below_along(void **state)
{
	struct place *inner;

	(void)state;
	open_tree();
	inner = put(4, put(3, put(2, NULL, ""), "sets"), "x");
	assert_ptr_equal(inner->policy, &tree.strictest);
	assert_int_equal(ttl_of(inner), LIVE_TTL);
	put(2, tree.root, "a");
	assert_int_equal(ttl_of(inner), SETS_TTL);
	put(2, NULL, "");
	assert_int_equal(ttl_of(inner), SETS_TTL);
	put(2, tree.root, "b");
	assert_int_equal(ttl_of(inner), EXPORT_TTL);
	close_tree();
}

static void
no_cycle_is_made(void **state)
{
	struct place *outer, *inner;

	(void)state;
	open_tree();
	outer = put(2, tree.root, "a");
	inner = put(3, outer, "sets");
	put(2, outer, "self");
	put(ROOT_KEY, inner, "root");
	assert_ptr_equal(outer->parent, tree.root);
	assert_null(tree.root->parent);
	put(2, inner, "turned");
	assert_ptr_equal(outer->parent, inner);
	assert_ptr_equal(inner->parent, &tree.limbo);
	assert_ptr_equal(outer->policy, &tree.strictest);
	close_tree();
}

static void
a_mark_covers_the_subtree_and_whatever_may_be_in_it(void **state)
{
	struct place *a, *inner, *b, *lost, *linked;

	(void)state;
	open_tree();
	a = put(2, tree.root, "a");
	inner = put(3, a, "sets");
	b = put(4, tree.root, "b");
	lost = put(5, NULL, "");
	linked = tree_common_place(&tree, a, b);
	assert_int_equal(ttl_of(linked), EXPORT_TTL);
	assert_ptr_equal(tree_common_place(&tree, inner, b), &tree.limbo);
	tree_mark(&tree, 2, true, 99);
	assert_true(inner->dropped_at == 99 && lost->dropped_at == 99 && linked->dropped_at == 99);
	assert_true(b->refreshed_at == 0 && tree.root->refreshed_at == 0);
	assert_int_equal(put(6, inner, "later")->refreshed_at, 99);
	close_tree();
}

static void
a_mount_point_shares_the_rules_and_marks_of_its_path(void **state)
{
	struct place *hidden, *beside, *nested, *live;

	(void)state;
	open_tree();
	hidden = put(3, put(2, tree.root, "a"), "sets");
	beside = put(4, hidden->parent, "set");
	tree_set_mount_points(&tree, &(struct mount_point){ 13, "a/sets" }, 1, 1);
	nested = held[held_count++] = tree_find(&tree, 13);
	live = put(14, nested, "live");
	assert_true(ttl_of(nested) == SETS_TTL && ttl_of(live) == LIVE_TTL);

	tree_mark(&tree, 2, false, 50);
	assert_int_equal(live->refreshed_at, 50);
	tree_mark(&tree, 13, false, 60);
	assert_true(hidden->refreshed_at == 60 && beside->refreshed_at == 50);
	tree_mark(&tree, 4, false, 70);
	assert_int_equal(nested->refreshed_at, 60);

	tree_unset_root(&tree, 80);
	assert_true(tree_set_root(&tree, 21));
	tree_set_mount_points(&tree, &(struct mount_point){ 13, "a/sets" }, 1, 80);
	assert_true(ttl_of(nested) == SETS_TTL && ttl_of(hidden) == LIVE_TTL);
	tree_set_mount_points(&tree, NULL, 0, 90);
	close_tree();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_deepest_rule_holds_for_whole_names_only),
		cmocka_unit_test(a_move_takes_all_below_along),
		cmocka_unit_test(no_cycle_is_made),
		cmocka_unit_test(a_mark_covers_the_subtree_and_whatever_may_be_in_it),
		cmocka_unit_test(a_mount_point_shares_the_rules_and_marks_of_its_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
