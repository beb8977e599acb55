/*
 * The options that mount.nfs gives a mount of localhost, from the drop-in and the files around it.
 * The main thread.
 */
#ifndef PROXY_DOCTOR_PRESETS_H
#define PROXY_DOCTOR_PRESETS_H

#include <limits.h>
#include <stdbool.h>

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

#define PRESET_WORD_SIZE 128

struct preset {
	char key[PRESET_WORD_SIZE], value[PRESET_WORD_SIZE]; /* in lower case */
	bool global;                                         /* for every server */
	char file[PATH_MAX];
};

struct presets {
	const char *folder;
	struct preset *each; /* in the order in which they are read */
	size_t count;
	char unreadable[PATH_MAX]; /* the first file that is, or "" */
};

/* Reads the files of a folder such as /etc/nfsmount.conf.d, after /etc/nfsmount.conf. */
void presets_look(struct presets *presets, const char *folder);

/* Adds what this text, in the format of nfsmount.conf(5), sets. */
void presets_parse(struct presets *presets, const char *file, const char *text);

void presets_judge(const struct presets *presets, const struct config *config,
		   struct findings *findings);
void presets_clear(struct presets *presets);

#endif
