/* Rates, ages and amounts as the status shows them. Pure. */
#ifndef PROXY_CLI_UNITS_H
#define PROXY_CLI_UNITS_H

#define UNITS_TEXT_SIZE 32

/* Bytes a second, in powers of 1000, as the speeds of links are. */
void units_rate(double rate, char cell[UNITS_TEXT_SIZE]);

void units_age(double seconds, char cell[UNITS_TEXT_SIZE]);

/* In powers of `base`, with a decimal while there is only one digit. Returns cell. */
const char *units_scaled(double value, double base, char cell[UNITS_TEXT_SIZE]);

#endif
