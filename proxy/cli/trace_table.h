/*
 * Prints the calls of trace and the result of profile as tables, on standard output. Only the main
 * thread calls these functions.
 */
#ifndef PROXY_CLI_TRACE_TABLE_H
#define PROXY_CLI_TRACE_TABLE_H

#include <jansson.h>

void trace_table_print_heading(void);
void trace_table_print_call(const json_t *call);
void trace_table_print_profile(const json_t *profile);

#endif
