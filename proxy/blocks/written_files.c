#include "proxy/blocks/written_files.h"

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/version.h"
#include "proxy/blocks/label.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/memory.h"

#define MAX_FILES 256

/* The search for overlapping WRITEs covers this many. With more in flight, the file is given up. */
#define MAX_SEARCHED_CALLS 4096

/* A burst hides other hosts' changes, so it may not go on without a reply for longer than this. */
#define MAX_SILENCE (2 * SECOND)

/*
 * Checks and delays may cost a file 1/32 of the time that its bursts take. Beyond that, all files
 * share an allowance, which grows by 1/64 of the time that passes.
 */
#define CREDIT_DIVISOR 32
#define ALLOWANCE_DIVISOR 64
#define MAX_ALLOWANCE (200 * MILLISECOND)

/* A ctime that is a multiple of this may come from a clock whose ticks are too long. */
#define COARSE_TIME (20 * MILLISECOND)

struct written_file {
	struct handle handle;
	uint64_t name, version;
	unsigned users; /* calls between written_files_begin() and written_files_release() */
	_Atomic uint64_t serial; /* counts the calls that have begun */
	int64_t active_at;       /* when a burst last began, or a reply came */
	int64_t credit;

	bool has_data;       /* the last burst left data in the cache */
	bool was_not_kept;   /* the last burst left none */
	bool needs_check;    /* no GETATTR has confirmed `newest` since the last burst */
	bool has_fine_times; /* a WRITE has moved the ctime, and not by a coarse tick */
	bool has_verifier;
	uint64_t verifier;

	uint64_t size;     /* what our calls make it, once those in flight have run */
	fattr3 newest;     /* the latest times and the largest size in any reply */
	int64_t newest_at; /* when a reply first showed that ctime */

	/* The remaining fields describe the current burst. */
	LIST_HEAD(, written_call) calls;
	unsigned call_count;
	uint64_t bytes;
	bool has_attributes;

	/*
	 * This is the hash of the first version, plus each reply's hash after the call, minus its
	 * hash before it. If no other change came between our calls, the sum is the hash of the
	 * last version, in whatever order they ran.
	 */
	uint64_t chain;
	bool has_chain;
};

struct written_files {
	struct block_index *index;

	pthread_mutex_t lock; /* protects the fields below, and all files */
	uint32_t last_version;
	int64_t allowance, allowance_at;
	uint64_t keys[MAX_FILES]; /* of each entry of `files`, or 0 if that is not followed */
	struct written_file files[MAX_FILES];
};

struct written_files *
written_files_new(struct block_index *index)
{
	struct written_files *files = NEW(struct written_files);

	files->index = index;
	files->allowance = MAX_ALLOWANCE;
	pthread_mutex_init(&files->lock, NULL);
	return files;
}

void
written_files_free(struct written_files *files)
{
	pthread_mutex_destroy(&files->lock);
	free(files);
}

static bool
is_followed(const struct written_files *files, const struct written_file *file)
{
	return files->keys[file - files->files] != 0;
}

static void
give_up(struct written_files *files, const struct written_file *file)
{
	if (file != NULL)
		files->keys[file - files->files] = 0;
}

static struct written_file *
find_by_key(struct written_files *files, uint64_t key)
{
	for (size_t i = 0; i < MAX_FILES && key != 0; i++)
		if (files->keys[i] == key)
			return &files->files[i];
	return NULL;
}

static struct written_file *
find_by_name(struct written_files *files, uint64_t name)
{
	for (size_t i = 0; i < MAX_FILES; i++)
		if (files->keys[i] != 0 && files->files[i].name == name)
			return &files->files[i];
	return NULL;
}

/*
 * Returns the entry to use for a new file, or NULL. A file whose last burst was not kept is
 * replaced first. So many small files do not push out a large one whose WRITEs are still to come.
 */
static struct written_file *
find_free_entry(struct written_files *files)
{
	struct written_file *best = NULL;

	for (struct written_file *file = files->files; file < files->files + MAX_FILES; file++) {
		if (file->users > 0)
			continue;
		if (!is_followed(files, file))
			return file;
		if (best == NULL || file->was_not_kept > best->was_not_kept ||
		    (file->was_not_kept == best->was_not_kept && file->active_at < best->active_at))
			best = file;
	}
	return best;
}

void
written_files_follow(struct written_files *files, uint64_t key, const nfs_fh3 *handle,
		     uint64_t name, const fattr3 *attributes, int64_t now)
{
	struct written_file *file;

	if (attributes == NULL || attributes->type != NF3REG || attributes->size != 0)
		return;
	pthread_mutex_lock(&files->lock);
	give_up(files, find_by_key(files, key));
	if (name != 0)
		give_up(files, find_by_name(files, name));
	if ((file = find_free_entry(files)) != NULL) {
		*file = (struct written_file){
			.name = name,
			.version = (uint64_t)WRITTEN_VERSION_TAG << 32 | ++files->last_version,
			.active_at = now,
			.newest = *attributes,
			.newest_at = now,
		};
		handle_set(&file->handle, handle);
		files->keys[file - files->files] = key;
	}
	pthread_mutex_unlock(&files->lock);
}

void
written_files_forget(struct written_files *files, uint64_t key)
{
	pthread_mutex_lock(&files->lock);
	give_up(files, find_by_key(files, key));
	pthread_mutex_unlock(&files->lock);
}

bool
written_files_verifier_holds(struct written_files *files, uint64_t key, uint64_t verifier)
{
	const struct written_file *file;
	bool holds;

	pthread_mutex_lock(&files->lock);
	file = find_by_key(files, key);
	holds = file == NULL || !file->has_verifier || file->verifier == verifier;
	pthread_mutex_unlock(&files->lock);
	return holds;
}

static bool
is_write(const struct written_call *call)
{
	return call->call->proc->id == NFS3_WRITE;
}

static const sattr3 *
new_attributes(const struct written_call *call)
{
	static const sattr3 none;

	return call->call->proc->id == NFS3_SETATTR ? &call->call->args.setattr.new_attributes
						    : &none;
}

/* Only WRITEs of different bytes give the same result in every order. */
static bool
conflicts(const struct written_file *file, const struct written_call *call)
{
	const struct written_call *other = LIST_FIRST(&file->calls);

	if (other == NULL)
		return false;
	if (!is_write(call) || !is_write(other))
		return true;
	if (call->range.first >= file->size)
		return false;
	if (file->call_count > MAX_SEARCHED_CALLS)
		return true;
	LIST_FOREACH(other, &file->calls, entry)
		if (byte_ranges_overlap(other->range, call->range))
			return true;
	return false;
}

static uint64_t
hash_wcc(wcc_attr version)
{
	uint64_t words[] = { version.size, (uint64_t)nfstime_nanoseconds(version.mtime),
			     (uint64_t)nfstime_nanoseconds(version.ctime) };

	return XXH3_64bits(words, sizeof(words));
}

static uint64_t
hash_attributes(const fattr3 *attributes)
{
	return hash_wcc((wcc_attr){ attributes->size, attributes->mtime, attributes->ctime });
}

static void
begin_burst(struct written_file *file, int64_t now)
{
	file->active_at = now;
	file->bytes = 0;
	file->has_attributes = false;
	file->chain = hash_attributes(&file->newest);
	file->has_chain = true;
}

/* Returns false if the file must be given up. */
static bool
add_call(struct written_file *file, struct written_call *call, int64_t now)
{
	const set_size3 *size = &new_attributes(call)->size;

	if (is_write(call))
		call->range = byte_range_of_write(&call->call->args.write);
	if (conflicts(file, call) || call->range.end > INT64_MAX ||
	    (size->set_it && size->set_size3_u.size < file->size))
		return false;
	if (file->call_count++ == 0)
		begin_burst(file, now);
	LIST_INSERT_HEAD(&file->calls, call, entry);
	if (call->range.first < call->range.end) {
		file->size = MAX(file->size, call->range.end);
		file->bytes += call->range.end - call->range.first;
		if (now - file->newest_at >= WRITTEN_TICK)
			call->old_ctime = file->newest.ctime;
	}
	file->users++;
	file->serial++;
	call->file = file;
	call->handle = file->handle;
	call->version = file->version;
	return true;
}

bool
written_files_begin(struct written_files *files, struct written_call *call, int64_t now)
{
	struct written_file *file;

	pthread_mutex_lock(&files->lock);
	file = call->from != 0 ? find_by_name(files, call->from) : find_by_key(files, call->key);
	if (file != NULL) {
		call->key = files->keys[file - files->files];
		if (!add_call(file, call, now))
			give_up(files, file);
	}
	pthread_mutex_unlock(&files->lock);
	return call->file != NULL;
}

bool
written_files_needs_check(struct written_files *files, const struct written_call *call)
{
	bool needed;

	pthread_mutex_lock(&files->lock);
	needed = is_followed(files, call->file) && call->file->needs_check;
	pthread_mutex_unlock(&files->lock);
	return needed;
}

static void
charge(struct written_files *files, struct written_file *file, int64_t waited)
{
	int64_t own = MIN(waited, file->credit);

	file->credit -= own;
	files->allowance -= waited - own;
}

void
written_files_check(struct written_files *files, const struct written_call *call,
		    const fattr3 *attributes, int64_t now)
{
	struct written_file *file = call->file;

	pthread_mutex_lock(&files->lock);
	if (attributes == NULL || !version_same_data(attributes, &file->newest))
		give_up(files, file);
	file->needs_check = false;
	/* The charge is capped, or one outage of the NAS would use up the allowance for long. */
	charge(files, file, MIN(MAX(now - file->active_at, 0), MAX_ALLOWANCE));
	pthread_mutex_unlock(&files->lock);
}

static bool
is_worth_keeping(const struct written_file *file)
{
	return file->has_data || file->bytes >= WRITTEN_MIN_BYTES;
}

bool
written_files_wants_data(struct written_files *files, const struct written_call *call)
{
	const struct written_file *file = call->file;
	bool wanted;

	pthread_mutex_lock(&files->lock);
	wanted = is_followed(files, file) &&
		 (is_worth_keeping(file) || file->bytes > call->range.end - call->range.first);
	pthread_mutex_unlock(&files->lock);
	return wanted;
}

/* Returns whether `after`, from the reply to `call`, can be the result of our calls alone. */
static bool
is_explained(const struct written_file *file, const struct written_call *call, const fattr3 *after)
{
	const sattr3 *wanted = new_attributes(call);

	if (after->size > file->size || after->size < call->range.end)
		return false;
	if (is_write(call))
		return nfstime_compare(after->ctime, call->old_ctime) != 0;
	return wanted->mtime.set_it != DONT_CHANGE || wanted->size.set_it ||
	       nfstime_compare(after->mtime, file->newest.mtime) == 0;
}

/* The reply with the latest ctime need not have the largest size. */
static void
merge_attributes(struct written_file *file, const struct written_call *call, const fattr3 *after,
		 int64_t now)
{
	int order = nfstime_compare(after->ctime, file->newest.ctime);
	uint64_t size = MAX(file->newest.size, after->size);

	if (order > 0) {
		file->newest_at = now;
		file->has_fine_times |= is_write(call) && after->ctime.nseconds % COARSE_TIME != 0;
	}
	if (order >= 0)
		file->newest = *after;
	file->newest.size = size;
	file->has_attributes = true;
}

/* Returns false if the file must be given up. */
static bool
apply_reply(struct written_file *file, const struct written_call *call,
	    const struct written_reply *reply, int64_t now)
{
	const set_size3 *size = &new_attributes(call)->size;

	if (!reply->succeeded || now - file->active_at > MAX_SILENCE)
		return false;
	if (is_write(call)) {
		if (file->has_verifier && file->verifier != reply->verifier)
			return false;
		file->has_verifier = true;
		file->verifier = reply->verifier;
	}
	if (size->set_it)
		file->size = size->set_size3_u.size;
	if (call->to != 0)
		file->name = call->to;
	if (reply->before != NULL && reply->after != NULL)
		file->chain += hash_attributes(reply->after) - hash_wcc(*reply->before);
	else
		file->has_chain = false;
	file->credit += MAX(now - file->active_at, 0) / CREDIT_DIVISOR;
	file->active_at = MAX(file->active_at, now);
	if (reply->after == NULL)
		return true;
	if (!is_explained(file, call, reply->after))
		return false;
	merge_attributes(file, call, reply->after, now);
	return true;
}

static bool
can_afford_delay(struct written_files *files, const struct written_file *file, int64_t now)
{
	if (now > files->allowance_at) {
		files->allowance =
			MIN(files->allowance + (now - files->allowance_at) / ALLOWANCE_DIVISOR,
			    MAX_ALLOWANCE);
		files->allowance_at = now;
	}
	return file->credit + MAX(files->allowance, 0) >= WRITTEN_TICK;
}

static enum written_verdict
end_burst(struct written_files *files, struct written_file *file, uint64_t key, int64_t now)
{
	bool keep = is_worth_keeping(file) && file->has_fine_times;

	if (keep && (!file->has_attributes || file->newest.size != file->size ||
		     (file->has_chain && file->chain != hash_attributes(&file->newest)) ||
		     !can_afford_delay(files, file, now)))
		return WRITTEN_GIVEN_UP;
	keep = keep && index_confirm_written(files->index, key, file->version,
					     label_file_version(&file->newest));
	file->has_data = keep;
	file->was_not_kept = !keep;
	if (keep)
		return WRITTEN_DELAY;
	/* Under the lock, no WRITE of the next burst can have stored its data yet. */
	index_invalidate_file(files->index, key, meta_now());
	return WRITTEN_GO_ON;
}

enum written_verdict
written_files_end(struct written_files *files, struct written_call *call,
		  const struct written_reply *reply, int64_t now)
{
	struct written_file *file = call->file;
	enum written_verdict verdict = WRITTEN_GO_ON;

	pthread_mutex_lock(&files->lock);
	LIST_REMOVE(call, entry);
	file->call_count--;
	if (!is_followed(files, file) || !apply_reply(file, call, reply, now))
		verdict = WRITTEN_GIVEN_UP;
	else if (file->call_count == 0)
		verdict = end_burst(files, file, call->key, now);
	if (verdict == WRITTEN_GIVEN_UP)
		give_up(files, file);
	else if (verdict == WRITTEN_DELAY)
		call->serial = file->serial;
	pthread_mutex_unlock(&files->lock);
	return verdict;
}

bool
written_files_was_overtaken(const struct written_call *call)
{
	return call->file->serial != call->serial;
}

void
written_files_release(struct written_files *files, struct written_call *call, int64_t waited)
{
	pthread_mutex_lock(&files->lock);
	charge(files, call->file, waited);
	if (call->serial == call->file->serial)
		call->file->needs_check = true;
	call->file->users--;
	pthread_mutex_unlock(&files->lock);
}
