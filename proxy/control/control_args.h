/* Reads the members that several requests of the control socket have. Pure. */
#ifndef PROXY_CONTROL_CONTROL_ARGS_H
#define PROXY_CONTROL_CONTROL_ARGS_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A uid or a gid. */
bool control_args_parse_id(const json_t *json, uint32_t *id);

/*
 * Takes {"mount": "/data", "below": "a/b"}, both escaped. Gives the mount and the whole path,
 * normal and with a leading slash. Returns false if one is absent or too long, or leads above its
 * start.
 */
bool control_args_parse_path(const json_t *json, char mount[PATH_MAX], char path[PATH_MAX]);

#endif
