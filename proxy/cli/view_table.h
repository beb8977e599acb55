/* Lays out a view reply for people to read. It depends on nothing but the reply; any thread. */
#ifndef PROXY_CLI_VIEW_TABLE_H
#define PROXY_CLI_VIEW_TABLE_H

#include <jansson.h>
#include <stdio.h>

void view_table_print(const json_t *view, FILE *out);

#endif
