#include "batch.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

/*
 * The buffer of zeros is small enough to stay in the CPU's cache. A large READ sends it repeatedly.
 */
#define ZEROS_SIZE ((size_t)64 * 1024)
#define REPLY_PIECES (1 + ANSWER_MAX_DATA / ZEROS_SIZE)

/* With this limit, the client can begin on one batch while the next is made. */
#define BATCH_BYTES ((size_t)256 * 1024)

static uint8_t zero_bytes[ZEROS_SIZE];

uint8_t *
batch_reserve(const struct batch *batch, struct connection *client)
{
	if (batch->count + REPLY_PIECES > BATCH_PIECES || batch->bytes >= BATCH_BYTES)
		return NULL;
	return connection_reserve(client, ANSWER_ROOM);
}

static void
append(struct batch *batch, struct iovec piece)
{
	struct iovec *last = batch->count > batch->sent ? &batch->pieces[batch->count - 1] : NULL;

	if (last != NULL && (uint8_t *)last->iov_base + last->iov_len == piece.iov_base)
		last->iov_len += piece.iov_len;
	else
		batch->pieces[batch->count++] = piece;
}

void
batch_commit(struct batch *batch, struct connection *client, struct answer reply)
{
	append(batch, (struct iovec){ client->out + client->out_end, reply.size });
	connection_commit(client, reply.size);
	batch->bytes += reply.size + reply.zeros;
	for (size_t done = 0; done < reply.zeros; done += ZEROS_SIZE)
		append(batch, (struct iovec){ zero_bytes, MIN(reply.zeros - done, ZEROS_SIZE) });
}

bool
batch_flush(struct batch *batch, struct connection *client)
{
	struct msghdr message = { .msg_iov = batch->pieces + batch->sent,
				  .msg_iovlen = batch->count - batch->sent };
	ssize_t sent;

	if (batch->count == 0)
		return true;
	sent = sendmsg(client->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && errno != EAGAIN)
		client->broken = strerror(errno);
	while (sent > 0) {
		struct iovec *piece = &batch->pieces[batch->sent];
		size_t part = MIN((size_t)sent, piece->iov_len);

		*piece = (struct iovec){ (uint8_t *)piece->iov_base + part, piece->iov_len - part };
		batch->sent += piece->iov_len == 0;
		sent -= (ssize_t)part;
	}
	if (batch->sent < batch->count)
		return false;
	batch->sent = batch->count = 0;
	batch->bytes = client->out_end = 0;
	return true;
}
