/*
 * Encodes the few calls of NFSv3 and MOUNT v3 (RFC 1813) that loadgen makes, and decodes their
 * replies.
 */
#ifndef LOAD_MESSAGE_H
#define LOAD_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HANDLE_MAX 64
#define REQUEST_NAME_MAX 1024

#define STATUS_OK 0
#define STATUS_NOENT 2
#define STATUS_EXIST 17
#define STATUS_JUKEBOX 10008

enum procedure {
	PROC_MNT,
	PROC_GETATTR,
	PROC_LOOKUP,
	PROC_ACCESS,
	PROC_READ,
	PROC_WRITE,
	PROC_CREATE,
	PROC_MKDIR,
	PROC_REMOVE,
	PROC_RENAME,
	PROC_READDIRPLUS,
	PROC_COMMIT,
};

struct handle {
	uint32_t size;
	uint8_t bytes[HANDLE_MAX];
};

/* A procedure ignores the fields that it has no use for. */
struct request {
	enum procedure procedure;
	const struct handle *handle;
	const char *name;     /* for READ and WRITE, only to name the file in a message */
	const char *new_name; /* in the same directory */
	uint64_t offset;      /* or a listing's cookie */
	uint64_t verifier;    /* of that cookie */
	uint32_t count;
	uint64_t key; /* of the pattern that the file holds */
	bool stable;
};

struct reply {
	uint32_t status;
	struct handle handle; /* its size is 0 if the server sent none */
	bool has_size;
	uint64_t size;
	uint32_t count;      /* of bytes, or of a page's names other than "." and ".." */
	uint64_t cookie;     /* of a page's last entry */
	const uint8_t *data; /* points into the record */
	bool eof;
	bool stable;
	uint64_t verifier;
};

struct credential {
	uint32_t uid;
	uint32_t gid;
};

const char *procedure_name(enum procedure procedure);
const char *status_name(enum procedure procedure, uint32_t status);

/* Returns the most bytes that request_encode() writes. */
size_t request_room(const struct request *request);

/* Writes a whole record, with its mark, and returns its size. */
size_t request_encode(const struct request *request, uint32_t xid,
		      const struct credential *credential, uint8_t *record);

uint32_t reply_xid(const uint8_t *record, size_t size);

/* Returns NULL, or what is wrong with the record. An NFS error is a valid reply. */
const char *reply_decode(enum procedure procedure, const uint8_t *record, size_t size,
			 struct reply *reply);

#endif
