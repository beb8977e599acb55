/* The load generator's command line. */
#ifndef LOAD_OPTIONS_H
#define LOAD_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_DEPTH 4096
#define MAX_CONNECTIONS 64

/* Times are in nanoseconds. */
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t
earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* The table in options.c describes each field. */
struct options {
	const char *server;
	uint64_t port;
	uint64_t mount_port;
	const char *export;
	uint64_t connections;
	bool any_port;
	uint64_t uid;
	uint64_t gid;
	int64_t timeout;
	int64_t jukebox_delay;
	bool reconnect;
	bool until_closed;

	const char *work;
	const char *file;
	const char *first_name; /* a renamed file's first name, on which its pattern depends */
	uint64_t files;
	uint64_t dirs;
	uint64_t ranks;
	uint64_t digits;
	uint64_t file_size;
	const char *into;
	uint64_t size;
	uint64_t depth;
	uint64_t rate;
	int64_t time;
	int64_t warm_up;
	uint64_t count;
	uint64_t commit_every;
	bool allocate;
	bool verify;

	uint64_t seed;
	uint64_t sample_size;
	uint64_t batch;
	uint64_t queue;
	int64_t step;

	const char *beside;
	uint64_t beside_size;
	uint64_t beside_rate;
	uint64_t beside_depth;
	uint64_t beside_uid;
	const char *beside_file;

	bool json;
};

/* Exits on --help, and with 2 on a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif
