/* Prints a status reply as the tables of nfsplus-status. Any thread may call it. */
#ifndef PROXY_CLI_STATUS_TABLE_H
#define PROXY_CLI_STATUS_TABLE_H

#include <jansson.h>
#include <stdio.h>

void status_table_print(const json_t *status, FILE *out);

#endif
