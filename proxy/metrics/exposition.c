#include "proxy/metrics/exposition.h"

#include <assert.h>
#include <string.h>

#include "proxy/metrics/families.h"

/* Those of an export and a link, the family's own, and "le". */
#define MAX_LABELS (2 * SCOPE_MAX_LABELS + 2)

struct pen {
	FILE *out;
	const struct family *family;
	struct {
		const char *name, *value;
	} labels[MAX_LABELS];
	unsigned label_count;
};

static json_t *
follow(json_t *json, const char *path)
{
	while (json != NULL && *path != '\0') {
		size_t length = strcspn(path, ".");
		char member[32];

		snprintf(member, sizeof(member), "%.*s", (int)length, path);
		json = json_object_get(json, member);
		path += length + (path[length] == '.');
	}
	return json;
}

/* The pen is passed by value, so a label lasts as long as the caller needs it. */
static struct pen
with_label(struct pen pen, const char *name, const char *value)
{
	assert(pen.label_count < MAX_LABELS);
	pen.labels[pen.label_count].name = name;
	pen.labels[pen.label_count++].value = value != NULL ? value : "";
	return pen;
}

static void
write_label_value(FILE *out, const char *value)
{
	for (;;) {
		size_t plain = strcspn(value, "\\\"\n");

		fwrite(value, 1, plain, out);
		value += plain;
		if (*value == '\0')
			return;
		fprintf(out, "\\%c", *value == '\n' ? 'n' : *value);
		value++;
	}
}

static void
write_series(struct pen pen, const char *suffix)
{
	fprintf(pen.out, "%s%s", pen.family->name, suffix);
	for (unsigned i = 0; i < pen.label_count; i++) {
		fprintf(pen.out, "%c%s=\"", i == 0 ? '{' : ',', pen.labels[i].name);
		write_label_value(pen.out, pen.labels[i].value);
		fputc('"', pen.out);
	}
	fputs(pen.label_count > 0 ? "} " : " ", pen.out);
}

/* A list stands for its length. */
static void
write_sample(struct pen pen, const char *suffix, const json_t *value)
{
	double unit = pen.family->unit != 0 ? pen.family->unit : 1;

	if (value == NULL || json_is_null(value))
		return;
	write_series(pen, suffix);
	if (json_is_array(value))
		fprintf(pen.out, "%zu\n", json_array_size(value));
	else if (json_is_boolean(value))
		fprintf(pen.out, "%d\n", json_is_true(value));
	else if (json_is_integer(value) && unit == 1)
		fprintf(pen.out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
	else
		fprintf(pen.out, "%.15g\n", json_number_value(value) * unit);
}

static void
write_histogram(struct pen pen, const json_t *histogram)
{
	const json_t *buckets = json_object_get(histogram, "buckets");
	const json_t *count = json_object_get(histogram, "count");

	for (size_t i = 0; i < json_array_size(buckets); i++) {
		const json_t *bucket = json_array_get(buckets, i);
		char bound[32];

		snprintf(bound, sizeof(bound), "%g", json_number_value(json_array_get(bucket, 0)));
		write_sample(with_label(pen, "le", bound), "_bucket", json_array_get(bucket, 1));
	}
	write_sample(with_label(pen, "le", "+Inf"), "_bucket", count);
	write_sample(pen, "_sum", json_object_get(histogram, "sum_s"));
	write_sample(pen, "_count", count);
}

static void
write_plain(struct pen pen, const json_t *value)
{
	if (pen.family->type == FAMILY_HISTOGRAM)
		write_histogram(pen, value);
	else
		write_sample(pen, "", value);
}

static void
write_word(struct pen pen, const char *word)
{
	const struct family *family = pen.family;

	write_sample(with_label(pen, family->label, word), "", json_true());
	for (size_t i = 0; family->words != NULL && family->words[i] != NULL; i++)
		if (strcmp(family->words[i], word) != 0)
			write_sample(with_label(pen, family->label, family->words[i]), "",
				     json_false());
}

static void
write_object(struct pen pen, json_t *object)
{
	json_t *value = follow(object, pen.family->path);

	if (pen.family->label == NULL)
		write_plain(pen, value);
	else if (json_is_string(value))
		write_word(pen, json_string_value(value));
	else
		for (void *at = json_object_iter(value); at != NULL;
		     at = json_object_iter_next(value, at))
			write_plain(with_label(pen, pen.family->label, json_object_iter_key(at)),
				    json_object_iter_value(at));
}

typedef void object_writer(struct pen pen, json_t *object);

static void
write_each(struct pen pen, const struct scope *scope, json_t *parent, object_writer *write)
{
	const json_t *list = follow(parent, scope->path);

	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *object = json_array_get(list, i);
		struct pen inner = pen;

		for (size_t j = 0; j < SCOPE_MAX_LABELS && scope->labels[j].name != NULL; j++)
			inner = with_label(
				inner, scope->labels[j].name,
				json_string_value(follow(object, scope->labels[j].member)));
		write(inner, object);
	}
}

static void
write_scope(struct pen pen, json_t *parent)
{
	write_each(pen, pen.family->scope, parent, write_object);
}

void
exposition_write(json_t *report, FILE *out)
{
	static const char *const types[] = {
		[FAMILY_COUNTER] = "counter",
		[FAMILY_GAUGE] = "gauge",
		[FAMILY_HISTOGRAM] = "histogram",
	};

	for (const struct family *family = families; family->name != NULL; family++) {
		struct pen pen = { .out = out, .family = family };

		fprintf(out, "# HELP %s %s\n", family->name, family->help);
		fprintf(out, "# TYPE %s %s\n", family->name, types[family->type]);
		if (family->scope == NULL)
			write_object(pen, report);
		else if (family->scope->parent == NULL)
			write_scope(pen, report);
		else
			write_each(pen, family->scope->parent, report, write_scope);
	}
}
