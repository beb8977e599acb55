#include "options.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "connection.h"
#include "operand.h"
#include "work.h"

#define MAX_SECONDS 1000000
#define HUGE_SIZE (UINT64_C(1) << 50)

enum kind {
	FLAG,
	TEXT,
	NUMBER,
	SIZE,
	TIME
};

static const char *const placeholders[] = {
	[FLAG] = "", [TEXT] = "NAME", [NUMBER] = "N", [SIZE] = "SIZE", [TIME] = "SECONDS",
};

#define FIELD(name) offsetof(struct options, name)

static const struct option_spec {
	const char *name;
	enum kind kind;
	size_t field;
	uint64_t min, max;
	const char *default_value;
	const char *help;
} option_specs[] = {
	{ "server", TEXT, FIELD(server), 0, 0, "127.0.0.1", "address of the NFS server" },
	{ "port", NUMBER, FIELD(port), 1, UINT16_MAX, "2049", "its NFS port" },
	{ "mount-port", NUMBER, FIELD(mount_port), 1, UINT16_MAX, NULL,
	  "its MOUNT port, if not the same" },
	{ "export", TEXT, FIELD(export), 0, 0, "/data", "what to mount" },
	{ "connections", NUMBER, FIELD(connections), 1, MAX_CONNECTIONS, "1", "TCP connections" },
	{ "any-port", FLAG, FIELD(any_port), 0, 0, NULL, "do not bind reserved source ports" },
	{ "uid", NUMBER, FIELD(uid), 0, UINT32_MAX, NULL, "call as this user, not as ourselves" },
	{ "gid", NUMBER, FIELD(gid), 0, UINT32_MAX, NULL, "and with this group" },
	{ "timeout", TIME, FIELD(timeout), 0, 0, "30", "fail when no call finishes for so long" },
	{ "jukebox-delay", TIME, FIELD(jukebox_delay), 0, 0, "0.1",
	  "wait so long after JUKEBOX; Linux waits 5" },
	{ "reconnect", FLAG, FIELD(reconnect), 0, 0, NULL,
	  "replace a broken connection, and resend" },
	{ "until-closed", FLAG, FIELD(until_closed), 0, 0, NULL,
	  "end when the server closes a connection" },
	{ "work", TEXT, FIELD(work), 0, 0, "read", "one of the works below" },
	{ "file", TEXT, FIELD(file), 0, 0, "loadgen", "the file, or the directory of --files" },
	{ "files", NUMBER, FIELD(files), 1, UINT32_MAX, NULL, "files in it, named 0, 1, ..." },
	{ "folders", NUMBER, FIELD(dirs), 1, UINT16_MAX, "1", "directories in it, for scatter" },
	{ "ranks", NUMBER, FIELD(ranks), 1, MAX_DEPTH, NULL,
	  "write so many files, rename them, read them back" },
	{ "digits", NUMBER, FIELD(digits), 1, 20, "1", "pad their names with zeros to so many" },
	{ "file-size", SIZE, FIELD(file_size), 1, HUGE_SIZE, NULL,
	  "size to make, to wrap writes at, or to expect" },
	{ "into", TEXT, FIELD(into), 0, 0, NULL, "make in this local directory, not over NFS" },
	{ "size", SIZE, FIELD(size), 1, CONNECTION_MAX_DATA, "1M", "bytes in a READ or WRITE" },
	{ "depth", NUMBER, FIELD(depth), 1, MAX_DEPTH, "16", "operations in flight" },
	{ "rate", NUMBER, FIELD(rate), 1, 1000000, NULL, "start at most so many a second" },
	{ "time", TIME, FIELD(time), 0, 0, "3", "start operations for so long" },
	{ "count", NUMBER, FIELD(count), 1, HUGE_SIZE, NULL, "do so many, whatever the time" },
	{ "warm-up", TIME, FIELD(warm_up), 0, 0, "0", "first work so long without measuring" },
	{ "commit-every", SIZE, FIELD(commit_every), 1, HUGE_SIZE, "16M",
	  "uncommitted bytes that start a COMMIT" },
	{ "allocate", FLAG, FIELD(allocate), 0, 0, NULL,
	  "write the last byte of --file-size first" },
	{ "verify", FLAG, FIELD(verify), 0, 0, NULL, "check each byte read; read writes back" },
	{ "seed", NUMBER, FIELD(seed), 0, UINT32_MAX, "0", "picks the order of an epoch" },
	{ "sample-size", SIZE, FIELD(sample_size), 1, HUGE_SIZE, NULL,
	  "if a file holds several samples" },
	{ "batch", NUMBER, FIELD(batch), 1, UINT32_MAX, "1", "samples that the accelerator takes" },
	{ "step", TIME, FIELD(step), 0, 0, "0", "how long it works on them" },
	{ "queue", NUMBER, FIELD(queue), 1, UINT32_MAX, "2", "batches that may lie ready for it" },
	{ "beside", TEXT, FIELD(beside), 0, 0, NULL, "a second work, at a steady pace" },
	{ "beside-size", SIZE, FIELD(beside_size), 1, CONNECTION_MAX_DATA, "4K", "its --size" },
	{ "beside-rate", NUMBER, FIELD(beside_rate), 1, 1000000, "200", "its operations a second" },
	{ "beside-depth", NUMBER, FIELD(beside_depth), 1, MAX_DEPTH, NULL,
	  "keep so many in flight, at no set pace" },
	{ "beside-uid", NUMBER, FIELD(beside_uid), 1, UINT32_MAX, NULL, "its --uid" },
	{ "beside-file", TEXT, FIELD(beside_file), 0, 0, NULL, "its --file" },
	{ "json", FLAG, FIELD(json), 0, 0, NULL, "report in JSON" },
};

#define OPTION_COUNT (sizeof(option_specs) / sizeof(option_specs[0]))

static void
print_help(void)
{
	puts("Usage: loadgen [OPTION]...\n"
	     "Loads an NFSv3 server, and reports rate and latency. The time measured includes\n"
	     "waiting for the last replies. Sizes take K, M and G, in powers of 1024.\n"
	     "Latency counts from before a call's first send. SIGUSR1 ends --time early.\n");
	for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
	     spec++) {
		printf("  --%s %-*s %s", spec->name, 18 - (int)strlen(spec->name),
		       placeholders[spec->kind], spec->help);
		if (spec->default_value != NULL)
			printf(" (%s)", spec->default_value);
		putchar('\n');
	}
	puts("\nWorks:");
	for (const struct work *const *work = works; *work != NULL; work++)
		printf("  %-12s %s\n", (*work)->name, (*work)->help);
	puts("\nExits 1 on any NFS error or wrong byte, and 2 on a mistake in the options.");
}

static uint64_t
parse_number(const struct option_spec *spec, const char *text)
{
	static const char units[] = "KMG";
	const char *unit;
	unsigned shift = 0;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (spec->kind == SIZE && *end && (unit = strchr(units, toupper((unsigned char)*end)))) {
		shift = 10 * (unsigned)(unit - units + 1);
		end++;
	}
	if (!isdigit((unsigned char)*text) || *end || errno || value > spec->max >> shift ||
	    value << shift < spec->min)
		errx(EXIT_USAGE,
		     "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
		     spec->name, spec->min, spec->max, text);
	return value << shift;
}

static int64_t
parse_time(const struct option_spec *spec, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= MAX_SECONDS))
		errx(EXIT_USAGE, "--%s takes a number of seconds, not \"%s\"", spec->name, text);
	return (int64_t)(seconds * SECOND);
}

static void
set(struct options *options, const struct option_spec *spec, const char *text)
{
	void *field = (char *)options + spec->field;

	switch (spec->kind) {
	case FLAG:
		*(bool *)field = true;
		break;
	case TEXT:
		if (*text == '\0' || strlen(text) > REQUEST_NAME_MAX)
			errx(EXIT_USAGE, "--%s takes 1 to %d bytes", spec->name, REQUEST_NAME_MAX);
		*(const char **)field = text;
		break;
	case NUMBER:
	case SIZE:
		*(uint64_t *)field = parse_number(spec, text);
		break;
	case TIME:
		*(int64_t *)field = parse_time(spec, text);
		break;
	}
}

static const struct work *
check_work(const struct options *options, const char *name)
{
	const struct work *work = work_find(name);

	if (work == NULL)
		errx(EXIT_USAGE, "unknown work \"%s\"; --help lists them", name);
	if ((work == &work_files || work == &work_train || work == &work_list ||
	     work == &work_remove || work == &work_scatter) &&
	    options->files == 0)
		errx(EXIT_USAGE, "the work \"%s\" needs --files", name);
	return work;
}

static void
check(const struct options *options)
{
	const struct work *work = check_work(options, options->work);

	if (options->until_closed && (options->reconnect || work->writes))
		errx(EXIT_USAGE,
		     "--until-closed goes with neither --reconnect nor a work that writes");
	if (strchr(options->file, '/') != NULL)
		errx(EXIT_USAGE, "--file takes a plain name; put its directory in --export");
	if (options->files > 0 &&
	    (work == &work_read || work == &work_random || work == &work_write))
		errx(EXIT_USAGE, "the work \"%s\" is on one file, so it takes no --files",
		     work->name);
	if ((work == &work_make || work == &work_scatter) && options->file_size == 0)
		errx(EXIT_USAGE, "--work %s needs --file-size", work->name);
	if (options->ranks > 0 && (work != &work_write || options->file_size == 0))
		errx(EXIT_USAGE, "--ranks needs --work write and --file-size");
	if (options->ranks * options->depth > MAX_DEPTH)
		errx(EXIT_USAGE, "--ranks times --depth may be %d at most", MAX_DEPTH);
	if (work != &work_make && options->into != NULL)
		errx(EXIT_USAGE, "--into goes with --work make");
	if (options->beside != NULL &&
	    (check_work(options, options->beside)->writes ||
	     (work->writes && (options->beside_file == NULL || options->ranks > 0))))
		errx(EXIT_USAGE, "--beside may not write, and beside a writer it needs "
				 "--beside-file and no --ranks");
	if (options->beside != NULL && work_find(options->beside) == &work_train)
		errx(EXIT_USAGE, "an epoch has no steady pace; make it the --work");
}

void
options_parse(struct options *options, int argc, char **argv)
{
	struct option known[OPTION_COUNT + 2] = { [OPTION_COUNT] = { .name = "help", .val = 'h' } };
	int found, index = 0;

	*options = (struct options){ .uid = getuid(), .gid = getgid() };
	for (size_t i = 0; i < OPTION_COUNT; i++) {
		known[i].name = option_specs[i].name;
		known[i].has_arg = option_specs[i].kind == FLAG ? no_argument : required_argument;
		/* Distinct values make getopt refuse an ambiguous abbreviation. */
		known[i].val = UINT8_MAX + (int)i;
		if (option_specs[i].default_value != NULL)
			set(options, &option_specs[i], option_specs[i].default_value);
	}
	while ((found = getopt_long(argc, argv, "h", known, &index)) != -1) {
		if (found == '?')
			errx(EXIT_USAGE, "--help lists the options");
		if (found == 'h') {
			print_help();
			exit(EXIT_SUCCESS);
		}
		set(options, &option_specs[index], optarg);
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument \"%s\"", argv[optind]);
	if (options->mount_port == 0)
		options->mount_port = options->port;
	check(options);
}
