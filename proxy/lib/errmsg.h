/*
 * A fixed-size buffer for an error message that is passed to a caller, or kept for status and the
 * log. It needs no freeing and can be copied by assignment. It has no lock.
 */
#ifndef PROXY_LIB_ERRMSG_H
#define PROXY_LIB_ERRMSG_H

struct errmsg {
	char text[512];
};

/* Formats the message, truncating it if necessary, and returns errmsg->text. */
const char *errmsg_set(struct errmsg *errmsg, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
