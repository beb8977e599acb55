/*
 * What the doctor has found. Each of its topics has a look, which gathers facts and changes
 * nothing, and a judge, which turns facts into findings and touches nothing else. The main thread.
 */
#ifndef PROXY_DOCTOR_FINDINGS_H
#define PROXY_DOCTOR_FINDINGS_H

#include <jansson.h>
#include <stdio.h>

/* From best to worst. */
enum finding_level {
	FINDING_OK,
	FINDING_SKIPPED, /* it could not be looked at */
	FINDING_NOTE,    /* it may be intended */
	FINDING_WARNING, /* it costs speed or safety */
	FINDING_PROBLEM, /* something fails, hangs or is open to abuse */
	FINDING_LEVEL_COUNT,
};

/* All zeros is empty. */
struct findings {
	json_t *list; /* as the JSON output has them */
	json_t *seen;
	unsigned counts[FINDING_LEVEL_COUNT];
	const char *check, *subject; /* of the findings to come */
};

/* Both must last until the next call. The subject may hold any bytes. */
void findings_set_subject(struct findings *findings, const char *check, const char *subject);

/*
 * The text is what was found, and for any level but FINDING_OK a newline and how to fix it. Names
 * in it must be escaped. A repeat is left out.
 */
void findings_add(struct findings *findings, enum finding_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Adds a message of the daemon or the conf parser, in which names are escaped already. Such a
 * message may end in "; FIX". If it does not, default_fix is used.
 */
void findings_add_message(struct findings *findings, enum finding_level level, const char *message,
			  const char *default_fix);

/* How many are not FINDING_OK, for a judge that says "ok" only if it has said nothing else. */
unsigned findings_count_not_ok(const struct findings *findings);

void findings_print(const struct findings *findings, FILE *out);
json_t *findings_json(const struct findings *findings);
void findings_clear(struct findings *findings);

#endif
