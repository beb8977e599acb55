/*
 * Tests leases with a model of a fleet, in simulated time. Its hosts cache forever, and use lease.h
 * and lease_watch.h as the daemon does. No host that reads the stream may stay stale for a second.
 */

#include <stdlib.h>

#include "proxy/invalidation/backlog.h"
#include "proxy/invalidation/lease.h"
#include "proxy/invalidation/lease_watch.h"
#include "tests/unit/nfs/check.h"

#define HOSTS 4
#define OBJECTS 512
#define MAX_ENTRIES 8192
#define MAX_EVENTS 16384
#define STEP (50 * MILLISECOND)
#define POLL_STEPS 4

/* The NAS's clock is far from the hosts'. */
#define NAS_OFFSET (1000 * DAY)

struct nas_object {
	bool is_file;
	int64_t ctime;
	int64_t stale_since[HOSTS]; /* when it first changed after that host cached it; or 0 */
	bool cached[HOSTS];
};

struct model_entry {
	size_t sender, count;
	int64_t time;
	struct ctime_range lease;
	struct inval_event *events;
};

struct model_host {
	struct lease lease;
	struct lease_watch *watch;
	struct backlog *backlog;
	size_t position;
	int64_t deaf_until; /* it appends, but does not read */
	int64_t mute_until; /* it reads, but does not append */
	int64_t nas_ahead;  /* the clock of the NAS node that it writes to */
};

static struct model_host hosts[HOSTS];
static struct nas_object objects[OBJECTS];
static struct model_entry stream[MAX_ENTRIES];
static struct inval_event events[MAX_EVENTS];
static size_t object_count, entry_count, event_count;
static int64_t now, node_skew;
static unsigned seed;

static size_t
pick(size_t count)
{
	return (size_t)rand_r(&seed) % count;
}

static struct handle
handle_of(size_t index)
{
	return (struct handle){ 2, { (char)(index >> 8), (char)index } };
}

static void
drop(size_t host, const struct handle *handle)
{
	objects[(uint8_t)handle->data[0] << 8 | (uint8_t)handle->data[1]].cached[host] = false;
}

static void
fetch(size_t host, size_t index)
{
	struct nas_object *object = &objects[index];
	struct handle handle = handle_of(index);
	struct call call = { .proc = &procs[NFS3_GETATTR], .args.handle = handle_view(&handle) };
	struct reply reply = { 0 };

	reply_set_status(&reply, NFS3_OK);
	reply.results.getattr.GETATTR3res_u.resok.obj_attributes =
		(fattr3){ .type = object->is_file ? NF3REG : NF3DIR,
			  .ctime = { (uint32_t)(object->ctime / SECOND),
				     (uint32_t)(object->ctime % SECOND) } };
	lease_watch_note_reply(hosts[host].watch, &call, &reply, now, now);
	object->cached[host] = true;
	object->stale_since[host] = 0;
}

static void
change(size_t host, size_t index, bool creates)
{
	struct nas_object *object = &objects[index];
	struct inval_event event = { .kind = INVAL_CHANGED, .object = handle_of(index) };

	if (!creates)
		event.changed = ctime_range_of(object->ctime);
	object->ctime = now + NAS_OFFSET + hosts[host].nas_ahead - (pick(2) == 0 ? node_skew : 0);
	for (size_t other = 0; other < HOSTS; other++)
		if (object->stale_since[other] == 0)
			object->stale_since[other] = now;
	event.ctime = object->ctime;
	event.changed = ctime_range_join(event.changed, ctime_range_of(object->ctime));
	event.is_file = object->is_file;
	event.may_withhold = true;
	event.created_at = creates ? now : 0;
	backlog_add(hosts[host].backlog, &event);
	fetch(host, index);
}

static size_t
create(size_t host, bool is_file)
{
	objects[object_count].is_file = is_file;
	change(host, object_count, true);
	return object_count++;
}

static void
read_stream(size_t number)
{
	struct model_host *host = &hosts[number];

	for (; host->position < entry_count; host->position++) {
		const struct model_entry *entry = &stream[host->position];

		lease_begin_entry(&host->lease, entry->lease, now);
		if (!ctime_range_is_empty(entry->lease))
			lease_watch_add_lease(host->watch, entry->lease, now);
		for (const struct inval_event *event = entry->events;
		     event < entry->events + entry->count; event++)
			if (lease_note_event(&host->lease, event, entry->sender == number, now))
				drop(number, &event->object);
		lease_end_entry(&host->lease, (uint64_t)(entry->time / MILLISECOND), entry->count);
	}
	lease_note_caught_up(&host->lease, now);
	lease_watch_note_caught_up(host->watch, now, now);
}

static void
publish(size_t number)
{
	struct model_host *host = &hosts[number];
	struct model_entry *entry = &stream[entry_count];
	bool leased = lease_is_wanted(&host->lease, now);
	struct inval_event event;
	int64_t latest = 0;

	assert_true(entry_count < MAX_ENTRIES);
	*entry = (struct model_entry){ .sender = number,
				       .time = now,
				       .events = &events[event_count] };
	while (backlog_take(host->backlog, &event)) {
		latest = MAX(latest, event.changed.end);
		if (lease_withholds(&host->lease, &event, now))
			continue;
		event.ctime = leased ? event.ctime : 0;
		assert_true(++event_count < MAX_EVENTS);
		entry->events[entry->count++] = event;
	}
	entry->lease = lease_propose(&host->lease, latest, now);
	entry_count += entry->count > 0 || !ctime_range_is_empty(entry->lease);
}

static void
expire(size_t number)
{
	struct model_host *host = &hosts[number];
	struct lease_observation due;

	while (lease_watch_take(host->watch, now, &due)) {
		assert_int_not_equal(due.kind, INVAL_ALL);
		if (lease_excludes_others(&host->lease, &due.object, due.sent_at))
			continue;
		drop(number, &due.object);
		if (lease_wants_recall(&host->lease, due.ctimes.end, now))
			backlog_add(host->backlog, &(struct inval_event){ .kind = INVAL_CHECK,
									  .object = due.object,
									  .is_recall = true });
	}
}

static void
step(void)
{
	now += STEP;
	for (size_t host = 0; host < HOSTS; host++) {
		expire(host);
		if ((size_t)(now / STEP) % POLL_STEPS != host % POLL_STEPS)
			continue;
		if (now >= hosts[host].deaf_until)
			read_stream(host);
		if (now >= hosts[host].mute_until)
			publish(host);
	}
	for (size_t host = 0; host < HOSTS; host++)
		for (size_t i = 0; now - hosts[host].deaf_until > SECOND && i < object_count; i++)
			if (objects[i].cached[host] && objects[i].stale_since[host] != 0 &&
			    now - objects[i].stale_since[host] > SECOND)
				fail_msg("host %zu is stale on object %zu", host, i);
}

static void
pass(int64_t duration)
{
	for (int64_t end = now + duration; now < end;)
		step();
}

static int
start_fleet(void **state)
{
	(void)state;
	memset(objects, 0, sizeof(objects));
	object_count = entry_count = event_count = 0;
	node_skew = 0;
	now = HOUR;
	for (size_t i = 0; i < HOSTS; i++) {
		hosts[i] = (struct model_host){ .watch = lease_watch_new((struct ctime_range){ 0 },
									 now),
						.backlog = backlog_new() };
		lease_init(&hosts[i].lease, i * (uint64_t)SECOND);
		hosts[i].lease.enabled = true;
	}
	pass(SECOND);
	return 0;
}

static int
stop_fleet(void **state)
{
	(void)state;
	for (struct model_host *host = hosts; host < hosts + HOSTS; host++) {
		lease_clear(&host->lease);
		lease_watch_free(host->watch);
		backlog_free(host->backlog);
	}
	return 0;
}

static void
write_for(size_t host, size_t object, int64_t duration, int64_t interval)
{
	for (int64_t end = now + duration; now < end; pass(interval))
		change(host, object, false);
}

static void
a_quiet_fleet_takes_no_lease(void **state)
{
	(void)state;
	write_for(0, create(0, true), MINUTE, SECOND);
	assert_int_equal(entry_count, 60);
	assert_false(lease_in_force(&hosts[0].lease, now));
}

static void
a_log_costs_only_renewals_until_the_lease_expires(void **state)
{
	size_t log = create(0, true), entries;

	(void)state;
	write_for(0, log, 10 * SECOND, STEP);
	entries = entry_count;
	write_for(0, log, 5 * MINUTE, 5 * SECOND);
	assert_in_range(entry_count - entries, 15, 20);
	for (size_t i = entries; i < entry_count; i++)
		assert_int_equal(stream[i].count, 0);

	pass(2 * MINUTE);
	assert_false(lease_in_force(&hosts[0].lease, now));
	fetch(1, log);
	pass(SECOND);
	assert_true(objects[log].cached[1]);
	write_for(0, log, 2 * SECOND, 2 * SECOND);
	assert_false(objects[log].cached[1]);
}

static void
one_event_for_a_directory_serves_all_its_writers(void **state)
{
	size_t dir = create(0, false), entries;

	(void)state;
	write_for(0, dir, 10 * SECOND, STEP);
	entries = entry_count;
	for (size_t host = 1; host < HOSTS; host++)
		write_for(host, dir, SECOND / 2, STEP);
	assert_int_equal(entry_count, entries);
}

static void
the_fleet_recalls_at_most_once_a_second(void **state)
{
	size_t entries, shards[HOSTS];

	(void)state;
	write_for(0, create(0, true), 8 * SECOND, STEP);
	for (size_t host = 0; host < HOSTS; host++)
		shards[host] = create((host + 1) % HOSTS, true);
	pass(6 * SECOND);
	entries = entry_count;
	for (size_t round = 1; round <= HOSTS; round++) {
		for (size_t host = 0; host < HOSTS; host++)
			if (!objects[shards[host]].cached[host])
				fetch(host, shards[host]);
		pass(2 * SECOND);
		assert_int_equal(entry_count - entries, round);
	}
}

static void
only_a_dated_change_within_the_lease_is_withheld(void **state)
{
	size_t dir = create(0, false);
	const struct inval_event covered = { .kind = INVAL_CHANGED,
					     .object = handle_of(dir),
					     .may_withhold = true };
	struct inval_event rows[] = { covered, covered, covered, covered };

	(void)state;
	rows[0].may_withhold = false;
	rows[1].kind = INVAL_MOVED;
	rows[2].changed = ctime_range_of(NAS_OFFSET);
	rows[3].changed = ctime_range_of(2 * NAS_OFFSET);
	write_for(0, dir, 10 * SECOND, STEP);
	for (size_t i = 0; i < COUNT(rows); i++) {
		assert_true(lease_withholds(&hosts[0].lease, &covered, now));
		assert_false(lease_withholds(&hosts[0].lease, &rows[i], now));
		assert_false(lease_withholds(&hosts[0].lease, &covered, now));
		write_for(0, dir, SECOND, STEP);
	}
}

/* Has host 0 write to `log` until the lease has just been taken or renewed. */
static void
write_until_lease(size_t log)
{
	for (int64_t read_at = hosts[0].lease.read_at; hosts[0].lease.read_at == read_at;)
		write_for(0, log, STEP, STEP);
}

static void
a_change_beyond_the_lease_is_published_again_once_the_lease_reaches_it(void **state)
{
	size_t log = create(0, true), file = create(1, true);

	(void)state;
	write_until_lease(log);
	hosts[1].nas_ahead = 95 * SECOND;
	write_for(1, file, SECOND, SECOND);
	fetch(2, file);
	write_until_lease(log);
	assert_true(objects[file].cached[2]);
	hosts[1].nas_ahead = 85 * SECOND;
	write_for(1, file, 2 * SECOND, 2 * SECOND);
	assert_false(objects[file].cached[2]);
}

/* The two changes become one event, which has the earlier ctime. */
static void
a_change_beyond_the_lease_counts_though_it_is_merged_with_one_within(void **state)
{
	size_t log = create(0, true), file = create(1, true);

	(void)state;
	write_until_lease(log);
	change(1, file, false);
	hosts[1].nas_ahead = 95 * SECOND;
	write_for(1, file, SECOND, SECOND);
	fetch(2, file);
	write_until_lease(log);
	hosts[1].nas_ahead = 0;
	write_for(1, file, 2 * SECOND, 2 * SECOND);
	assert_false(objects[file].cached[2]);
}

static void
a_renewal_that_ends_earlier_releases_what_it_leaves_out(void **state)
{
	struct lease *lease = &hosts[0].lease;
	struct inval_event event = { .kind = INVAL_DATA,
				     .object = handle_of(0),
				     .ctime = 250,
				     .is_file = true,
				     .may_withhold = true };

	(void)state;
	lease_begin_entry(lease, (struct ctime_range){ 100, 300 }, now);
	lease_note_event(lease, &event, true, now);
	lease_begin_entry(lease, (struct ctime_range){ 100, 280 }, now);
	assert_true(lease_withholds(lease, &event, now));
	lease_begin_entry(lease, (struct ctime_range){ 100, 200 }, now);
	lease_begin_entry(lease, (struct ctime_range){ 100, 300 }, now);
	assert_false(lease_withholds(lease, &event, now));
}

/* The lease comes too late to cover the reply to the change, but covers its ctime. */
static void
a_host_drops_a_directory_whose_change_it_publishes_late(void **state)
{
	size_t log = create(0, true), dir = create(1, false);

	(void)state;
	write_until_lease(log);
	pass(LEASE_TERM + 5 * SECOND);
	hosts[1].mute_until = now + 6 * SECOND;
	write_for(1, dir, 4 * SECOND, 4 * SECOND);
	write_until_lease(log);
	pass(3 * SECOND);
	write_for(2, dir, 2 * SECOND, 2 * SECOND);
	assert_int_equal(hosts[2].lease.withheld, 1);
	assert_false(objects[dir].cached[1]);
}

static void
a_host_that_lagged_need_not_publish_again_once_it_has_caught_up(void **state)
{
	size_t log = create(0, true), entries;

	(void)state;
	write_until_lease(log);
	hosts[0].deaf_until = now + 3 * SECOND;
	write_for(0, log, 2 * SECOND, STEP);
	pass(2 * SECOND);
	entries = entry_count;
	write_for(0, log, SECOND, STEP);
	assert_int_equal(entry_count, entries);
}

static void
a_reader_of_a_slow_log_does_not_have_each_line_published(void **state)
{
	size_t log = create(0, true), slow_log, published = 0, first;

	(void)state;
	write_until_lease(log);
	slow_log = create(0, true);
	first = event_count;
	for (int second = 0; second < 80; second++) {
		if (second % 10 == 0)
			change(0, slow_log, false);
		fetch(1, slow_log);
		pass(SECOND);
	}
	for (size_t i = first; i < event_count; i++)
		published += !events[i].is_recall;
	assert_int_equal(published, 1);
}

/* Most changes go to one of the newest objects, from a host that goes with it. */
static void
act_at_random(void)
{
	size_t index =
		pick(4) == 0 ? pick(object_count) : object_count - 1 - pick(MIN(object_count, 8));
	size_t host = pick(HOSTS);

	if (pick(30) == 0 && object_count < OBJECTS)
		create(host, pick(3) > 0);
	else if (pick(3) == 0)
		change(pick(8) == 0 ? host : index % HOSTS, index, false);
	else if (!objects[index].cached[host])
		fetch(host, index);
	if (pick(900) == 0)
		hosts[host].nas_ahead = pick(2) == 0 ? 0 : ((int64_t)pick(200) - 100) * SECOND;
	if (pick(600) == 0)
		hosts[host].deaf_until = now + (int64_t)pick(45) * SECOND;
}

static void
no_host_stays_stale(void **state)
{
	uint64_t withheld = 0;

	for (unsigned run = 0; run < 24; run++) {
		seed = run;
		node_skew = run % 3 == 2 ? 5 * SECOND : 0;
		create(0, true);
		for (int64_t end = now + 4 * MINUTE; now < end; step()) {
			act_at_random();
			act_at_random();
			if (pick(800) == 0)
				pass((int64_t)pick(50) * SECOND);
		}
		withheld += hosts[0].lease.withheld;
		stop_fleet(state);
		start_fleet(state);
	}
	assert_true(withheld > 1000);
}

static void
a_lease_over_replies_that_were_not_remembered_causes_a_full_recheck(void **state)
{
	struct lease_watch *watch = lease_watch_new((struct ctime_range){ 100, 200 }, now);
	struct lease_observation due;

	(void)state;
	lease_watch_add_lease(watch, (struct ctime_range){ 200, 300 }, now);
	assert_false(lease_watch_take(watch, now, &due));
	lease_watch_add_lease(watch, (struct ctime_range){ 199, 300 }, now);
	assert_true(lease_watch_take(watch, now, &due) && due.kind == INVAL_ALL);
	assert_false(lease_watch_take(watch, now, &due));
	lease_watch_free(watch);
}

#define FLEET_TEST(name) cmocka_unit_test_setup_teardown(name, start_fleet, stop_fleet)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		FLEET_TEST(a_quiet_fleet_takes_no_lease),
		FLEET_TEST(a_log_costs_only_renewals_until_the_lease_expires),
		FLEET_TEST(one_event_for_a_directory_serves_all_its_writers),
		FLEET_TEST(the_fleet_recalls_at_most_once_a_second),
		FLEET_TEST(only_a_dated_change_within_the_lease_is_withheld),
		FLEET_TEST(a_change_beyond_the_lease_is_published_again_once_the_lease_reaches_it),
		FLEET_TEST(a_change_beyond_the_lease_counts_though_it_is_merged_with_one_within),
		FLEET_TEST(a_renewal_that_ends_earlier_releases_what_it_leaves_out),
		FLEET_TEST(a_host_drops_a_directory_whose_change_it_publishes_late),
		FLEET_TEST(a_host_that_lagged_need_not_publish_again_once_it_has_caught_up),
		FLEET_TEST(a_reader_of_a_slow_log_does_not_have_each_line_published),
		FLEET_TEST(no_host_stays_stale),
		FLEET_TEST(a_lease_over_replies_that_were_not_remembered_causes_a_full_recheck),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
