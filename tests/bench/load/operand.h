/* Parses the arguments of synthnas, clusternas, delay and workers, which take no options. */
#ifndef LOAD_OPERAND_H
#define LOAD_OPERAND_H

#include <ctype.h>
#include <err.h>
#include <stdint.h>
#include <stdlib.h>

#define EXIT_USAGE 2

static inline uint64_t
operand_number(const char *text, unsigned long max)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end != '\0' || value == 0 || value > max)
		errx(EXIT_USAGE, "\"%s\" is not a whole number from 1 to %lu", text, max);
	return value;
}

#endif
