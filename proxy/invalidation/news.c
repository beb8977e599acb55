#include "proxy/invalidation/news.h"

#include <endian.h>
#include <string.h>

#define FORMAT 1
#define WORD_SIZE 8

struct news
news_of(enum news_kind kind, const nfs_fh3 *object)
{
	struct news news = { .kind = kind };

	handle_set(&news.object, object);
	return news;
}

bool
news_equal(const struct news *a, const struct news *b)
{
	nfs_fh3 object = handle_view(&b->object);

	return a->kind == b->kind && a->directory == b->directory &&
	       handle_matches(&a->object, &object);
}

uint64_t
news_hash(const struct news *news)
{
	nfs_fh3 object = handle_view(&news->object);

	return handle_hash(&object) + news->kind + news->directory;
}

static void
put(struct bulletin *bulletin, const void *data, size_t size)
{
	memcpy(bulletin->bytes + bulletin->size, data, size);
	bulletin->size += size;
}

static void
put_word(struct bulletin *bulletin, uint64_t word)
{
	word = htobe64(word);
	put(bulletin, &word, WORD_SIZE);
}

void
bulletin_begin(struct bulletin *bulletin, uint64_t sender)
{
	bulletin->bytes[0] = FORMAT;
	bulletin->size = 1;
	bulletin->count = 0;
	put_word(bulletin, sender);
}

bool
bulletin_add(struct bulletin *bulletin, const struct news *news)
{
	const unsigned char head[] = { (unsigned char)news->kind, news->object.size };
	bool moved = news->kind == NEWS_MOVED;

	if (sizeof(head) + news->object.size + (moved ? WORD_SIZE : 0) >
	    sizeof(bulletin->bytes) - bulletin->size)
		return false;
	put(bulletin, head, sizeof(head));
	put(bulletin, news->object.data, news->object.size);
	if (moved)
		put_word(bulletin, news->directory);
	bulletin->count++;
	return true;
}

static void
take(struct bulletin_reader *reader, void *data, size_t size)
{
	reader->failed |= size > (size_t)(reader->end - reader->at);
	if (reader->failed)
		return;
	memcpy(data, reader->at, size);
	reader->at += size;
}

static uint64_t
take_word(struct bulletin_reader *reader)
{
	uint64_t word = 0;

	take(reader, &word, WORD_SIZE);
	return be64toh(word);
}

struct bulletin_reader
bulletin_open(const void *bytes, size_t size)
{
	struct bulletin_reader reader = { .at = bytes, .end = (const unsigned char *)bytes + size };
	unsigned char format = 0;

	take(&reader, &format, 1);
	reader.failed |= format != FORMAT;
	reader.sender = take_word(&reader);
	return reader;
}

bool
bulletin_next(struct bulletin_reader *reader, struct news *news)
{
	unsigned char kind = 0, size = 0;

	if (reader->at == reader->end)
		return false;
	take(reader, &kind, 1);
	take(reader, &size, 1);
	reader->failed |= kind < NEWS_CHECK || kind > NEWS_ALL || size > NFS3_FHSIZE;
	*news = (struct news){ .kind = (enum news_kind)kind, .object.size = size };
	take(reader, news->object.data, size);
	if (kind == NEWS_MOVED)
		news->directory = take_word(reader);
	return !reader->failed;
}
