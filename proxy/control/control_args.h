/* Parses the JSON members that several commands of the control socket share. Any thread. */
#ifndef PROXY_CONTROL_CONTROL_ARGS_H
#define PROXY_CONTROL_CONTROL_ARGS_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Parses a uid or a gid. */
bool control_args_parse_id(const json_t *json, uint32_t *id);

/*
 * Parses {"mount": "/data", "below": "a/b"}, in which both strings are escaped. Sets `mount` and
 * the whole `path`, each normalized and with a leading slash. Returns false if a member is absent
 * or too long, or leads above its start with "..".
 */
bool control_args_parse_path(const json_t *json, char mount[PATH_MAX], char path[PATH_MAX]);

#endif
