#include "tests/sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

#include "proxy/base/log.h"
#include "proxy/base/random.h"

#define DAWN (1000 * SECOND)

static struct world {
	uint64_t seed, draws;
	int64_t now;
	bool tracing;
	char violation[256];
} world;

void
world_begin(uint64_t seed, bool tracing)
{
	world = (struct world){ .seed = seed, .now = DAWN, .tracing = tracing };
}

void
world_step(void)
{
	world.now += STEP;
}

int64_t
clock_now(void)
{
	return world.now;
}

uint64_t
random_u64(void)
{
	world.draws++;
	return XXH64(&world.draws, sizeof(world.draws), world.seed);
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
random_span(int64_t least, int64_t most)
{
	return least + (int64_t)(random_u64() % (uint64_t)(most - least + 1));
}

static void __attribute__((format(printf, 1, 0))) print_line(const char *format, va_list arguments)
{
	if (!world.tracing)
		return;
	printf("%7.2f  ", clock_seconds(world.now - DAWN));
	vprintf(format, arguments);
	putchar('\n');
}

void
trace(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void
log_at(enum config_log_level level, const char *format, ...)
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
violation(const char *format, ...)
{
	va_list arguments;

	if (world_violation() != NULL)
		return;
	va_start(arguments, format);
	vsnprintf(world.violation, sizeof(world.violation), format, arguments);
	va_end(arguments);
	trace("VIOLATION: %s", world.violation);
}

const char *
world_violation(void)
{
	return world.violation[0] != '\0' ? world.violation : NULL;
}
