/* A trace's calls and a profile, for people. The main thread; it may wait for a user's name. */
#ifndef PROXY_CLI_TRACE_TEXT_H
#define PROXY_CLI_TRACE_TEXT_H

#include <jansson.h>
#include <stdio.h>

void trace_print_heading(FILE *out);
void trace_print_call(const json_t *call, FILE *out);
void trace_print_profile(const json_t *profile, FILE *out);

#endif
