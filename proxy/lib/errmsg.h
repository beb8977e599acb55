/*
 * A fixed-size buffer for an error message that is passed to a caller, or kept for status and the
 * log. It needs no freeing and can be copied by assignment. It has no lock.
 */
#ifndef PROXY_LIB_ERRMSG_H
#define PROXY_LIB_ERRMSG_H

struct errmsg {
	char text[512];
};

/* Formats the message and returns errmsg->text. A long one is cut between UTF-8 characters. */
const char *errmsg_set(struct errmsg *errmsg, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
