#include "metacache/names.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "metacache/table.h"

/* A reference is a chunk's number and an offset in it, plus one so that 0 means none. */
#define ALIGNMENT 8
#define CHUNK_SIZE 16384
#define OFFSETS (CHUNK_SIZE / ALIGNMENT)
#define MAX_CHUNKS (UINT32_MAX / OFFSETS)

/* Our cookies are this plus a number. One of the NAS's hits the range once in 2^39. */
#define OWN_COOKIE UINT64_C(0x7e5f9c3a1d000000)
#define MAX_ADDED 0xffffffU

#define TOLERATED_WASTE 4096

struct entry {
	uint64_t cookie; /* or the epoch, outside the listing */
	uint64_t fileid;
	uint32_t next; /* in its bucket */
	uint8_t kind, dead, handle_size, text_size;
	char bytes[]; /* the handle, then the text */
};

struct chunk {
	char *data;
	uint32_t size, room;
	uint64_t lowest, highest; /* of the NAS's cookies in it */
};

static size_t
entry_size(size_t handle_size, size_t text_size)
{
	return roundup(sizeof(struct entry) + handle_size + text_size, ALIGNMENT);
}

static size_t
size_of(const struct entry *entry)
{
	return entry_size(entry->handle_size, entry->text_size);
}

static struct entry *
entry_in(const struct chunk *chunk, uint32_t offset)
{
	return (struct entry *)(chunk->data + offset);
}

static struct entry *
entry_at(const struct names *names, uint32_t reference)
{
	return entry_in(&names->chunks[(reference - 1) / OFFSETS],
			(reference - 1) % OFFSETS * ALIGNMENT);
}

static bool
is_in_listing(const struct entry *entry)
{
	return entry->kind == NAME_LISTED || entry->kind == NAME_ADDED;
}

static bool
is_live(const struct names *names, const struct entry *entry)
{
	return !entry->dead && (is_in_listing(entry) || entry->cookie == names->epoch);
}

static struct name
name_of(struct entry *entry)
{
	return (struct name){ .kind = entry->kind,
			      .text = entry->bytes + entry->handle_size,
			      .size = entry->text_size,
			      .handle = { { entry->handle_size, entry->bytes } },
			      .fileid = entry->fileid,
			      .cookie = entry->cookie };
}

static void *
resize(struct names *names, struct tenant tenant, void *memory, size_t size, size_t new_size)
{
	memory = room_resize(tenant, memory, size, new_size);
	if (memory != NULL)
		names->bytes += room_cost(new_size) - room_cost(size);
	return memory;
}

/* Returns the array with room for one more than `count`, or NULL. */
static void *
extend(struct names *names, struct tenant tenant, void *array, size_t item_size, uint32_t count,
       uint32_t *room)
{
	uint32_t new_room = *room + *room / 2 + 1;

	if (count < *room)
		return array;
	array = resize(names, tenant, array, *room * item_size, new_room * item_size);
	if (array != NULL)
		*room = new_room;
	return array;
}

struct names *
names_new(struct tenant tenant)
{
	static _Atomic uint64_t serial;
	struct names *names = room_resize(tenant, NULL, 0, sizeof(*names));

	if (names != NULL)
		*names = (struct names){ .serial = ++serial, .bytes = room_cost(sizeof(*names)) };
	return names;
}

void
names_free(struct names *names, struct tenant tenant)
{
	if (names == NULL)
		return;
	for (uint32_t i = 0; i < names->chunk_count; i++)
		room_resize(tenant, names->chunks[i].data, names->chunks[i].room, 0);
	room_resize(tenant, names->chunks, names->chunk_room * sizeof(struct chunk), 0);
	room_resize(tenant, names->buckets, names->bucket_room * sizeof(uint32_t), 0);
	room_resize(tenant, names->added, names->added_room * sizeof(uint32_t), 0);
	room_resize(tenant, names, sizeof(*names), 0);
}

static uint32_t *
bucket_of(const struct names *names, const char *text, size_t size)
{
	return &names->buckets[table_bucket(XXH3_64bits(text, size), names->bucket_count)];
}

/* Returns what refers to the entry with this text, or NULL. */
static uint32_t *
find_reference(const struct names *names, const char *text, size_t size)
{
	if (names->bucket_count == 0)
		return NULL;
	for (uint32_t *reference = bucket_of(names, text, size); *reference != 0;) {
		struct entry *entry = entry_at(names, *reference);

		if (entry->text_size == size &&
		    memcmp(entry->bytes + entry->handle_size, text, size) == 0)
			return reference;
		reference = &entry->next;
	}
	return NULL;
}

bool
names_find(const struct names *names, const char *text, size_t size, struct name *found)
{
	const uint32_t *reference = find_reference(names, text, size);

	if (reference == NULL || !is_live(names, entry_at(names, *reference)))
		return false;
	*found = name_of(entry_at(names, *reference));
	return true;
}

void
names_remove(struct names *names, const char *text, size_t size)
{
	uint32_t *reference = find_reference(names, text, size);
	struct entry *entry;

	if (reference == NULL)
		return;
	entry = entry_at(names, *reference);
	*reference = entry->next;
	names->entry_count--;
	if (is_live(names, entry)) {
		*(is_in_listing(entry) ? &names->listed_bytes : &names->unlisted_bytes) -=
			size_of(entry);
		names->dead_bytes += size_of(entry);
		names->listed -= is_in_listing(entry);
	}
	entry->dead = true;
}

bool
names_redirect(struct names *names, const struct name *name)
{
	const uint32_t *reference = find_reference(names, name->text, name->size);
	struct entry *entry = reference != NULL ? entry_at(names, *reference) : NULL;

	if (entry == NULL || entry->handle_size != name->handle.data.data_len)
		return false;
	memcpy(entry->bytes, name->handle.data.data_val, entry->handle_size);
	entry->fileid = name->fileid;
	return true;
}

void
names_forget_unlisted(struct names *names)
{
	names->epoch++;
	names->dead_bytes += names->unlisted_bytes;
	names->unlisted_bytes = 0;
}

bool
names_wasteful(const struct names *names)
{
	return names->dead_bytes > names->listed_bytes + names->unlisted_bytes + TOLERATED_WASTE;
}

static void
push(struct names *names, uint32_t reference)
{
	struct entry *entry = entry_at(names, reference);
	uint32_t *bucket = bucket_of(names, entry->bytes + entry->handle_size, entry->text_size);

	entry->next = *bucket;
	*bucket = reference;
}

/* As table.c does, but with references of half the size. Without room, the chains get longer. */
static void
add_bucket(struct names *names, struct tenant tenant)
{
	uint32_t *buckets = extend(names, tenant, names->buckets, sizeof(*buckets),
				   names->bucket_count, &names->bucket_room);
	uint32_t reference = 0, next;

	if (buckets == NULL)
		return;
	names->buckets = buckets;
	if (names->bucket_count > 0) {
		size_t parent = table_parent_bucket(names->bucket_count);

		reference = buckets[parent];
		buckets[parent] = 0;
	}
	buckets[names->bucket_count++] = 0;
	for (; reference != 0; reference = next) {
		next = entry_at(names, reference)->next;
		push(names, reference);
	}
}

static bool
add_chunk(struct names *names, struct tenant tenant)
{
	struct chunk *chunks;

	if (names->chunk_count == MAX_CHUNKS)
		return false;
	chunks = extend(names, tenant, names->chunks, sizeof(*chunks), names->chunk_count,
			&names->chunk_room);
	if (chunks == NULL)
		return false;
	names->chunks = chunks;
	chunks[names->chunk_count++] = (struct chunk){ .lowest = UINT64_MAX };
	return true;
}

/* Returns the last chunk, with room for `size` more bytes; or NULL. */
static struct chunk *
make_room(struct names *names, struct tenant tenant, size_t size)
{
	struct chunk *chunk;
	uint32_t room;
	char *data;

	if ((names->chunk_count == 0 ||
	     names->chunks[names->chunk_count - 1].size + size > CHUNK_SIZE) &&
	    !add_chunk(names, tenant))
		return NULL;
	chunk = &names->chunks[names->chunk_count - 1];
	if (chunk->size + size <= chunk->room)
		return chunk;
	/* Most directories are small. */
	room = names->chunk_count > 4
		       ? CHUNK_SIZE
		       : (uint32_t)MIN(chunk->size + chunk->size / 4 + size, CHUNK_SIZE);
	data = resize(names, tenant, chunk->data, chunk->room, room);
	if (data == NULL)
		return NULL;
	chunk->data = data;
	chunk->room = room;
	return chunk;
}

static bool
make_room_for_added(struct names *names, struct tenant tenant)
{
	uint32_t *added;

	if (names->added_count == MAX_ADDED)
		return false;
	added = extend(names, tenant, names->added, sizeof(*added), names->added_count,
		       &names->added_room);
	if (added != NULL)
		names->added = added;
	return added != NULL;
}

bool
names_skip_to(struct names *names, struct tenant tenant, uint64_t cookie)
{
	while (names_nas_cookie(cookie) == 0 && OWN_COOKIE + names->added_count + 1 < cookie) {
		if (!make_room_for_added(names, tenant))
			return false;
		names->added[names->added_count++] = 0;
	}
	return true;
}

bool
names_add(struct names *names, struct tenant tenant, const struct name *name)
{
	size_t handle_size = name->handle.data.data_len, size = entry_size(handle_size, name->size);
	struct chunk *chunk;
	struct entry *entry;
	uint32_t reference;

	names_remove(names, name->text, name->size);
	if (names->entry_count >= names->bucket_count)
		add_bucket(names, tenant);
	if (name->size > NAMES_MAX_SIZE || names->bucket_count == 0 ||
	    (name->kind == NAME_ADDED && !make_room_for_added(names, tenant)) ||
	    (chunk = make_room(names, tenant, size)) == NULL)
		return false;

	reference = (names->chunk_count - 1) * OFFSETS + chunk->size / ALIGNMENT + 1;
	entry = entry_in(chunk, chunk->size);
	*entry = (struct entry){ .cookie = names->epoch,
				 .fileid = name->fileid,
				 .kind = name->kind,
				 .handle_size = (uint8_t)handle_size,
				 .text_size = (uint8_t)name->size };
	if (handle_size > 0)
		memcpy(entry->bytes, name->handle.data.data_val, handle_size);
	memcpy(entry->bytes + handle_size, name->text, name->size);
	chunk->size += (uint32_t)size;
	push(names, reference);
	names->entry_count++;
	names->listed += is_in_listing(entry);
	*(is_in_listing(entry) ? &names->listed_bytes : &names->unlisted_bytes) += size;

	if (name->kind == NAME_LISTED) {
		entry->cookie = names->last_cookie = name->cookie;
		chunk->lowest = MIN(chunk->lowest, name->cookie);
		chunk->highest = MAX(chunk->highest, name->cookie);
	} else if (name->kind == NAME_ADDED) {
		names->added[names->added_count++] = reference;
		entry->cookie = OWN_COOKIE + names->added_count;
	}
	return true;
}

uint64_t
names_nas_cookie(uint64_t cookie)
{
	return cookie - OWN_COOKIE <= MAX_ADDED ? 0 : cookie;
}

static bool
seek_in_chunk(const struct chunk *chunk, uint64_t cookie, uint32_t *offset)
{
	if (cookie < chunk->lowest || cookie > chunk->highest)
		return false;
	for (*offset = 0; *offset < chunk->size;) {
		const struct entry *entry = entry_in(chunk, *offset);

		*offset += (uint32_t)size_of(entry);
		if (entry->kind == NAME_LISTED && entry->cookie == cookie)
			return true;
	}
	return false;
}

/* Most servers' cookies rise, which rules out all chunks but one. Else the last one is a guide. */
bool
names_seek(struct names *names, uint64_t cookie, struct names_cursor *cursor)
{
	*cursor = (struct names_cursor){ 0 };
	if (names_nas_cookie(cookie) == 0) {
		cursor->added = cookie != 0 ? (uint32_t)(cookie - OWN_COOKIE) : 0;
		return true;
	}
	cursor->added = UINT32_MAX;
	for (uint32_t i = 0; i < names->chunk_count; i++) {
		cursor->chunk = (names->likely_chunk + i) % names->chunk_count;
		if (seek_in_chunk(&names->chunks[cursor->chunk], cookie, &cursor->offset)) {
			names->likely_chunk = cursor->chunk;
			return true;
		}
	}
	return false;
}

bool
names_next(const struct names *names, struct names_cursor *cursor, struct name *name)
{
	struct entry *entry;

	while (cursor->added < names->added_count) {
		uint32_t reference = names->added[cursor->added++];

		if (reference != 0 && !(entry = entry_at(names, reference))->dead) {
			*name = name_of(entry);
			return true;
		}
	}
	for (; cursor->chunk < names->chunk_count; cursor->chunk++, cursor->offset = 0) {
		const struct chunk *chunk = &names->chunks[cursor->chunk];

		while (cursor->offset < chunk->size) {
			entry = entry_in(chunk, cursor->offset);
			cursor->offset += (uint32_t)size_of(entry);
			if (is_live(names, entry) &&
			    (entry->kind == NAME_LISTED ||
			     (cursor->everything && !is_in_listing(entry)))) {
				*name = name_of(entry);
				return true;
			}
		}
	}
	return false;
}
