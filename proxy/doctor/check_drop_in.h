/*
 * The options that mount.nfs gives a mount of localhost, from the drop-in and the files around it.
 * The main thread.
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
	bool global;                                             /* for every server */
	char file[PATH_MAX];
};

struct nfsmount_conf {
	const char *dir;
	struct nfsmount_option *options; /* in the order in which they are read */
	size_t count;
	char unreadable[PATH_MAX]; /* the first file that is, or "" */
};

/* Reads the files of a folder such as /etc/nfsmount.conf.d, after /etc/nfsmount.conf. */
void check_drop_in_gather(struct nfsmount_conf *nfsmount, const char *dir);

/* Adds what this text, in the format of nfsmount.conf(5), sets. */
void check_drop_in_parse(struct nfsmount_conf *nfsmount, const char *file, const char *text);

void check_drop_in_evaluate(const struct nfsmount_conf *nfsmount, const struct config *config,
			    struct findings *findings);
void check_drop_in_clear(struct nfsmount_conf *nfsmount);

#endif
