/*
 * Prints the reply to "view", which says which node owns which directory, as the tables of
 * nfsplus-status --view. Any thread may call it.
 */
#ifndef PROXY_CLI_VIEW_TABLE_H
#define PROXY_CLI_VIEW_TABLE_H

#include <jansson.h>
#include <stdio.h>

void view_table_print(const json_t *view, FILE *out);

#endif
