#include "proxy/tls/tls_session.h"

#include <assert.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

#include "nfs/record.h"
#include "nfs/rpc.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/tls/starttls.h"
#include "proxy/tls/tls_context.h"

/* TLS records are collected, because one send() for each would cost more than the copy. */
#define SEND_BUFFER_SIZE 131072

/* The data of a smaller WRITE is copied, so that it shares a TLS record with its header. */
#define LARGE_WRITE 15360U

/* Room for the longest call is reserved first, because libnfs's codecs may overrun a buffer. */
#define MAX_ENCODED (RECORD_MARK_SIZE + WIRE_MAX_HEADERS + ACL_LISTS_MAX)

static_assert(ACL_LISTS_MAX >= LARGE_WRITE + 2 * WIRE_MAX_STRING, "SETACL is the longest call");

/* This is the wire format of RFC 7301: a length byte and then the protocol name. */
static const unsigned char alpn[] = { 6, 's', 'u', 'n', 'r', 'p', 'c' };

enum tls_phase {
	PHASE_SEND_STARTTLS,
	PHASE_RECV_STARTTLS,
	PHASE_HANDSHAKE,
	PHASE_UNCONFIRMED, /* the NAS may still reject our certificate */
	PHASE_ESTABLISHED,
	PHASE_FAILED,
};

struct tls_session {
	SSL *ssl;
	BIO *send_buffer; /* ciphertext; OpenSSL itself never writes to the socket */
	int fd;
	enum tls_phase phase;
	bool alpn_optional;
	bool awaits_null;            /* see check_alpn() */
	uint32_t xid;                /* of the STARTTLS call, and then of the NULL call */
	size_t starttls_sent;        /* how many bytes of the STARTTLS call are written */
	struct record_reader reader; /* for the replies to those two calls */
	struct errmsg errmsg;

	/* These fields hold the plaintext of the calls that are queued for tls_session_flush(). */
	struct buffer *encoded;
	size_t encoded_size;
	struct iovec write_data; /* the data of a large WRITE, which is not copied to `encoded` */
	unsigned parts_written;  /* of three: `encoded`, `write_data` and its padding */
	bool writing;            /* a flush has begun and is not done */
};

/* Sessions are never resumed, so there is no 0-RTT data, which RFC 9289 section 6 forbids. */
struct tls_session *
tls_session_new(const struct tls_peer *peer, int fd, uint32_t xid)
{
	struct tls_session *session = NEW(struct tls_session);
	SSL *ssl = must(SSL_new(peer->context));
	BIO *write_end = NULL;

	*session = (struct tls_session){
		.ssl = ssl, .fd = fd, .alpn_optional = peer->alpn_optional, .xid = xid
	};
	if (BIO_new_bio_pair(&write_end, SEND_BUFFER_SIZE, &session->send_buffer, 1) != 1 ||
	    SSL_set_rfd(ssl, fd) != 1 || SSL_set_min_proto_version(ssl, TLS1_3_VERSION) != 1 ||
	    SSL_set_alpn_protos(ssl, alpn, sizeof(alpn)) != 0)
		must(NULL);
	SSL_set0_wbio(ssl, write_end);
	/* A missing close_notify is harmless, because RPC record marks reveal a truncated reply. */
	SSL_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_set_read_ahead(ssl, 1);
	tls_peer_set_verify(ssl, peer->name, &session->errmsg);
	return session;
}

static bool
is_open(const struct tls_session *session)
{
	return session->phase == PHASE_UNCONFIRMED || session->phase == PHASE_ESTABLISHED;
}

/* Writes `send_buffer` to the socket. Returns 0 once it is empty, and otherwise an errno. */
static int
send_buffered(struct tls_session *session)
{
	char *bytes;
	int size;

	while ((size = BIO_nread0(session->send_buffer, &bytes)) > 0) {
		ssize_t sent = send(session->fd, bytes, (size_t)size, MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EINTR ? EAGAIN : errno;
		BIO_nread(session->send_buffer, &bytes, (int)sent);
		if (sent < size)
			return EAGAIN;
	}
	return 0;
}

/* During a flush, close_notify would also send the rest of a call that counts as not sent. */
void
tls_session_free(struct tls_session *session)
{
	if (is_open(session) && !session->writing) {
		SSL_shutdown(session->ssl);
		send_buffered(session);
	}
	ERR_clear_error();
	SSL_free(session->ssl);
	BIO_free(session->send_buffer);
	buffer_release(session->encoded);
	record_reader_clear(&session->reader);
	free(session);
}

__attribute__((format(printf, 3, 4))) static enum tls_result
fail_session(struct tls_session *session, enum tls_result result, const char *format, ...)
{
	va_list args;

	session->phase = PHASE_FAILED;
	va_start(args, format);
	vsnprintf(session->errmsg.text, sizeof(session->errmsg.text), format, args);
	va_end(args);
	return result;
}

/* `error` is an errno, or 0 if the NAS closed the connection. */
static enum tls_result
fail_closed(struct tls_session *session, int error)
{
	static const char *const when[] = {
		[PHASE_SEND_STARTTLS] = " during STARTTLS",
		[PHASE_RECV_STARTTLS] = " during STARTTLS",
		[PHASE_HANDSHAKE] = " in the TLS handshake",
		[PHASE_UNCONFIRMED] = " right after the TLS handshake",
		[PHASE_ESTABLISHED] = "",
	};
	/*
	 * Linux's nfsd accepts STARTTLS even if no tlshd is there to do the handshake. It gives a
	 * slow one up after 5 s, when our side may be done already.
	 */
	enum tls_result result = session->phase == PHASE_HANDSHAKE || session->awaits_null
					 ? TLS_DROPPED
					 : TLS_CLOSED;
	const char *advice =
		result == TLS_DROPPED ? "; if the NAS runs Linux, check its tlshd" : "";

	if (error == 0)
		return fail_session(session, result, "connection closed by the NAS%s%s",
				    when[session->phase], advice);
	return fail_session(session, result, "connection lost%s: %s%s", when[session->phase],
			    ERROR_TEXT(error), advice);
}

/* Fails the session with the cause in OpenSSL's error queue. */
static enum tls_result
fail_protocol(struct tls_session *session)
{
	int code = ERR_GET_REASON(ERR_peek_error());
	const char *cause = tls_context_take_error();

	if (session->phase == PHASE_ESTABLISHED)
		return fail_session(session, TLS_LOST, "TLS connection lost: %s", cause);
	if (code == SSL_R_CERTIFICATE_VERIFY_FAILED) {
		session->phase = PHASE_FAILED; /* tls_peer.c has set `errmsg` */
		return TLS_REFUSED;
	}
	if (code == SSL_R_TLSV1_ALERT_PROTOCOL_VERSION || code == SSL_R_UNSUPPORTED_PROTOCOL)
		return fail_session(session, TLS_REFUSED, "TLS: the NAS does not speak TLS 1.3");
	if (code == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED)
		return fail_session(session, TLS_REFUSED,
				    "TLS: the NAS wants a client certificate; check tls_cert");
	if (session->phase == PHASE_UNCONFIRMED && code > SSL_AD_REASON_OFFSET)
		return fail_session(session, TLS_REFUSED,
				    "TLS: the NAS refuses this host (%s); check tls_cert", cause);
	return fail_session(session, TLS_REFUSED, "TLS: the handshake has failed: %s", cause);
}

/* Translates the result of an SSL function that followed tls_context_clear_errors(). */
static enum tls_result
map_ssl_result(struct tls_session *session, int rc)
{
	int error = errno;

	switch (SSL_get_error(session->ssl, rc)) {
	case SSL_ERROR_NONE:
		return TLS_DONE;
	case SSL_ERROR_WANT_READ:
		return TLS_WANTS_READ;
	case SSL_ERROR_WANT_WRITE:
		return TLS_WANTS_WRITE;
	case SSL_ERROR_ZERO_RETURN:
		return fail_closed(session, 0);
	case SSL_ERROR_SYSCALL:
		return fail_closed(session, error);
	default:
		return fail_protocol(session);
	}
}

static enum tls_result
send_starttls(struct tls_session *session)
{
	uint32_t call[STARTTLS_CALL_WORDS];
	ssize_t sent;

	starttls_encode_call(call, session->xid);
	sent = send(session->fd, (char *)call + session->starttls_sent,
		    sizeof(call) - session->starttls_sent, MSG_NOSIGNAL);
	if (sent < 0)
		return errno == EAGAIN || errno == EINTR ? TLS_WANTS_WRITE
							 : fail_closed(session, errno);
	session->starttls_sent += (size_t)sent;
	return session->starttls_sent == sizeof(call) ? TLS_DONE : TLS_WANTS_WRITE;
}

/* Any bytes after the reply are spurious, and end the connection (RFC 9289 section 5.1.1). */
static enum tls_result
recv_starttls_reply(struct tls_session *session)
{
	char bytes[STARTTLS_MAX_REPLY];
	ssize_t size = recv(session->fd, bytes, sizeof(bytes), 0);
	struct iovec input = { bytes, size > 0 ? (size_t)size : 0 };
	enum starttls_result result = STARTTLS_MALFORMED;
	enum record_status status;

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return TLS_WANTS_READ;
	if (size <= 0)
		return fail_closed(session, size < 0 ? errno : 0);
	status = record_feed(&session->reader, &input, STARTTLS_MAX_REPLY);
	if (status == RECORD_PARTIAL)
		return TLS_WANTS_READ;
	if (status == RECORD_COMPLETE && input.iov_len == 0) {
		struct buffer *record = record_take(&session->reader);

		result = starttls_parse_reply(record, session->xid);
		buffer_release(record);
	}
	if (result == STARTTLS_REFUSED)
		return fail_session(session, TLS_REFUSED,
				    "TLS: the NAS does not offer it; turn RPC-with-TLS on there");
	if (result == STARTTLS_NO_NFS)
		return fail_session(session, TLS_LOST,
				    "the NAS says that it does not serve NFS version 3");
	if (result == STARTTLS_MALFORMED)
		return fail_session(session, TLS_REFUSED, "TLS: malformed reply to STARTTLS");
	return TLS_DONE;
}

/*
 * RFC 9289 section 5 has the server select "sunrpc", but Linux's tlshd selects nothing. Such a
 * server could be any other service with the NAS's certificate, to which someone has diverted the
 * connection. So it must answer a NULL call before it is sent anything else. That call's XID is
 * random, so that the service cannot be made to play a prepared reply.
 */
static enum tls_result
check_alpn(struct tls_session *session)
{
	struct call null = { .proc = &procs[NFS3_NULL] };
	const unsigned char *selected;
	unsigned size;

	SSL_get0_alpn_selected(session->ssl, &selected, &size);
	if (size == 0 && !session->alpn_optional)
		return fail_session(
			session, TLS_REFUSED,
			"TLS: the NAS does not agree to ALPN \"sunrpc\"; if it has no ALPN, as "
			"Linux's nfsd, remove tls_alpn = strict");
	if (size != 0 && (size != alpn[0] || memcmp(selected, alpn + 1, size) != 0))
		return fail_session(session, TLS_REFUSED,
				    "TLS: the NAS names another protocol by ALPN");
	if (size == 0) {
		credential_init_root(&null.caller);
		session->xid = (uint32_t)random_u64();
		session->awaits_null = true;
		must(tls_session_queue_call(session, &null, session->xid) ? session : NULL);
	}
	return TLS_DONE;
}

static enum tls_result
do_handshake(struct tls_session *session)
{
	enum tls_result result;
	int error;

	tls_context_clear_errors();
	result = map_ssl_result(session, SSL_connect(session->ssl));
	error = send_buffered(session); /* after a refusal, this sends our alert */
	if (error != 0 && session->phase != PHASE_FAILED)
		return error == EAGAIN ? TLS_WANTS_WRITE : fail_closed(session, error);
	return result == TLS_DONE ? check_alpn(session) : result;
}

/* Any RPC reply will do, even one that denies the call. */
static bool
is_null_reply(struct tls_session *session)
{
	struct buffer *record = record_take(&session->reader);
	struct rpc_status status;
	uint32_t xid;
	bool valid = rpc_peek_xid(record, &xid) && xid == session->xid &&
		     rpc_reply_parse(record, &status) != 0;

	buffer_release(record);
	return valid;
}

static enum tls_result
exchange_null(struct tls_session *session)
{
	char bytes[STARTTLS_MAX_REPLY];
	enum record_status status = RECORD_PARTIAL;
	enum tls_result result;
	struct iovec input;

	if (session->encoded_size > 0 && (result = tls_session_flush(session)) != TLS_DONE)
		return result;
	while (status == RECORD_PARTIAL) {
		input = (struct iovec){ bytes, sizeof(bytes) };
		if ((result = tls_session_read(session, input, &input.iov_len)) != TLS_DONE)
			return result;
		status = record_feed(&session->reader, &input, STARTTLS_MAX_REPLY);
	}
	if (status != RECORD_COMPLETE || input.iov_len != 0 || !is_null_reply(session))
		return fail_session(
			session, TLS_REFUSED,
			"TLS: a service other than NFS answers with the NAS's certificate");
	session->awaits_null = false;
	return TLS_DONE;
}

enum tls_result
tls_session_handshake(struct tls_session *session)
{
	static enum tls_result (*const steps[])(struct tls_session *) = {
		[PHASE_SEND_STARTTLS] = send_starttls,
		[PHASE_RECV_STARTTLS] = recv_starttls_reply,
		[PHASE_HANDSHAKE] = do_handshake,
	};

	assert(session->phase < PHASE_UNCONFIRMED || session->awaits_null);
	for (; session->phase < PHASE_UNCONFIRMED; session->phase++) {
		enum tls_result result = steps[session->phase](session);

		if (result != TLS_DONE)
			return result;
	}
	return session->awaits_null ? exchange_null(session) : TLS_DONE;
}

enum tls_result
tls_session_read(struct tls_session *session, struct iovec space, size_t *size)
{
	enum tls_result result;

	assert(is_open(session));
	tls_context_clear_errors();
	result = map_ssl_result(session,
				SSL_read_ex(session->ssl, space.iov_base, space.iov_len, size));
	if (result == TLS_DONE)
		session->phase = PHASE_ESTABLISHED;
	return result;
}

bool
tls_session_has_pending(const struct tls_session *session)
{
	return SSL_has_pending(session->ssl) == 1;
}

static enum tls_result
flush_send_buffer(struct tls_session *session)
{
	enum tls_phase phase = session->phase;
	int error = send_buffered(session);
	size_t size;
	char byte;

	if (error == 0 || error == EAGAIN)
		return error == 0 ? TLS_DONE : TLS_WANTS_WRITE;
	/*
	 * A NAS that rejects our certificate closes the connection, and our write can fail before
	 * we have read its alert. Look for the alert, so that the error names the real cause.
	 */
	if (phase == PHASE_UNCONFIRMED &&
	    tls_session_read(session, (struct iovec){ &byte, 1 }, &size) == TLS_REFUSED)
		return TLS_REFUSED;
	session->phase = phase;
	return fail_closed(session, error);
}

static enum tls_result
write_plaintext(struct tls_session *session, struct iovec bytes)
{
	enum tls_result result;
	size_t size;

	do {
		tls_context_clear_errors();
		result = map_ssl_result(
			session, SSL_write_ex(session->ssl, bytes.iov_base, bytes.iov_len, &size));
	} while (result == TLS_WANTS_WRITE && (result = flush_send_buffer(session)) == TLS_DONE);
	return result;
}

static char *
reserve_space(struct tls_session *session)
{
	size_t wanted = session->encoded_size + MAX_ENCODED;

	if (session->encoded == NULL || session->encoded->size < wanted)
		session->encoded =
			must(buffer_resize(session->encoded, wanted + session->encoded_size));
	return session->encoded->data + session->encoded_size;
}

bool
tls_session_queue_call(struct tls_session *session, const struct call *call, uint32_t xid)
{
	const WRITE3args *write = &call->args.write;
	bool large = call->proc->id == NFS3_WRITE && write->data.data_len >= LARGE_WRITE;
	size_t size = call_encode(call, xid, large,
				  (struct iovec){ reserve_space(session), MAX_ENCODED });

	assert(session->write_data.iov_len == 0);
	if (size == 0)
		return false;
	session->encoded_size += size;
	if (large)
		session->write_data = (struct iovec){ write->data.data_val, write->data.data_len };
	return true;
}

enum tls_result
tls_session_flush(struct tls_session *session)
{
	static char zeros[sizeof(uint32_t)];
	size_t data_size = session->write_data.iov_len;
	const struct iovec parts[] = {
		{ session->encoded->data, session->encoded_size },
		session->write_data,
		{ zeros, WIRE_PADDED(data_size) - data_size },
	};
	enum tls_result result;

	assert(is_open(session));
	session->writing = true;
	for (; session->parts_written < sizeof(parts) / sizeof(parts[0]);
	     session->parts_written++) {
		struct iovec part = parts[session->parts_written];

		if (part.iov_len > 0 && (result = write_plaintext(session, part)) != TLS_DONE)
			return result;
	}
	if ((result = flush_send_buffer(session)) != TLS_DONE)
		return result;
	session->writing = false;
	session->encoded_size = session->parts_written = 0;
	session->write_data = (struct iovec){ 0 };
	return TLS_DONE;
}

const char *
tls_session_errmsg(const struct tls_session *session)
{
	return session->errmsg.text;
}
