#include "local_dataset.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pattern.h"

static void
make_file(const char *name, uint64_t size)
{
	static uint8_t chunk[256 * 1024];
	uint64_t key = pattern_key(name);
	FILE *file = fopen(name, "w");

	if (file == NULL)
		err(EXIT_FAILURE, "cannot create %s", name);
	for (uint64_t offset = 0; offset < size; offset += sizeof(chunk)) {
		size_t count = size - offset < sizeof(chunk) ? size - offset : sizeof(chunk);

		pattern_fill(key, offset, chunk, count);
		if (fwrite(chunk, 1, count, file) != count)
			err(EXIT_FAILURE, "cannot write %s", name);
	}
	if (fclose(file) != 0)
		err(EXIT_FAILURE, "cannot write %s", name);
}

static void
enter_dir(const char *dir)
{
	if ((mkdir(dir, 0755) < 0 && errno != EEXIST) || chdir(dir) < 0)
		err(EXIT_FAILURE, "cannot use the directory %s", dir);
}

void
local_dataset_create(const struct options *options)
{
	enter_dir(options->into);
	if (options->files == 0) {
		make_file(options->file, options->file_size);
		return;
	}
	enter_dir(options->file);
	for (uint64_t number = 0; number < options->files; number++) {
		char name[24];

		snprintf(name, sizeof(name), "%0*" PRIu64, (int)options->digits, number);
		make_file(name, options->file_size);
	}
}
