#include "proxy/kernel/kernel_files.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "metacache/hashtable.h"
#include "proxy/lib/memory.h"

/* Each shard remembers this many changes, for the replies that were on their way at the time. */
#define RECENT_CHANGES 32

#define MAX_EXPIRED_PER_SHARD 256

struct file_user {
	uint32_t uid; /* 0 if there is none */
	uint32_t gid, group_count, groups[CREDENTIAL_MAX_GROUPS];
};

struct trusted_file {
	struct hashtable_item hash_item;
	TAILQ_ENTRY(trusted_file) age_entry, queue_entry;
	uint64_t key; /* handle_hash() of `handle` */
	uint64_t fsid, fileid;
	int64_t replied_at; /* when the kernel last got the attributes */
	int64_t used_at;    /* the same, without the replies to our revalidations */
	int64_t queued_at;  /* 0 if it is in no queue */
	struct file_user user;
	uint8_t queue; /* the enum kernel_queue that it is in, or was taken from */
	uint8_t type;
	uint8_t unused_count; /* revalidations since `used_at`, up to KERNEL_FILES_MAX_UNUSED */
	bool taken;
	uint8_t handle_size;
	char handle[];
};

TAILQ_HEAD(trusted_file_list, trusted_file);

struct recent_change {
	uint64_t key;
	int64_t at;
};

struct kernel_files_shard {
	pthread_mutex_t lock;
	struct hashtable table;
	struct trusted_file_list by_age; /* by `replied_at`, oldest first */
	struct trusted_file_list queues[KERNEL_QUEUE_COUNT];
	struct recent_change changes[RECENT_CHANGES];
};

struct kernel_files {
	struct kernel_files_limits *limits;
	_Atomic size_t queued;
	_Atomic int64_t tree_changed_at;
	_Atomic int64_t evicted_at;
	unsigned next_shard; /* where kernel_files_take() continues */
	struct kernel_files_shard shards[KERNEL_FILES_SHARDS];
};

static uint64_t
file_hash(const struct hashtable_item *item)
{
	return ((const struct trusted_file *)item)->key;
}

static nfs_fh3
file_handle(struct trusted_file *file)
{
	return (nfs_fh3){ { file->handle_size, file->handle } };
}

static struct kernel_files_shard *
lock_shard(struct kernel_files *files, uint64_t index)
{
	struct kernel_files_shard *shard = &files->shards[index % KERNEL_FILES_SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct kernel_files_shard *
lock_shard_of(struct kernel_files *files, uint64_t key)
{
	return lock_shard(files, key >> 48);
}

static struct trusted_file *
find_file(const struct kernel_files_shard *shard, uint64_t key)
{
	return (struct trusted_file *)hashtable_find(&shard->table, key, file_hash);
}

static void
dequeue(struct kernel_files *files, struct kernel_files_shard *shard, struct trusted_file *file)
{
	if (file->queued_at == 0)
		return;
	TAILQ_REMOVE(&shard->queues[file->queue], file, queue_entry);
	file->queued_at = 0;
	files->queued--;
}

/* A file that is queued already keeps its place, unless `queue` is the more urgent one. */
static void
enqueue(struct kernel_files *files, struct kernel_files_shard *shard, struct trusted_file *file,
	enum kernel_queue queue, int64_t now)
{
	int64_t timeout = files->limits->timeout;

	if ((file->queued_at != 0 && file->queue <= queue) ||
	    (file->unused_count == KERNEL_FILES_MAX_UNUSED && now - file->used_at > timeout))
		return;
	dequeue(files, shard, file);
	TAILQ_INSERT_TAIL(&shard->queues[queue], file, queue_entry);
	file->queue = (uint8_t)queue;
	file->queued_at = now;
	files->queued++;
}

static void
remove_file(struct kernel_files *files, struct kernel_files_shard *shard, struct trusted_file *file)
{
	dequeue(files, shard, file);
	TAILQ_REMOVE(&shard->by_age, file, age_entry);
	hashtable_remove(&shard->table, &file->hash_item, file->key);
	files->limits->count--;
	free(file);
}

/* An empty shard has nothing to evict, so each may exceed the limit by one entry. */
static void
make_room(struct kernel_files *files, struct kernel_files_shard *shard, int64_t now)
{
	struct trusted_file *oldest = TAILQ_FIRST(&shard->by_age);

	if (oldest == NULL || files->limits->count < files->limits->max_count)
		return;
	if (now - oldest->replied_at <= files->limits->timeout) {
		files->evicted_at = now;
		files->limits->evicted++;
	}
	remove_file(files, shard, oldest);
}

/* The caller puts the new entry into `by_age`. */
static struct trusted_file *
create_file(struct kernel_files *files, struct kernel_files_shard *shard, const nfs_fh3 *handle,
	    uint64_t key)
{
	struct trusted_file *file = must(calloc(1, sizeof(*file) + handle->data.data_len));

	file->key = key;
	file->handle_size = (uint8_t)handle->data.data_len;
	memcpy(file->handle, handle->data.data_val, file->handle_size);
	if (!hashtable_insert(&shard->table, &file->hash_item, key, file_hash))
		must(NULL);
	files->limits->count++;
	return file;
}

struct kernel_files *
kernel_files_new(struct kernel_files_limits *limits)
{
	struct kernel_files *files = NEW(struct kernel_files);

	files->limits = limits;
	for (size_t i = 0; i < KERNEL_FILES_SHARDS; i++) {
		struct kernel_files_shard *shard = &files->shards[i];

		pthread_mutex_init(&shard->lock, NULL);
		TAILQ_INIT(&shard->by_age);
		for (size_t queue = 0; queue < KERNEL_QUEUE_COUNT; queue++)
			TAILQ_INIT(&shard->queues[queue]);
	}
	return files;
}

void
kernel_files_free(struct kernel_files *files)
{
	for (size_t i = 0; i < KERNEL_FILES_SHARDS; i++) {
		struct kernel_files_shard *shard = &files->shards[i];
		struct trusted_file *file, *next;

		for (file = TAILQ_FIRST(&shard->by_age); file != NULL; file = next) {
			next = TAILQ_NEXT(file, age_entry);
			remove_file(files, shard, file);
		}
		hashtable_clear(&shard->table);
		pthread_mutex_destroy(&shard->lock);
	}
	free(files);
}

static void
set_user(struct file_user *user, const struct credential *caller, const fattr3 *attributes)
{
	if (caller == NULL && user->uid == 0) {
		*user = (struct file_user){ .uid = attributes->uid, .gid = attributes->gid };
	} else if (caller != NULL && caller->uid != 0) {
		user->uid = caller->uid;
		user->gid = caller->gid;
		user->group_count = caller->group_count;
		memcpy(user->groups, caller->groups, caller->group_count * sizeof(*user->groups));
	}
}

void
kernel_files_add(struct kernel_files *files, const nfs_fh3 *handle, const fattr3 *attributes,
		 const struct credential *caller, int64_t called_at, int64_t now)
{
	uint64_t key = handle_hash(handle);
	struct kernel_files_shard *shard = lock_shard_of(files, key);
	const struct recent_change *change = &shard->changes[key % RECENT_CHANGES];
	struct trusted_file *file = find_file(shard, key);

	if (file != NULL) {
		TAILQ_REMOVE(&shard->by_age, file, age_entry);
	} else {
		make_room(files, shard, now);
		file = create_file(files, shard, handle, key);
	}
	TAILQ_INSERT_TAIL(&shard->by_age, file, age_entry);
	file->fsid = attributes->fsid;
	file->fileid = attributes->fileid;
	file->type = (uint8_t)attributes->type;
	file->replied_at = now;
	set_user(&file->user, caller, attributes);
	if (!file->taken) {
		file->used_at = now;
		file->unused_count = 0;
	}
	if (change->key == key && change->at >= called_at)
		enqueue(files, shard, file, KERNEL_QUEUE_CHANGED, now);
	else if (files->tree_changed_at >= called_at)
		enqueue(files, shard, file, KERNEL_QUEUE_TREES, now);
	pthread_mutex_unlock(&shard->lock);
}

bool
kernel_files_find_user(struct kernel_files *files, const nfs_fh3 *handle, struct credential *user)
{
	uint64_t key = handle_hash(handle);
	struct kernel_files_shard *shard = lock_shard_of(files, key);
	const struct trusted_file *file = find_file(shard, key);
	bool found = file != NULL && file->user.uid != 0;

	if (found) {
		user->uid = file->user.uid;
		user->gid = file->user.gid;
		user->group_count = file->user.group_count;
		memcpy(user->groups, file->user.groups, sizeof(user->groups));
	}
	pthread_mutex_unlock(&shard->lock);
	return found;
}

bool
kernel_files_queue(struct kernel_files *files, const nfs_fh3 *handle, int64_t now)
{
	uint64_t key = handle_hash(handle);
	struct kernel_files_shard *shard = lock_shard_of(files, key);
	struct trusted_file *file = find_file(shard, key);

	shard->changes[key % RECENT_CHANGES] = (struct recent_change){ key, now };
	if (file != NULL)
		enqueue(files, shard, file, KERNEL_QUEUE_CHANGED, now);
	pthread_mutex_unlock(&shard->lock);
	return file != NULL;
}

void
kernel_files_begin_tree(struct kernel_files *files, int64_t now)
{
	files->tree_changed_at = now;
}

void
kernel_files_queue_tree(struct kernel_files *files, unsigned shard_index,
			kernel_files_filter *is_in_tree, void *context, int64_t now)
{
	struct kernel_files_shard *shard = lock_shard(files, shard_index);
	struct trusted_file *file;

	/* The newest go first, because the kernel would trust them for longest. */
	TAILQ_FOREACH_REVERSE(file, &shard->by_age, trusted_file_list, age_entry)
	{
		nfs_fh3 handle = file_handle(file);

		if (file->queued_at == 0 && is_in_tree(context, &handle))
			enqueue(files, shard, file, KERNEL_QUEUE_TREES, now);
	}
	pthread_mutex_unlock(&shard->lock);
}

static bool
take_one(struct kernel_files *files, enum kernel_queue queue, int64_t queued_by,
	 struct kernel_file *taken)
{
	struct kernel_files_shard *shard = lock_shard(files, files->next_shard++);
	struct trusted_file *file = TAILQ_FIRST(&shard->queues[queue]);
	bool found = file != NULL && file->queued_at <= queued_by;

	if (found) {
		nfs_fh3 handle = file_handle(file);

		dequeue(files, shard, file);
		file->taken = true;
		*taken = (struct kernel_file){ .type = (ftype3)file->type,
					       .fsid = file->fsid,
					       .fileid = file->fileid };
		handle_set(&taken->handle, &handle);
	}
	pthread_mutex_unlock(&shard->lock);
	return found;
}

size_t
kernel_files_take(struct kernel_files *files, enum kernel_queue queue, int64_t queued_by,
		  struct kernel_file *taken, size_t max)
{
	size_t count = 0;
	unsigned misses = 0;

	while (count < max && misses < KERNEL_FILES_SHARDS && files->queued > 0) {
		if (take_one(files, queue, queued_by, &taken[count])) {
			count++;
			misses = 0;
		} else {
			misses++;
		}
	}
	return count;
}

void
kernel_files_finish(struct kernel_files *files, const struct kernel_file *taken, bool again,
		    int64_t now)
{
	nfs_fh3 handle = handle_view(&taken->handle);
	uint64_t key = handle_hash(&handle);
	struct kernel_files_shard *shard = lock_shard_of(files, key);
	struct trusted_file *file = find_file(shard, key);

	if (file != NULL) {
		file->taken = false;
		if (again)
			enqueue(files, shard, file, (enum kernel_queue)file->queue, now);
		else if (file->unused_count < KERNEL_FILES_MAX_UNUSED)
			file->unused_count++;
	}
	pthread_mutex_unlock(&shard->lock);
}

size_t
kernel_files_queued(const struct kernel_files *files)
{
	return files->queued;
}

bool
kernel_files_incomplete(const struct kernel_files *files, int64_t now)
{
	int64_t evicted_at = files->evicted_at;

	return evicted_at != 0 && now - evicted_at <= files->limits->timeout;
}

void
kernel_files_expire(struct kernel_files *files, int64_t now)
{
	int64_t oldest_kept = now - files->limits->timeout;

	for (size_t i = 0; i < KERNEL_FILES_SHARDS && files->limits->count > 0; i++) {
		struct kernel_files_shard *shard = lock_shard(files, i);
		struct trusted_file *file = TAILQ_FIRST(&shard->by_age), *next;

		for (unsigned left = MAX_EXPIRED_PER_SHARD;
		     left > 0 && file != NULL && file->replied_at < oldest_kept; left--) {
			next = TAILQ_NEXT(file, age_entry);
			remove_file(files, shard, file);
			file = next;
		}
		pthread_mutex_unlock(&shard->lock);
	}
}
