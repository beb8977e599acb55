/*
 * Prints the reply to "view" as the tables of nfsplus-status --view, on standard output. Only the
 * main thread calls it.
 */
#ifndef PROXY_CLI_VIEW_TABLE_H
#define PROXY_CLI_VIEW_TABLE_H

#include <jansson.h>

void view_table_print(const json_t *view);

#endif
