/* Why a link or connection is in trouble, in the words that status and the log show. */
#ifndef PROXY_LIB_ERRMSG_H
#define PROXY_LIB_ERRMSG_H

struct errmsg {
	char text[512];
};

/* Returns reason->text. */
const char *errmsg_set(struct errmsg *errmsg, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
