/* Lays out a status reply for people to read. It depends on nothing but the reply; any thread. */
#ifndef PROXY_CLI_STATUS_TABLE_H
#define PROXY_CLI_STATUS_TABLE_H

#include <jansson.h>
#include <stdio.h>

void status_table_print(const json_t *status, FILE *out);

#endif
