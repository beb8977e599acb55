#include "metacache/names.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "metacache/hashtable.h"

/*
 * Entries are appended to chunks, in listing order. A `ref` is 32 bits that encode a chunk's index
 * and an offset in it, plus one so that 0 means none.
 */
#define ALIGNMENT 8
#define CHUNK_SIZE 16384
#define OFFSETS_PER_CHUNK (CHUNK_SIZE / ALIGNMENT)
#define MAX_CHUNKS (UINT32_MAX / OFFSETS_PER_CHUNK)

/* A local cookie is this base plus a number. One in 2^39 random cookies falls in that range. */
#define LOCAL_COOKIE_BASE UINT64_C(0x7e5f9c3a1d000000)
#define MAX_ADDED 0xffffffU

/* This allowance keeps a few removals from dropping the names of a small directory. */
#define MAX_DEAD_SLACK 4096

struct packed_name {
	uint64_t cookie; /* for an unlisted name, its generation */
	uint64_t fileid;
	uint32_t next; /* ref of the next entry in the bucket */
	uint8_t kind, dead, handle_size, text_size;
	char bytes[]; /* the handle, then the text */
};

struct names_chunk {
	char *data;
	uint32_t size, capacity;
	uint64_t min_cookie, max_cookie; /* of the NAME_LISTED entries */
};

static size_t
entry_size(size_t handle_size, size_t text_size)
{
	return roundup(sizeof(struct packed_name) + handle_size + text_size, ALIGNMENT);
}

static size_t
packed_size(const struct packed_name *entry)
{
	return entry_size(entry->handle_size, entry->text_size);
}

static struct packed_name *
entry_in(const struct names_chunk *chunk, uint32_t offset)
{
	return (struct packed_name *)(chunk->data + offset);
}

static struct packed_name *
entry_at(const struct names *names, uint32_t ref)
{
	return entry_in(&names->chunks[(ref - 1) / OFFSETS_PER_CHUNK],
			(ref - 1) % OFFSETS_PER_CHUNK * ALIGNMENT);
}

static bool
is_in_listing(const struct packed_name *entry)
{
	return entry->kind == NAME_LISTED || entry->kind == NAME_ADDED;
}

static bool
is_live(const struct names *names, const struct packed_name *entry)
{
	return !entry->dead && (is_in_listing(entry) || entry->cookie == names->generation);
}

static struct name_entry
unpack_name(struct packed_name *entry)
{
	return (struct name_entry){ .kind = entry->kind,
				    .text = entry->bytes + entry->handle_size,
				    .size = entry->text_size,
				    .handle = { { entry->handle_size, entry->bytes } },
				    .fileid = entry->fileid,
				    .cookie = entry->cookie };
}

static void *
resize(struct names *names, struct mem_owner owner, void *memory, size_t size, size_t new_size)
{
	memory = mem_account_realloc(owner, memory, size, new_size);
	if (memory != NULL)
		names->bytes += mem_account_cost(new_size) - mem_account_cost(size);
	return memory;
}

/* Returns `array`, grown if needed to hold more than `count` items, or NULL if memory is short. */
static void *
grow_array(struct names *names, struct mem_owner owner, void *array, size_t item_size,
	   uint32_t count, uint32_t *capacity)
{
	uint32_t new_capacity = *capacity + *capacity / 2 + 1;

	if (count < *capacity)
		return array;
	array = resize(names, owner, array, *capacity * item_size, new_capacity * item_size);
	if (array != NULL)
		*capacity = new_capacity;
	return array;
}

struct names *
names_new(struct mem_owner owner)
{
	static _Atomic uint64_t serial;
	struct names *names = mem_account_alloc(owner, sizeof(*names));

	if (names != NULL)
		*names = (struct names){ .serial = ++serial,
					 .bytes = mem_account_cost(sizeof(*names)) };
	return names;
}

void
names_free(struct names *names, struct mem_owner owner)
{
	if (names == NULL)
		return;
	for (uint32_t i = 0; i < names->chunk_count; i++)
		mem_account_free(owner, names->chunks[i].data, names->chunks[i].capacity);
	mem_account_free(owner, names->chunks, names->chunk_capacity * sizeof(struct names_chunk));
	mem_account_free(owner, names->buckets, names->bucket_capacity * sizeof(uint32_t));
	mem_account_free(owner, names->added, names->added_capacity * sizeof(uint32_t));
	mem_account_free(owner, names, sizeof(*names));
}

static uint32_t *
bucket_of(const struct names *names, const char *text, size_t size)
{
	return &names->buckets[hashtable_bucket(XXH3_64bits(text, size), names->bucket_count)];
}

/* Returns a pointer to the ref of the entry with this text, or NULL. */
static uint32_t *
find_reference(const struct names *names, const char *text, size_t size)
{
	if (names->bucket_count == 0)
		return NULL;
	for (uint32_t *ref = bucket_of(names, text, size); *ref != 0;) {
		struct packed_name *entry = entry_at(names, *ref);

		if (entry->text_size == size &&
		    memcmp(entry->bytes + entry->handle_size, text, size) == 0)
			return ref;
		ref = &entry->next;
	}
	return NULL;
}

bool
names_find(const struct names *names, const char *text, size_t size, struct name_entry *found)
{
	const uint32_t *ref = find_reference(names, text, size);

	if (ref == NULL || !is_live(names, entry_at(names, *ref)))
		return false;
	*found = unpack_name(entry_at(names, *ref));
	return true;
}

void
names_remove(struct names *names, const char *text, size_t size)
{
	uint32_t *ref = find_reference(names, text, size);
	struct packed_name *entry;

	if (ref == NULL)
		return;
	entry = entry_at(names, *ref);
	*ref = entry->next;
	names->entry_count--;
	if (is_live(names, entry)) {
		*(is_in_listing(entry) ? &names->listed_bytes : &names->unlisted_bytes) -=
			packed_size(entry);
		names->dead_bytes += packed_size(entry);
		names->listed_count -= is_in_listing(entry);
	}
	entry->dead = true;
}

bool
names_set_handle(struct names *names, const struct name_entry *name)
{
	const uint32_t *ref = find_reference(names, name->text, name->size);
	struct packed_name *entry = ref != NULL ? entry_at(names, *ref) : NULL;

	if (entry == NULL || entry->handle_size != name->handle.data.data_len)
		return false;
	memcpy(entry->bytes, name->handle.data.data_val, entry->handle_size);
	entry->fileid = name->fileid;
	return true;
}

void
names_forget_unlisted(struct names *names)
{
	names->generation++;
	names->dead_bytes += names->unlisted_bytes;
	names->unlisted_bytes = 0;
}

bool
names_mostly_dead(const struct names *names)
{
	return names->dead_bytes > names->listed_bytes + names->unlisted_bytes + MAX_DEAD_SLACK;
}

static void
add_to_bucket(struct names *names, uint32_t ref)
{
	struct packed_name *entry = entry_at(names, ref);
	uint32_t *bucket = bucket_of(names, entry->bytes + entry->handle_size, entry->text_size);

	entry->next = *bucket;
	*bucket = ref;
}

/*
 * Grows by linear hashing like hashtable.c, but with refs, which are half the size of pointers. If
 * memory is short, the chains just get longer.
 */
static void
add_bucket(struct names *names, struct mem_owner owner)
{
	uint32_t *buckets = grow_array(names, owner, names->buckets, sizeof(*buckets),
				       names->bucket_count, &names->bucket_capacity);
	uint32_t ref = 0, next;

	if (buckets == NULL)
		return;
	names->buckets = buckets;
	if (names->bucket_count > 0) {
		size_t parent = hashtable_parent_bucket(names->bucket_count);

		ref = buckets[parent];
		buckets[parent] = 0;
	}
	buckets[names->bucket_count++] = 0;
	for (; ref != 0; ref = next) {
		next = entry_at(names, ref)->next;
		add_to_bucket(names, ref);
	}
}

static bool
add_chunk(struct names *names, struct mem_owner owner)
{
	struct names_chunk *chunks;

	if (names->chunk_count == MAX_CHUNKS)
		return false;
	chunks = grow_array(names, owner, names->chunks, sizeof(*chunks), names->chunk_count,
			    &names->chunk_capacity);
	if (chunks == NULL)
		return false;
	names->chunks = chunks;
	chunks[names->chunk_count++] = (struct names_chunk){ .min_cookie = UINT64_MAX };
	return true;
}

/* Returns the last chunk, with space for `size` more bytes, or NULL if memory is short. */
static struct names_chunk *
reserve_chunk_space(struct names *names, struct mem_owner owner, size_t size)
{
	struct names_chunk *chunk;
	uint32_t capacity;
	char *data;

	if ((names->chunk_count == 0 ||
	     names->chunks[names->chunk_count - 1].size + size > CHUNK_SIZE) &&
	    !add_chunk(names, owner))
		return NULL;
	chunk = &names->chunks[names->chunk_count - 1];
	if (chunk->size + size <= chunk->capacity)
		return chunk;
	/* Most directories are small, so the first chunks grow in small steps. */
	capacity = names->chunk_count > 4
			   ? CHUNK_SIZE
			   : (uint32_t)MIN(chunk->size + chunk->size / 4 + size, CHUNK_SIZE);
	data = resize(names, owner, chunk->data, chunk->capacity, capacity);
	if (data == NULL)
		return NULL;
	chunk->data = data;
	chunk->capacity = capacity;
	return chunk;
}

static bool
reserve_added(struct names *names, struct mem_owner owner)
{
	uint32_t *added;

	if (names->added_count == MAX_ADDED)
		return false;
	added = grow_array(names, owner, names->added, sizeof(*added), names->added_count,
			   &names->added_capacity);
	if (added != NULL)
		names->added = added;
	return added != NULL;
}

bool
names_skip_to(struct names *names, struct mem_owner owner, uint64_t cookie)
{
	while (names_nas_cookie(cookie) == 0 &&
	       LOCAL_COOKIE_BASE + names->added_count + 1 < cookie) {
		if (!reserve_added(names, owner))
			return false;
		names->added[names->added_count++] = 0;
	}
	return true;
}

bool
names_add(struct names *names, struct mem_owner owner, const struct name_entry *name)
{
	size_t handle_size = name->handle.data.data_len, size = entry_size(handle_size, name->size);
	struct names_chunk *chunk;
	struct packed_name *entry;
	uint32_t ref;

	names_remove(names, name->text, name->size);
	if (names->entry_count >= names->bucket_count)
		add_bucket(names, owner);
	if (name->size > NAMES_MAX_SIZE || names->bucket_count == 0 ||
	    (name->kind == NAME_ADDED && !reserve_added(names, owner)) ||
	    (chunk = reserve_chunk_space(names, owner, size)) == NULL)
		return false;

	ref = (names->chunk_count - 1) * OFFSETS_PER_CHUNK + chunk->size / ALIGNMENT + 1;
	entry = entry_in(chunk, chunk->size);
	*entry = (struct packed_name){ .cookie = names->generation,
				       .fileid = name->fileid,
				       .kind = name->kind,
				       .handle_size = (uint8_t)handle_size,
				       .text_size = (uint8_t)name->size };
	if (handle_size > 0)
		memcpy(entry->bytes, name->handle.data.data_val, handle_size);
	memcpy(entry->bytes + handle_size, name->text, name->size);
	chunk->size += (uint32_t)size;
	add_to_bucket(names, ref);
	names->entry_count++;
	names->listed_count += is_in_listing(entry);
	*(is_in_listing(entry) ? &names->listed_bytes : &names->unlisted_bytes) += size;

	if (name->kind == NAME_LISTED) {
		entry->cookie = names->last_cookie = name->cookie;
		chunk->min_cookie = MIN(chunk->min_cookie, name->cookie);
		chunk->max_cookie = MAX(chunk->max_cookie, name->cookie);
	} else if (name->kind == NAME_ADDED) {
		names->added[names->added_count++] = ref;
		entry->cookie = LOCAL_COOKIE_BASE + names->added_count;
	}
	return true;
}

uint64_t
names_nas_cookie(uint64_t cookie)
{
	return cookie - LOCAL_COOKIE_BASE <= MAX_ADDED ? 0 : cookie;
}

static bool
seek_in_chunk(const struct names_chunk *chunk, uint64_t cookie, uint32_t *offset)
{
	if (cookie < chunk->min_cookie || cookie > chunk->max_cookie)
		return false;
	for (*offset = 0; *offset < chunk->size;) {
		const struct packed_name *entry = entry_in(chunk, *offset);

		*offset += (uint32_t)packed_size(entry);
		if (entry->kind == NAME_LISTED && entry->cookie == cookie)
			return true;
	}
	return false;
}

/*
 * Most servers' cookies ascend, so the cookie ranges rule out all chunks but one. For other
 * servers, the search starts at the chunk of the previous seek.
 */
bool
names_seek(struct names *names, uint64_t cookie, struct names_cursor *cursor)
{
	*cursor = (struct names_cursor){ 0 };
	if (names_nas_cookie(cookie) == 0) {
		cursor->added = cookie != 0 ? (uint32_t)(cookie - LOCAL_COOKIE_BASE) : 0;
		return true;
	}
	cursor->added = UINT32_MAX;
	for (uint32_t i = 0; i < names->chunk_count; i++) {
		cursor->chunk = (names->seek_hint + i) % names->chunk_count;
		if (seek_in_chunk(&names->chunks[cursor->chunk], cookie, &cursor->offset)) {
			names->seek_hint = cursor->chunk;
			return true;
		}
	}
	return false;
}

bool
names_next(const struct names *names, struct names_cursor *cursor, struct name_entry *name)
{
	struct packed_name *entry;

	while (cursor->added < names->added_count) {
		uint32_t ref = names->added[cursor->added++];

		if (ref != 0 && !(entry = entry_at(names, ref))->dead) {
			*name = unpack_name(entry);
			return true;
		}
	}
	for (; cursor->chunk < names->chunk_count; cursor->chunk++, cursor->offset = 0) {
		const struct names_chunk *chunk = &names->chunks[cursor->chunk];

		while (cursor->offset < chunk->size) {
			entry = entry_in(chunk, cursor->offset);
			cursor->offset += (uint32_t)packed_size(entry);
			if (is_live(names, entry) &&
			    (entry->kind == NAME_LISTED ||
			     (cursor->include_unlisted && !is_in_listing(entry)))) {
				*name = unpack_name(entry);
				return true;
			}
		}
	}
	return false;
}
