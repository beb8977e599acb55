#include "tests/sim/sim.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

#include "proxy/lib/log.h"
#include "proxy/lib/random.h"

#define START_TIME (1000 * SECOND)

static struct sim_state {
	uint64_t seed, draws;
	int64_t now;
	bool tracing;
	char failure[256];
} sim;

void
sim_begin(uint64_t seed, bool tracing)
{
	sim = (struct sim_state){ .seed = seed, .now = START_TIME, .tracing = tracing };
}

void
sim_step(void)
{
	sim.now += STEP;
}

int64_t
clock_now(void)
{
	return sim.now;
}

uint64_t
random_u64(void)
{
	sim.draws++;
	return XXH64(&sim.draws, sizeof(sim.draws), sim.seed);
}

unsigned
random_below(unsigned limit)
{
	return (unsigned)(random_u64() % limit);
}

bool
one_in(unsigned odds)
{
	return random_below(odds) == 0;
}

int64_t
random_span(int64_t min, int64_t max)
{
	return min + (int64_t)(random_u64() % (uint64_t)(max - min + 1));
}

static void __attribute__((format(printf, 1, 0))) print_line(const char *format, va_list arguments)
{
	if (!sim.tracing)
		return;
	printf("%7.2f  ", clock_seconds(sim.now - START_TIME));
	vprintf(format, arguments);
	putchar('\n');
}

void
sim_trace(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void
log_at(enum log_level level, const char *format, ...)
{
	va_list arguments;

	(void)level;
	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

bool
log_ratelimit_allows(_Atomic int64_t *last)
{
	(void)last;
	return true;
}

void
sim_fail(const char *format, ...)
{
	va_list arguments;

	if (sim_failure() != NULL)
		return;
	va_start(arguments, format);
	vsnprintf(sim.failure, sizeof(sim.failure), format, arguments);
	va_end(arguments);
	sim_trace("VIOLATION: %s", sim.failure);
}

const char *
sim_failure(void)
{
	return sim.failure[0] != '\0' ? sim.failure : NULL;
}
