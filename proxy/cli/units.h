/* Formats rates, ages and sizes, rounded for people. Any thread may call these functions. */
#ifndef PROXY_CLI_UNITS_H
#define PROXY_CLI_UNITS_H

#include <stdint.h>

#define UNITS_TEXT_SIZE 32

/* Formats bytes per second in powers of 1000, as network speeds are given. */
void units_format_rate(double rate, char text[UNITS_TEXT_SIZE]);

void units_format_age(double seconds, char text[UNITS_TEXT_SIZE]);

/* Formats `value` in powers of `base`, and returns text. */
const char *units_format_scaled(double value, double base, char text[UNITS_TEXT_SIZE]);

/* Formats a size in the conf file's units, such as "1.5G", and returns text. */
const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE]);

/* The result is valid until the end of the enclosing block. */
#define SIZE_TEXT(bytes) units_format_size((bytes), (char[UNITS_TEXT_SIZE]){ 0 })

/* Rounds down to a tenth of a percent, so that 100 means all. A `whole` of 0 gives 100. */
double units_percent(uint64_t part, uint64_t whole);

#endif
