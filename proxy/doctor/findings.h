/* The list of what nfsplus doctor has found. Only the main thread calls these functions. */
#ifndef PROXY_DOCTOR_FINDINGS_H
#define PROXY_DOCTOR_FINDINGS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The levels are ordered from best to worst. */
enum finding_level {
	FINDING_OK,
	FINDING_SKIPPED, /* the check could not be made */
	FINDING_NOTE,    /* unusual, but it may be intended */
	FINDING_WARNING, /* costs speed or safety */
	FINDING_PROBLEM, /* something fails, hangs or is open to abuse */
	FINDING_LEVEL_COUNT,
};

/* A zeroed struct is an empty list. */
struct findings {
	json_t *list; /* in the format of the JSON output */
	json_t *seen;
	unsigned counts[FINDING_LEVEL_COUNT];
	const char *check, *subject; /* for the next findings */
	bool subject_has_findings;   /* since findings_set_subject(), duplicates included */
};

/*
 * Sets the check's name and the subject for the findings that follow. Both strings must stay valid
 * while those are added. `subject` may contain any bytes.
 */
void findings_set_subject(struct findings *findings, const char *check, const char *subject);

/*
 * Adds a finding, unless an identical one exists. The text says what was found. For every level but
 * FINDING_OK, it continues with a newline and the fix. The caller must escape any names.
 */
void findings_add(struct findings *findings, enum finding_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Adds a message of the daemon or the conf parser, in which names are escaped already. Such a
 * message may end in "; FIX". If it does not, default_fix is used.
 */
void findings_add_message(struct findings *findings, enum finding_level level, const char *message,
			  const char *default_fix);

void findings_print(const struct findings *findings, FILE *out);
json_t *findings_json(const struct findings *findings);
void findings_clear(struct findings *findings);

#endif
