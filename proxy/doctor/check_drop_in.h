/*
 * Checks the options that mount.nfs would give a new mount of localhost. They come from our drop-in
 * and from the other nfsmount.conf files. Only the main thread calls these functions.
 */
#ifndef PROXY_DOCTOR_CHECK_DROP_IN_H
#define PROXY_DOCTOR_CHECK_DROP_IN_H

#include <limits.h>
#include <stdbool.h>

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

#define NFSMOUNT_WORD_SIZE 128

struct nfsmount_option {
	char key[NFSMOUNT_WORD_SIZE], value[NFSMOUNT_WORD_SIZE]; /* in lower case */
	bool global; /* set for all servers, not only localhost */
	char file[PATH_MAX];
};

struct nfsmount_conf {
	const char *dir;
	struct nfsmount_option *options; /* in the order in which mount.nfs reads them */
	size_t count;
	char unreadable[PATH_MAX]; /* the first unreadable file, or "" */
};

/*
 * Reads the *.conf files in `dir`. For a directory such as /etc/nfsmount.conf.d, it reads
 * /etc/nfsmount.conf first.
 */
void check_drop_in_gather(struct nfsmount_conf *nfsmount, const char *dir);

/*
 * Adds the options in `text` that apply to localhost. The text has the format of nfsmount.conf(5).
 */
void check_drop_in_parse(struct nfsmount_conf *nfsmount, const char *file, const char *text);

void check_drop_in_evaluate(const struct nfsmount_conf *nfsmount, const struct config *config,
			    struct findings *findings);
void check_drop_in_clear(struct nfsmount_conf *nfsmount);

#endif
