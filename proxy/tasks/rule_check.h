/*
 * Looks up the paths of the rules on the NAS, as root, and tells rule_paths.h what it finds. It
 * does so after a start or a reload, and later only while clients use the export. Main thread only.
 */
#ifndef PROXY_TASKS_RULE_CHECK_H
#define PROXY_TASKS_RULE_CHECK_H

#include <stdbool.h>
#include <stdint.h>

struct tasks;

/* Starts the checks that are due. Returns true if a rule still waits for its first. */
bool rule_check_tick(struct tasks *tasks, int64_t now);

#endif
