/* Sizes and shares, rounded for people. Pure. */
#ifndef PROXY_CLI_SIZE_H
#define PROXY_CLI_SIZE_H

#include <stdint.h>

#define SIZE_TEXT_SIZE 16

/* In the conf file's units, as "1.5G". Returns text. */
const char *units_format_size(uint64_t bytes, char text[SIZE_TEXT_SIZE]);

/* For an argument of a message. The result lasts until the end of the enclosing block. */
#define SIZE_TEXT(bytes) units_format_size((bytes), (char[SIZE_TEXT_SIZE]){ 0 })

/* Rounded down to a tenth, so that 100 means all. All of nothing is 100 too. */
double units_percent(uint64_t part, uint64_t whole);

#endif
