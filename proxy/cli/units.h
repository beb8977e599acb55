/* Rates, ages and amounts as the status shows them. Pure. */
#ifndef PROXY_CLI_UNITS_H
#define PROXY_CLI_UNITS_H

#define UNITS_TEXT_SIZE 32

/* Bytes a second, in powers of 1000, as the speeds of links are. */
void units_format_rate(double rate, char text[UNITS_TEXT_SIZE]);

void units_format_age(double seconds, char text[UNITS_TEXT_SIZE]);

/* In powers of `base`, with a decimal while there is only one digit. Returns cell. */
const char *units_format_scaled(double value, double base, char text[UNITS_TEXT_SIZE]);

#endif
