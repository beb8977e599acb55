/* Rates, ages and amounts as the status shows them. Pure. */
#ifndef PROXY_CLI_UNITS_H
#define PROXY_CLI_UNITS_H

#include <stdint.h>

#define UNITS_TEXT_SIZE 32

/* Bytes a second, in powers of 1000, as the speeds of links are. */
void units_format_rate(double rate, char text[UNITS_TEXT_SIZE]);

void units_format_age(double seconds, char text[UNITS_TEXT_SIZE]);

/* In powers of `base`, with a decimal while there is only one digit. Returns cell. */
const char *units_format_scaled(double value, double base, char text[UNITS_TEXT_SIZE]);

/* In the conf file's units, as "1.5G". Returns text. */
const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE]);

/* For an argument of a message. The result lasts until the end of the enclosing block. */
#define SIZE_TEXT(bytes) units_format_size((bytes), (char[UNITS_TEXT_SIZE]){ 0 })

/* Rounded down to a tenth, so that 100 means all. All of nothing is 100 too. */
double units_percent(uint64_t part, uint64_t whole);

#endif
