#include "proxy/fence/known_names.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "metacache/hashtable.h"
#include "nfs/listing.h"
#include "proxy/core/footprint.h"
#include "proxy/lib/memory.h"

#define ACTIVITY_SLOTS 1024
#define EXPIRE_BATCH 8192

/* Both names and directories begin with this. Keys are hashes of 64 bits, and are not verified. */
struct known_item {
	struct hashtable_item link;
	TAILQ_ENTRY(known_item) entry;
	uint64_t key;
	int64_t stored_at;
};

struct known_table {
	struct hashtable by_key;
	TAILQ_HEAD(, known_item) by_age;
	int64_t dropped_until; /* `stored_at` of the last item that was dropped for room or age */
};

enum known_state {
	KNOWN_NOTHING, /* the name may exist, even if its directory is complete */
	KNOWN_ABSENT,
	KNOWN_PRESENT,
};

/* The key ignores case, so that a change of one spelling replaces what is known of any other. */
struct known_entry {
	struct known_item item;
	uint64_t generation; /* of its directory */
	uint64_t exact;      /* hash of the exact name and the credential */
	int64_t asked_at;    /* when the call that showed the attributes was sent */
	uint64_t fileid;
	nfstime3 mtime;
	uint8_t state; /* enum known_state */
	uint8_t handle_size;
	char handle[];
};

struct known_parent {
	struct known_item item;
	uint64_t generation;  /* entries with another generation are ignored */
	wcc_attr version;     /* zero if unknown */
	int64_t shown_at;     /* when a reply last showed `version` */
	int64_t shared_until; /* nothing is known before then, as another host changes it too */

	/* These describe the latest listing. MKDIR counts as one. */
	uint64_t lister;   /* hash of its credential */
	int64_t listed_at; /* when it began; 0 if there is none */
	uint64_t next_cookie;
	bool complete;
};

/* A table of these is indexed by the hash of a handle. A collision only costs a LOOKUP. */
struct known_activity {
	unsigned changing;          /* mutations of names that are in flight */
	int64_t changed_at;         /* when the last of them ended */
	_Atomic int64_t written_at; /* when a WRITE or SETATTR last ended; needs no lock */
};

struct known_names {
	pthread_mutex_t lock;
	struct known_table entries, dirs;
	uint64_t last_generation;
	struct known_activity activity[ACTIVITY_SLOTS];
};

/* This is the state of one known_names_end_call(). */
struct known_update {
	struct known_names *names;
	struct call *call;
	struct reply *reply;
	struct reply_parts parts;
	uint64_t caller;
	int64_t sent_at, now;
};

static uint64_t
item_key(const struct hashtable_item *link)
{
	return ((const struct known_item *)link)->key;
}

static void *
table_find(const struct known_table *table, uint64_t key)
{
	return hashtable_find(&table->by_key, key, item_key);
}

static void
table_remove(struct known_table *table, struct known_item *item)
{
	hashtable_remove(&table->by_key, &item->link, item->key);
	TAILQ_REMOVE(&table->by_age, item, entry);
	free(item);
}

/* Drops at most `count` of the items that were stored by `time`, oldest first. */
static void
table_drop(struct known_table *table, int64_t time, size_t count)
{
	struct known_item *item = TAILQ_FIRST(&table->by_age), *next;

	for (; item != NULL && item->stored_at <= time && count > 0; item = next, count--) {
		next = TAILQ_NEXT(item, entry);
		if (item->stored_at > table->dropped_until)
			table->dropped_until = item->stored_at;
		table_remove(table, item);
	}
}

static void
table_add(struct known_table *table, struct known_item *item, size_t limit)
{
	if (table->by_key.count == limit)
		table_drop(table, INT64_MAX, 1);
	if (!hashtable_insert(&table->by_key, &item->link, item->key, item_key))
		must(NULL);
	TAILQ_INSERT_TAIL(&table->by_age, item, entry);
}

struct known_names *
known_names_new(void)
{
	struct known_names *names = NEW(struct known_names);

	pthread_mutex_init(&names->lock, NULL);
	TAILQ_INIT(&names->entries.by_age);
	TAILQ_INIT(&names->dirs.by_age);
	return names;
}

void
known_names_free(struct known_names *names)
{
	table_drop(&names->entries, INT64_MAX, SIZE_MAX);
	table_drop(&names->dirs, INT64_MAX, SIZE_MAX);
	hashtable_clear(&names->entries.by_key);
	hashtable_clear(&names->dirs.by_key);
	pthread_mutex_destroy(&names->lock);
	free(names);
}

void
known_names_expire(struct known_names *names, int64_t now)
{
	pthread_mutex_lock(&names->lock);
	table_drop(&names->entries, now - KNOWN_NAME_LIFETIME, EXPIRE_BATCH);
	table_drop(&names->dirs, now - KNOWN_NAME_LIFETIME, EXPIRE_BATCH);
	pthread_mutex_unlock(&names->lock);
}

static struct known_activity *
activity_of(struct known_names *names, const nfs_fh3 *handle)
{
	return &names->activity[handle_hash(handle) % ACTIVITY_SLOTS];
}

static uint64_t
exact_hash(const char *name, uint64_t caller)
{
	return XXH3_64bits_withSeed(name, strlen(name), caller);
}

/*
 * Our keys ignore only the case of ASCII letters. A NAS that ignores case may treat a name with
 * other characters as equal to one that has a different key.
 */
static bool
is_ascii(const char *name)
{
	while (*name != '\0' && (unsigned char)*name < 0x80)
		name++;
	return *name == '\0';
}

static bool
is_fresh(int64_t time, int64_t now)
{
	return now - time <= KNOWN_NAME_FRESH_TIME;
}

static bool
changes_names(const struct proc *proc)
{
	return proc_mutates(proc) && proc->change != CHANGE_OBJECT;
}

static void
forget_names(struct known_names *names, struct known_parent *dir)
{
	dir->generation = ++names->last_generation;
	dir->version = (wcc_attr){ 0 };
	dir->listed_at = 0;
	dir->complete = false;
}

/* Finds or adds a directory. Adding one drops the least recently used, if the table is full. */
static struct known_parent *
use_dir(const struct known_update *update, const nfs_fh3 *handle)
{
	struct known_table *dirs = &update->names->dirs;
	uint64_t key = handle_hash(handle);
	struct known_parent *dir = table_find(dirs, key);

	if (dir != NULL) {
		TAILQ_REMOVE(&dirs->by_age, &dir->item, entry);
		TAILQ_INSERT_TAIL(&dirs->by_age, &dir->item, entry);
	} else {
		dir = NEW(struct known_parent);
		dir->item.key = key;
		forget_names(update->names, dir);
		table_add(dirs, &dir->item, KNOWN_DIRS_MAX);
	}
	dir->item.stored_at = update->now;
	return dir;
}

static void
set_version(const struct known_update *update, struct known_parent *dir, const fattr3 *attributes)
{
	dir->version = (wcc_attr){ attributes->size, attributes->mtime, attributes->ctime };
	dir->shown_at = update->now;
}

/* Forgets the names unless the directory still has `version`. */
static void
check_version(const struct known_update *update, struct known_parent *dir, wcc_attr version)
{
	if (memcmp(&dir->version, &version, sizeof(version)) == 0)
		return;
	if (dir->version.ctime.seconds != 0 && is_fresh(dir->shown_at, update->sent_at))
		dir->shared_until = update->now + KNOWN_NAME_SHARED_TIME;
	forget_names(update->names, dir);
}

/* `where` must be in `dir`. An object whose handle or attributes are NULL counts as unknown. */
static void
store_name(const struct known_update *update, const struct known_parent *dir,
	   const diropargs3 *where, enum known_state state, const nfs_fh3 *object,
	   const fattr3 *attributes)
{
	struct known_table *entries = &update->names->entries;
	bool has_object = state == KNOWN_PRESENT && object != NULL && attributes != NULL;
	size_t handle_size = has_object ? object->data.data_len : 0;
	struct known_entry *entry = must(malloc(sizeof(*entry) + handle_size));
	uint64_t key = footprint_hash_name(where) >> 1; /* its lowest bit is always set */
	struct known_item *old = table_find(entries, key);

	*entry = (struct known_entry){ .item = { .key = key, .stored_at = update->now },
				       .generation = dir->generation,
				       .exact = exact_hash(where->name, update->caller),
				       .asked_at = update->sent_at,
				       .state = state == KNOWN_PRESENT ? KNOWN_NOTHING : state };
	if (has_object) {
		entry->state = KNOWN_PRESENT;
		entry->fileid = attributes->fileid;
		entry->mtime = attributes->mtime;
		entry->handle_size = (uint8_t)handle_size;
		memcpy(entry->handle, object->data.data_val, handle_size);
	}
	if (old != NULL)
		table_remove(entries, old);
	table_add(entries, &entry->item, KNOWN_NAMES_MAX);
}

static const struct known_entry *
find_entry(const struct known_names *names, const struct known_parent *dir, const diropargs3 *where)
{
	const struct known_entry *entry =
		table_find(&names->entries, footprint_hash_name(where) >> 1);

	return entry != NULL && entry->generation == dir->generation ? entry : NULL;
}

static void
begin_listing(const struct known_update *update, struct known_parent *dir)
{
	dir->lister = update->caller;
	dir->listed_at = update->now;
	dir->next_cookie = 0;
	dir->complete = false;
}

static void
learn_listing(const struct known_update *update, struct known_parent *dir)
{
	uint64_t cookie = update->call->args.readdirplus.cookie;
	char name[NAME_MAX + 1];
	diropargs3 where = { update->call->args.handle, name };
	struct listing_cursor cursor;
	struct listing_entry entry;
	bool continues;

	if (cookie == 0)
		begin_listing(update, dir);
	continues =
		dir->listed_at != 0 && dir->lister == update->caller && dir->next_cookie == cookie;
	listing_open(&cursor, &update->reply->results.listing, true);
	while (listing_next(&cursor, &entry)) {
		cookie = entry.cookie;
		if (entry.name_size > NAME_MAX)
			continue;
		memcpy(name, entry.name, entry.name_size);
		name[entry.name_size] = '\0';
		store_name(update, dir, &where, KNOWN_PRESENT,
			   entry.handle.handle_follows ? &entry.handle.post_op_fh3_u.handle : NULL,
			   reply_optional_attributes(&entry.attributes));
	}
	if (continues) {
		dir->next_cookie = cookie;
		dir->complete = cursor.eof;
	}
}

/* Returns whether a mutation of the directory may have run during the call. */
static bool
overlaps_change(const struct known_update *update, const nfs_fh3 *dir)
{
	const struct known_activity *activity = activity_of(update->names, dir);

	return activity->changing > 0 || activity->changed_at >= update->sent_at;
}

/* This is for a call that changes no name. `attributes` are those of its directory, or NULL. */
static void
learn_reply(const struct known_update *update, const fattr3 *attributes)
{
	const struct call *call = update->call;
	const pre_op_attr *before = update->parts.before[0];
	nfsstat3 status = reply_status(update->reply);
	struct known_parent *dir;

	if (overlaps_change(update, &call->args.handle))
		return;
	dir = use_dir(update, &call->args.handle);
	if (before != NULL && before->attributes_follow)
		check_version(update, dir, before->pre_op_attr_u.attributes);
	else if (proc_mutates(call->proc))
		forget_names(update->names, dir);
	else if (attributes != NULL)
		check_version(update, dir,
			      (wcc_attr){ attributes->size, attributes->mtime, attributes->ctime });
	if (attributes != NULL)
		set_version(update, dir, attributes);

	if (call->proc->id == NFS3_READDIRPLUS && status == NFS3_OK)
		learn_listing(update, dir);
	else if (call->proc->id == NFS3_LOOKUP)
		store_name(update, dir, &call->args.name,
			   status == NFS3ERR_NOENT ? KNOWN_ABSENT : KNOWN_PRESENT,
			   update->parts.child,
			   reply_optional_attributes(update->parts.child_attributes));
}

/*
 * Brings the directory of name `index` to its version after a mutation. Returns NULL if nothing is
 * known of it any more.
 */
static struct known_parent *
advance_dir(const struct known_update *update, unsigned index)
{
	const diropargs3 *where = call_name(update->call, index);
	unsigned part = update->call->proc->id == NFS3_LINK ? 1 : index;
	const pre_op_attr *before = update->parts.before[part];
	const fattr3 *after = reply_optional_attributes(update->parts.after[part]);
	struct known_parent *dir = use_dir(update, &where->dir);

	if (update->reply == NULL || reply_status(update->reply) != NFS3_OK ||
	    overlaps_change(update, &where->dir)) {
		forget_names(update->names, dir);
		return NULL;
	}
	if (before->attributes_follow && after != NULL)
		check_version(update, dir, before->pre_op_attr_u.attributes);
	if (!before->attributes_follow || after == NULL || !is_ascii(where->name))
		forget_names(update->names, dir);
	if (after != NULL)
		set_version(update, dir, after);
	return dir;
}

static void
learn_creation(const struct known_update *update, const struct known_parent *parent)
{
	const fattr3 *attributes = reply_optional_attributes(update->parts.child_attributes);
	const nfs_fh3 *child = update->parts.child;
	struct known_parent *dir;

	store_name(update, parent, &update->call->args.name, KNOWN_PRESENT, child, attributes);
	if (update->call->proc->id != NFS3_MKDIR || child == NULL || attributes == NULL ||
	    overlaps_change(update, child))
		return;
	dir = use_dir(update, child);
	forget_names(update->names, dir);
	set_version(update, dir, attributes);
	begin_listing(update, dir);
	dir->complete = true;
}

/*
 * With subtree_check, a file has another handle in another directory. So the object under a new
 * name is known only after a RENAME within one directory.
 */
static void
learn_rename(const struct known_update *update, struct known_parent *from)
{
	const RENAME3args *args = &update->call->args.rename;
	bool same_dir = handle_equal(&args->from.dir, &args->to.dir);
	struct known_parent *to = same_dir ? from : advance_dir(update, 1);
	const struct known_entry *source = NULL, *target;
	struct handle moved = { 0 };
	fattr3 attributes = { 0 };
	nfs_fh3 view;

	if (same_dir && from != NULL && !is_ascii(args->to.name)) {
		forget_names(update->names, from);
		return;
	}
	if (same_dir && from != NULL)
		source = find_entry(update->names, from, &args->from);
	if (source != NULL && source->state == KNOWN_PRESENT &&
	    source->exact == exact_hash(args->from.name, update->caller) &&
	    is_fresh(source->item.stored_at, update->sent_at)) {
		moved.size = source->handle_size;
		memcpy(moved.data, source->handle, moved.size);
		attributes.fileid = source->fileid;
		/* A RENAME between two names of one file leaves both. */
		target = find_entry(update->names, from, &args->to);
		if (target != NULL && target->state == KNOWN_PRESENT &&
		    target->fileid == source->fileid)
			moved.size = 0;
	}
	view = handle_view(&moved);
	if (from != NULL)
		store_name(update, from, &args->from, moved.size > 0 ? KNOWN_ABSENT : KNOWN_NOTHING,
			   NULL, NULL);
	if (to != NULL)
		store_name(update, to, &args->to, KNOWN_PRESENT, moved.size > 0 ? &view : NULL,
			   &attributes);
}

static void
end_mutation(const struct known_update *update)
{
	struct call *call = update->call;
	const diropargs3 *where;
	struct known_parent *dir;

	for (unsigned i = 0; i < 2 && (where = call_name(call, i)) != NULL; i++)
		activity_of(update->names, &where->dir)->changing--;
	dir = advance_dir(update, 0);
	if (call->proc->id == NFS3_RENAME)
		learn_rename(update, dir);
	else if (dir != NULL && proc_creates(call->proc))
		learn_creation(update, dir);
	else if (dir != NULL)
		store_name(update, dir, call_name(call, 0),
			   call->proc->id == NFS3_LINK ? KNOWN_NOTHING : KNOWN_ABSENT, NULL, NULL);
	for (unsigned i = 0; i < 2 && (where = call_name(call, i)) != NULL; i++) {
		struct known_activity *activity = activity_of(update->names, &where->dir);

		if (update->now > activity->changed_at)
			activity->changed_at = update->now;
	}
}

bool
known_names_follows(const struct proc *proc)
{
	return proc_mutates(proc) || proc->id == NFS3_LOOKUP || proc->id == NFS3_READDIRPLUS ||
	       proc->id == NFS3_READDIR || proc->id == NFS3_GETATTR || proc->id == NFS3_ACCESS;
}

void
known_names_begin_call(struct known_names *names, struct call *call)
{
	const diropargs3 *where;

	if (!changes_names(call->proc))
		return;
	pthread_mutex_lock(&names->lock);
	for (unsigned i = 0; i < 2 && (where = call_name(call, i)) != NULL; i++)
		activity_of(names, &where->dir)->changing++;
	pthread_mutex_unlock(&names->lock);
}

void
known_names_end_call(struct known_names *names, struct call *call, struct reply *reply,
		     int64_t sent_at, int64_t now)
{
	const struct proc *proc = call->proc;
	struct known_update update = { names, call, reply, .sent_at = sent_at, .now = now };
	const fattr3 *attributes = reply != NULL ? reply_attributes(reply, proc) : NULL;
	bool shows_dir = attributes != NULL ? attributes->type == NF3DIR && proc->id != PROC_SETACL
					    : proc->id == NFS3_LOOKUP || proc_is_readdir(proc);

	if (proc->change == CHANGE_OBJECT)
		activity_of(names, &call->args.handle)->written_at = now;
	if (!changes_names(proc) && (reply == NULL || !shows_dir))
		return;
	if (reply != NULL)
		update.parts = reply_parts(reply, proc);
	update.caller = credential_hash(&call->caller);
	pthread_mutex_lock(&names->lock);
	if (changes_names(proc))
		end_mutation(&update);
	else
		learn_reply(&update, attributes);
	pthread_mutex_unlock(&names->lock);
}

/* Times in whole milliseconds may come from a clock with long ticks. */
static bool
is_unchanged(const struct known_parent *dir, int64_t now)
{
	return dir->version.ctime.nseconds % MILLISECOND != 0 && is_fresh(dir->shown_at, now);
}

/* learn_listing() skips the names that are longer than NAME_MAX, so any of those may exist. */
static bool
is_missing_from_listing(const struct known_names *names, const struct known_parent *dir,
			const char *name, uint64_t caller, int64_t now)
{
	return dir->complete && dir->lister == caller && is_unchanged(dir, now) &&
	       dir->listed_at > names->entries.dropped_until &&
	       now - dir->listed_at < KNOWN_NAME_LIFETIME && is_ascii(name) &&
	       strlen(name) <= NAME_MAX;
}

/* The evidence for a RENAME to another directory may need the file's mtime. */
static bool
has_current_mtime(struct known_names *names, const struct known_entry *entry)
{
	nfs_fh3 file = { { entry->handle_size, (char *)entry->handle } };

	return entry->mtime.seconds != 0 && activity_of(names, &file)->written_at < entry->asked_at;
}

static bool
is_usable(struct known_names *names, const struct known_parent *dir,
	  const struct known_entry *entry, const struct call *call, unsigned index, int64_t now)
{
	const RENAME3args *rename = &call->args.rename;
	bool fresh = is_fresh(entry->item.stored_at, now);

	if (entry->state == KNOWN_NOTHING || now - entry->item.stored_at >= KNOWN_NAME_LIFETIME)
		return false;
	if (call->proc->id != NFS3_RENAME || index != 0)
		return fresh || is_unchanged(dir, now);
	return fresh && (handle_equal(&rename->from.dir, &rename->to.dir) ||
			 has_current_mtime(names, entry));
}

static bool
find_locked(struct known_names *names, struct call *call, unsigned index, int64_t now,
	    struct known_name *found)
{
	const diropargs3 *where = call_name(call, index);
	const struct known_parent *dir = table_find(&names->dirs, handle_hash(&where->dir));
	uint64_t caller = credential_hash(&call->caller);
	const struct known_entry *entry;

	if (dir == NULL || now < dir->shared_until || activity_of(names, &where->dir)->changing > 0)
		return false;
	*found = (struct known_name){ .lookup.status = NFS3ERR_NOENT, .dir = dir->version };
	if ((entry = find_entry(names, dir, where)) == NULL)
		return is_missing_from_listing(names, dir, where->name, caller, now);
	if (entry->exact != exact_hash(where->name, caller) ||
	    !is_usable(names, dir, entry, call, index, now))
		return false;
	if (entry->state == KNOWN_PRESENT) {
		found->lookup = (struct name_lookup){ .status = NFS3_OK,
						      .has_attributes = true,
						      .fileid = entry->fileid,
						      .mtime = entry->mtime,
						      .handle.size = entry->handle_size };
		memcpy(found->lookup.handle.data, entry->handle, entry->handle_size);
	}
	return true;
}

bool
known_names_find(struct known_names *names, struct call *call, unsigned index, int64_t now,
		 struct known_name *found)
{
	bool known;

	pthread_mutex_lock(&names->lock);
	known = find_locked(names, call, index, now, found);
	pthread_mutex_unlock(&names->lock);
	return known;
}
