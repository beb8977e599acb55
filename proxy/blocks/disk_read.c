#include "proxy/blocks/disk_read.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/blocks/disk_fds.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"

/* A read that takes longer than this is abandoned, and its disk counts as stalled. */
#define READ_TIMEOUT SECOND

/* With more reads than this queued on a disk, the NAS is the quicker way. */
#define MAX_QUEUED 1024

/* After a reader thread could not be started, the next attempt waits this long. */
#define THREAD_RETRY SECOND

/* The checksums of a whole block lie within two pages, wherever they begin. */
#define SUMS_BUFFER_SIZE (2 * SEGMENT_PAGE)

enum disk_read_state {
	DISK_READ_QUEUED,
	DISK_READ_RUNNING,
	DISK_READ_POSTED,    /* to the worker's mailbox; on_read_done() will free it */
	DISK_READ_ABANDONED, /* while it was running; the reader thread will free it */
};

struct disk_read {
	struct disk_location location;
	uint32_t from, size;   /* within the record's data */
	struct buffer *buffer; /* NULL until the read runs */
	char *data;            /* the result, within `buffer`; NULL after a failure */
	struct mailbox *mailbox;

	/* The disk's lock protects these. */
	TAILQ_ENTRY(disk_read) disk_entry;
	enum disk_read_state state;

	/* Only the worker uses these. */
	TAILQ_ENTRY(disk_read) tracker_entry;
	struct disk_read_tracker *tracker; /* NULL once the read has left the tracker's list */
	int64_t started_at;
	disk_read_callback *done;
	void *context;
};

struct disk_read_tracker {
	struct mailbox *mailbox;
	TAILQ_HEAD(, disk_read) reads; /* the oldest first */
};

static uint32_t
chunk_floor(uint32_t offset)
{
	return offset / SEGMENT_CHUNK * SEGMENT_CHUNK;
}

/*
 * Whole chunks are read. The four extra pages are for aligning the buffer, for rounding each end of
 * the read to a page, and for the checksums.
 */
size_t
disk_read_buffer_size(uint32_t from, uint32_t size)
{
	return chunk_floor(from + size + SEGMENT_CHUNK - 1) - chunk_floor(from) + 4 * SEGMENT_PAGE;
}

/* Reads the pages with the bytes [from, to) of the file, and points *found at byte `from`. */
static int
read_span(struct disk *disk, int fd, char *pages, uint64_t from, uint64_t to, char **found)
{
	size_t size = page_ceiling(to) - page_floor(from);
	int error = disk_files_read_data(disk, fd, pages, &size, page_floor(from));

	if (error != 0)
		return error;
	disk->read_bytes += size;
	*found = pages + from % SEGMENT_PAGE;
	return page_floor(from) + size >= to ? 0 : EBADMSG;
}

/*
 * Reads and verifies the chunks [first, end) of a record. Their checksums follow the record's data,
 * and take a second read unless they are within a page of the chunks.
 */
static int
read_checked(int fd, const struct disk_location *location, uint32_t first, uint32_t end,
	     char *pages, char **data)
{
	_Alignas(SEGMENT_PAGE) char sums_buffer[SUMS_BUFFER_SIZE];
	struct disk *disk = disk_from_flags(location->disk);
	uint64_t at = location->position, sums_at = at + location->range.size;
	uint64_t sums_from = sums_at + first / SEGMENT_CHUNK * SEGMENT_SUM_SIZE;
	uint64_t sums_to = sums_at + segment_record_size(end) - end;
	bool one_read = sums_to - (at + end) <= SEGMENT_PAGE;
	char *sums = NULL;
	int error = read_span(disk, fd, pages, at + first, one_read ? sums_to : at + end, data);

	if (error == 0 && one_read)
		sums = *data + (sums_from - at - first);
	else if (error == 0)
		error = read_span(disk, fd, sums_buffer, sums_from, sums_to, &sums);
	if (error == 0 && !segment_record_check(location->range, first, end - first, *data, sums))
		error = EBADMSG;
	return error;
}

static void
handle_read_error(const struct disk_location *location, int error)
{
	struct disk *disk = disk_from_flags(location->disk);

	/*
	 * A lack of descriptors or memory is not the disk's fault. Nor is a record that has just
	 * been moved or dropped, in which case index_disk_drop_record() returns false.
	 */
	if (fd_shortage_check_errno(error) || error == ENOMEM ||
	    !index_disk_drop_record(disk->all->index, location))
		return;
	if (error != EBADMSG) {
		disk_fail(disk, "read from it", error);
		return;
	}
	disk->errors++;
	log_ratelimited("the cache disk %s has a record that is missing or fails its checksum; "
			"reading that data from the NAS",
			ESCAPED(disk->path));
}

int
disk_read_sync(const struct disk_location *location, uint32_t from, uint32_t size,
	       struct buffer *buffer, char **data)
{
	uint32_t first = chunk_floor(from);
	uint32_t end = MIN(chunk_floor(from + size + SEGMENT_CHUNK - 1), location->range.size);
	char *pages = buffer->data + (-(uintptr_t)buffer->data & (SEGMENT_PAGE - 1));
	struct disk *disk = disk_from_flags(location->disk);
	int fd = disk_fds_get(disk, location->number), error;

	if (fd >= 0) {
		error = read_checked(fd, location, first, end, pages, data);
		disk_fds_put(disk, location->number, fd);
	} else {
		error = errno == ENOENT ? EBADMSG : errno;
	}
	if (error == 0) {
		*data += from - first;
		return 0;
	}
	handle_read_error(location, error);
	*data = NULL;
	return error;
}

static void
free_read(struct disk_read *read)
{
	buffer_release(read->buffer);
	free(read);
}

static void
on_read_done(void *argument)
{
	struct disk_read *read = argument;

	if (read->tracker != NULL)
		TAILQ_REMOVE(&read->tracker->reads, read, tracker_entry);
	read->done(read->context, read->location.range.offset + read->from, read->size,
		   read->data != NULL ? read->buffer : NULL, read->data);
	free_read(read);
}

static void
run_read(const struct disk *disk, struct disk_read *read)
{
	read->buffer = must(buffer_new_pooled(disk->all->read_pool,
					      disk_read_buffer_size(read->from, read->size)));
	disk_read_sync(&read->location, read->from, read->size, read->buffer, &read->data);
}

static void *
reader_thread(void *argument)
{
	struct disk *disk = argument;

	pthread_mutex_lock(&disk->lock);
	while (!disk->all->stopping) {
		struct disk_read *read = TAILQ_FIRST(&disk->reads);

		if (read == NULL) {
			disk->idle_readers++;
			pthread_cond_wait(&disk->read_cond, &disk->lock);
			disk->idle_readers--;
			continue;
		}
		TAILQ_REMOVE(&disk->reads, read, disk_entry);
		disk->read_count--;
		read->state = DISK_READ_RUNNING;
		pthread_mutex_unlock(&disk->lock);
		if (disk->flags.readable)
			run_read(disk, read);
		pthread_mutex_lock(&disk->lock);
		if (read->state == DISK_READ_ABANDONED) {
			free_read(read);
		} else {
			read->state = DISK_READ_POSTED;
			mailbox_post(read->mailbox, on_read_done, read);
		}
	}
	pthread_mutex_unlock(&disk->lock);
	return NULL;
}

/* Starts another reader thread, if the disk may have one. The caller holds the disk's lock. */
static void
add_reader(struct disk *disk)
{
	int error;

	if (disk->reader_count == DISK_MAX_READERS || clock_now() < disk->next_reader_at)
		return;
	error = thread_try_start(&disk->readers[disk->reader_count], "reader", reader_thread, disk);
	if (error == 0) {
		disk->reader_count++;
		return;
	}
	disk->next_reader_at = clock_now() + THREAD_RETRY;
	log_ratelimited(
		"cannot start a thread to read the cache disk %s: %s; raise TasksMax or LimitNPROC",
		ESCAPED(disk->path), ERROR_TEXT(error));
}

/* Returns false if the disk's queue is full. */
static bool
enqueue_read(struct disk_read *read)
{
	struct disk *disk = disk_from_flags(read->location.disk);
	bool queued;

	atomic_store_explicit(&disk->read_at, clock_now(), memory_order_relaxed);
	pthread_mutex_lock(&disk->lock);
	if (disk->read_count >= disk->idle_readers)
		add_reader(disk);
	/* With fewer threads the queue is shorter, or the wait in it would be taken for a stall. */
	queued = disk->read_count < MAX_QUEUED / DISK_MAX_READERS * disk->reader_count;
	if (queued) {
		TAILQ_INSERT_TAIL(&disk->reads, read, disk_entry);
		disk->read_count++;
	}
	pthread_mutex_unlock(&disk->lock);
	pthread_cond_signal(&disk->read_cond);
	return queued;
}

bool
disk_read_stop_threads(struct disk *disk)
{
	pthread_mutex_lock(&disk->lock);
	pthread_cond_broadcast(&disk->read_cond);
	pthread_mutex_unlock(&disk->lock);
	while (disk->reader_count > 0)
		if (!thread_join_timeout(disk->readers[--disk->reader_count]))
			return false;
	return true;
}

struct disk_read_tracker *
disk_read_tracker_new(struct mailbox *mailbox)
{
	struct disk_read_tracker *tracker = NEW(struct disk_read_tracker);

	tracker->mailbox = mailbox;
	TAILQ_INIT(&tracker->reads);
	return tracker;
}

void
disk_read_start(struct disk_read_tracker *tracker, const struct disk_location *location,
		uint64_t offset, uint32_t size, disk_read_callback *done, void *context)
{
	struct disk_read *read = must(malloc(sizeof(*read)));
	uint32_t from = (uint32_t)(offset - location->range.offset);

	*read = (struct disk_read){ .location = *location,
				    .from = from,
				    .size = size,
				    .mailbox = tracker->mailbox,
				    .state = DISK_READ_QUEUED,
				    .tracker = tracker,
				    .started_at = clock_now(),
				    .done = done,
				    .context = context };
	if (enqueue_read(read)) {
		TAILQ_INSERT_TAIL(&tracker->reads, read, tracker_entry);
	} else {
		free_read(read);
		done(context, 0, 0, NULL, NULL);
	}
}

/*
 * Fails the tracker's oldest read, unless its result is already in the mailbox. With `stalled`,
 * that also takes the disk out of use. Without it the worker is stopping, and its event loop will
 * deliver no more results.
 */
static void
abandon_oldest(struct disk_read_tracker *tracker, bool stalled)
{
	struct disk_read *read = TAILQ_FIRST(&tracker->reads);
	struct disk *disk = disk_from_flags(read->location.disk);
	disk_read_callback *done = read->done;
	void *context = read->context;
	enum disk_read_state state;

	TAILQ_REMOVE(&tracker->reads, read, tracker_entry);
	assert(TAILQ_FIRST(&tracker->reads) != read); /* The static analyzer cannot tell. */
	read->tracker = NULL;

	pthread_mutex_lock(&disk->lock);
	state = read->state;
	if (state == DISK_READ_QUEUED) {
		TAILQ_REMOVE(&disk->reads, read, disk_entry);
		disk->read_count--;
		free_read(read);
	} else if (state == DISK_READ_RUNNING) {
		read->state = DISK_READ_ABANDONED;
	}
	pthread_mutex_unlock(&disk->lock);

	if (state == DISK_READ_POSTED) {
		if (!stalled)
			mailbox_flush(tracker->mailbox, read);
		return;
	}
	if (stalled && disk->flags.readable)
		disk_set_state(disk, DISK_STALLED, "a read has taken more than %g s",
			       clock_seconds(READ_TIMEOUT));
	done(context, 0, 0, NULL, NULL);
}

void
disk_read_tracker_tick(struct disk_read_tracker *tracker, int64_t now)
{
	const struct disk_read *read;

	while ((read = TAILQ_FIRST(&tracker->reads)) != NULL &&
	       (now - read->started_at >= READ_TIMEOUT || !read->location.disk->readable))
		abandon_oldest(tracker, true);
}

void
disk_read_tracker_free(struct disk_read_tracker *tracker)
{
	while (!TAILQ_EMPTY(&tracker->reads))
		abandon_oldest(tracker, false);
	free(tracker);
}
