/*
 * Fuzzes what a run restores from the files beside the control socket. The input's first byte picks
 * the table. The rest follows its magic number and boot id, as doc/formats.md lays it out.
 *
 * Only the daemon writes these files, so a time in them is one that the monotonic clock can give.
 * All other bytes are arbitrary, as after a crash between two stores.
 */
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/fence/fences.h"
#include "proxy/lib/memory.h"
#include "proxy/router/coherence.h"
#include "proxy/router/history.h"
#include "proxy/writes/journal.h"
#include "proxy/writes/unstable.h"
#include "tests/fuzz/checked_log.h"

#define BOOT 1
#define NOW (10 * MINUTE)
#define HEADER_SIZE 16
#define RECORDS 8 /* in each table, and in each set of the history */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
	const uint8_t *data;
	size_t size;
};

struct stored_call {
	uint64_t checksum;
	int64_t written_at;
	struct journal_entry entry;
};

struct stored_journal {
	char header[HEADER_SIZE];
	uint32_t clean, next;
	struct stored_call pairs[][2];
};

struct stored_history {
	char header[HEADER_SIZE];
	struct incoherence incoherence[HANDLE_SLOTS];
	struct {
		int64_t index[2 * RECORDS + 1];
		struct object_history objects[RECORDS];
	} object_sets[2];
	struct {
		int64_t index[2 * RECORDS + 1];
		struct name_history names[RECORDS];
	} name_set;
};

static struct config_export config = { .name = "/data", .write_fence = MINUTE };
static struct export export = { .config = &config, .id = 1 };

/* Fills `out` from the input, and with zeros once that has ended. */
static void
take(struct input *input, void *out, size_t size)
{
	size_t taken = MIN(size, input->size);

	memset(mempcpy(out, input->data, taken), 0, size - taken);
	input->data += taken;
	input->size -= taken;
}

static void
limit_time(int64_t *time)
{
	*time &= INT64_MAX / 2;
}

static uint64_t
checksum_of(const struct stored_call *call)
{
	return XXH3_64bits(&call->written_at, sizeof(*call) - sizeof(call->checksum));
}

static bool
is_intact(const struct stored_call *call)
{
	return call->checksum == checksum_of(call) && call->entry.fingerprint != 0 &&
	       call->entry.pre_state.before.handle.size <= NFS3_FHSIZE;
}

/* A call that has begun is found, and no entry comes from a torn record. */
static void
check_lookup(const struct journal *journal, const struct stored_journal *file,
	     const struct stored_call *begun)
{
	struct journal_entry entry;
	bool intact = false;

	if (!journal_lookup(journal, begun->entry.fingerprint, &entry)) {
		assert(!is_intact(begun));
		return;
	}
	for (size_t i = 0; i < RECORDS; i++)
		for (const struct stored_call *call = file->pairs[i]; call < file->pairs[i] + 2;
		     call++)
			intact |= is_intact(call) && call->entry.xid == entry.xid &&
				  call->entry.fingerprint == entry.fingerprint &&
				  call->entry.answered == entry.answered &&
				  call->entry.status == entry.status;
	assert(intact && entry.fingerprint == begun->entry.fingerprint);
}

static bool
is_never_in_drc(void *context, uint64_t fingerprint)
{
	(void)context, (void)fingerprint;
	return false;
}

/* A checksum of 0 in the input stands for the right one. */
static void
check_journal(struct input *input)
{
	static struct stored_journal *file;
	struct journal *journal;

	if (file == NULL) {
		file = must(calloc(1, journal_size()));
		journal_close(journal_open(file, BOOT, NOW), false);
	}
	take(input, &file->clean, sizeof(file->clean));
	take(input, &file->next, sizeof(file->next));
	take(input, file->pairs, RECORDS * sizeof(file->pairs[0]));
	for (size_t i = 0; i < RECORDS; i++) {
		for (struct stored_call *call = file->pairs[i]; call < file->pairs[i] + 2; call++) {
			limit_time(&call->written_at);
			if (call->checksum == 0)
				call->checksum = checksum_of(call);
		}
	}
	journal = journal_open(file, BOOT, NOW);
	for (size_t i = 0; i < RECORDS; i++)
		check_lookup(journal, file, &file->pairs[i][0]);
	journal_expire(journal, DAY, is_never_in_drc, NULL);
	for (size_t i = 0; i < RECORDS; i++)
		assert(file->pairs[i][0].entry.fingerprint == 0);
	journal_close(journal, false);
}

/* The tables are far smaller than the daemon's, so that the input can fill them. */
static struct shm_table *
open_table(struct input *input, uint32_t record_size, void **memory)
{
	const struct shm_table_format format = { 1, record_size, RECORDS };
	size_t size = shm_table_size(&format);

	*memory = must(calloc(1, size));
	shm_table_close(shm_table_open(*memory, &format, BOOT));
	take(input, (char *)*memory + HEADER_SIZE, size - HEADER_SIZE);
	return shm_table_open(*memory, &format, BOOT);
}

static void
check_object(const struct object_record *object)
{
	assert(object->export == export.id && object->handle.size <= NFS3_FHSIZE);
	assert(write_state_object_caller(object).group_count <= CREDENTIAL_MAX_GROUPS);
}

static void
end_fences(struct fences *fences)
{
	struct fence_cleanup cleanup;
	struct fence_group group;

	while (fences_next_group(fences, &group, NOW)) {
		for (size_t i = 0; i < group.object_count; i++)
			check_object(&group.objects[i].record);
		free(group.objects);
		fences_end_group(fences, group.id);
	}
	while (fences_take_cleanup(fences, &cleanup, NOW)) {
		check_object(&cleanup.creation.object);
		assert(cleanup.creation.proc < PROC_FILE_COUNT &&
		       cleanup.creation.name[NAME_MAX] == '\0');
		fences_finish_cleanup(fences, cleanup.fence);
	}
}

static size_t
count_foreign_mutations(const struct shm_table *table)
{
	size_t count = 0;

	for (struct mutation_record *record = NULL; (record = shm_table_next(table, record));)
		count += record->object.export != export.id;
	return count;
}

/* Every restored fence can be ended, and the records of other exports stay. */
static void
check_mutations(struct input *input)
{
	void *memory;
	struct shm_table *table = open_table(input, sizeof(struct mutation_record), &memory);
	size_t foreign = count_foreign_mutations(table);
	struct fences *fences;

	for (struct mutation_record *record = NULL; (record = shm_table_next(table, record));) {
		limit_time(&record->abandoned_at);
		limit_time(&record->closed_at);
	}
	fences = fences_new(&export, table, NULL, NOW);
	end_fences(fences);
	assert(!fences_any_active(fences, NOW) && count_foreign_mutations(table) == foreign);
	fences_free(fences);
	shm_table_close(table);
	free(memory);
}

static uint64_t
restore_verifier(const struct write_state *state)
{
	static struct mem_budget budget;
	struct unstable *unstable = unstable_new(&export, 0, &budget, state);
	uint64_t verifier = unstable_verifier(unstable);

	unstable_free(unstable);
	return verifier;
}

/* A run that commits nothing leaves the batches and the verifier to the next. */
static void
check_unstable(struct input *input)
{
	struct write_state state = { 0 };
	void *verifiers, *batches;
	uint32_t free_batches;
	uint64_t first, second;
	bool has_room;

	state.verifiers = open_table(input, sizeof(struct verifier_record), &verifiers);
	state.unstable = open_table(input, sizeof(struct unstable_record), &batches);
	free_batches = shm_table_free_count(state.unstable);
	has_room = shm_table_free_count(state.verifiers) > 0;
	first = restore_verifier(&state);
	second = restore_verifier(&state);
	assert(first == second || !has_room);
	assert(shm_table_free_count(state.unstable) == free_batches);
	shm_table_close(state.verifiers);
	shm_table_close(state.unstable);
	free(verifiers);
	free(batches);
}

/* Whatever the history holds, a change of ours is recorded in it. */
static void
check_key(struct history *history, uint64_t key, const fattr3 *attributes)
{
	const struct history_sample sample = { key, attributes, 7, NOW - SECOND, NOW, true };
	const struct name_history name = { .node = 7, .changed_at = NOW, .state = NAME_ABSENT };
	struct object_history seen = history_find_object(history, key);
	uint64_t witness = history_witness(&seen, attributes);

	assert(witness == seen.node || history_looks_older(&seen, attributes));
	history_record_attributes(history, &sample);
	history_record_change(history, &sample, &(struct history_change){ .names = true });
	seen = history_find_object(history, key);
	assert(seen.changed_at == NOW && seen.names_changed_at == NOW);

	assert(history_find_name(history, key).handle.size <= NFS3_FHSIZE);
	history_record_name(history, key, &name);
	assert(history_find_name(history, key).node == name.node);
}

/* The input has a reply's attributes, then the export's own incoherence, and then the sets. */
static void
check_history(struct input *input)
{
	static struct stored_history file;
	static struct routing_view view;
	struct history *history;
	fattr3 attributes;

	assert(history_size(2) == sizeof(file));
	take(input, &attributes, sizeof(attributes));
	take(input, &file.incoherence[export.slot], sizeof(file.incoherence[0]));
	take(input, &file.name_set, sizeof(file.name_set));
	take(input, file.object_sets, sizeof(file.object_sets));
	for (size_t set = 0; set < 2; set++)
		for (size_t way = 0; way < RECORDS; way++)
			limit_time(&file.object_sets[set].objects[way].changed_at);
	history = history_open(&file, 2, BOOT);
	coherence_free(coherence_new(&export, &view, history));
	assert(!view.incoherent || file.incoherence[export.slot].export == export.id);
	for (uint64_t key = 1; key <= 4; key++)
		check_key(history, key, &attributes);
	history_close(history);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const checks[])(struct input *) = { check_journal, check_mutations,
							  check_unstable, check_history };

	if (size > 0)
		checks[data[0] % 4](&(struct input){ data + 1, size - 1 });
	return 0;
}
