#include "proxy/metrics/prometheus.h"

#include <assert.h>
#include <string.h>

#include "proxy/metrics/metric_families.h"

/* A sample has at most the labels of two scopes, the family's own label, and "le". */
#define MAX_LABELS (2 * METRIC_SCOPE_MAX_LABELS + 2)

struct sample_writer {
	FILE *out;
	const struct metric_family *family;
	struct {
		const char *name, *value;
	} labels[MAX_LABELS];
	unsigned label_count;
};

static json_t *
json_at_path(json_t *json, const char *path)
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

/* Writers are passed by value, so a label never has to be removed again. */
static struct sample_writer
with_label(struct sample_writer writer, const char *name, const char *value)
{
	assert(writer.label_count < MAX_LABELS);
	writer.labels[writer.label_count].name = name;
	writer.labels[writer.label_count++].value = value != NULL ? value : "";
	return writer;
}

static void
write_label_value(FILE *out, const char *value)
{
	for (; *value != '\0'; value++) {
		if (*value == '\\' || *value == '"' || *value == '\n')
			putc_unlocked('\\', out);
		putc_unlocked(*value == '\n' ? 'n' : *value, out);
	}
}

static void
write_series(struct sample_writer writer, const char *suffix)
{
	fprintf(writer.out, "%s%s", writer.family->name, suffix);
	for (unsigned i = 0; i < writer.label_count; i++) {
		fprintf(writer.out, "%c%s=\"", i == 0 ? '{' : ',', writer.labels[i].name);
		write_label_value(writer.out, writer.labels[i].value);
		fputc('"', writer.out);
	}
	fputs(writer.label_count > 0 ? "} " : " ", writer.out);
}

/* The sample of a JSON array is its length. */
static void
write_sample(struct sample_writer writer, const char *suffix, const json_t *value)
{
	double unit = writer.family->unit != 0 ? writer.family->unit : 1;

	if (value == NULL || json_is_null(value))
		return;
	write_series(writer, suffix);
	if (json_is_array(value))
		fprintf(writer.out, "%zu\n", json_array_size(value));
	else if (json_is_boolean(value))
		fprintf(writer.out, "%d\n", json_is_true(value));
	else if (json_is_integer(value) && unit == 1)
		fprintf(writer.out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
	else
		fprintf(writer.out, "%.15g\n", json_number_value(value) * unit);
}

static void
write_histogram(struct sample_writer writer, const json_t *histogram)
{
	const json_t *buckets = json_object_get(histogram, "buckets");
	const json_t *count = json_object_get(histogram, "count");

	for (size_t i = 0; i < json_array_size(buckets); i++) {
		const json_t *bucket = json_array_get(buckets, i);
		char bound[32];

		snprintf(bound, sizeof(bound), "%g", json_number_value(json_array_get(bucket, 0)));
		write_sample(with_label(writer, "le", bound), "_bucket", json_array_get(bucket, 1));
	}
	write_sample(with_label(writer, "le", "+Inf"), "_bucket", count);
	write_sample(writer, "_sum", json_object_get(histogram, "sum_s"));
	write_sample(writer, "_count", count);
}

static void
write_plain(struct sample_writer writer, const json_t *value)
{
	if (writer.family->type == METRIC_HISTOGRAM)
		write_histogram(writer, value);
	else
		write_sample(writer, "", value);
}

static void
write_state_set(struct sample_writer writer, const char *state)
{
	const struct metric_family *family = writer.family;

	write_sample(with_label(writer, family->label, state), "", json_true());
	for (size_t i = 0; family->states != NULL && family->states[i] != NULL; i++)
		if (strcmp(family->states[i], state) != 0)
			write_sample(with_label(writer, family->label, family->states[i]), "",
				     json_false());
}

static void
write_object(struct sample_writer writer, json_t *object)
{
	json_t *value = json_at_path(object, writer.family->path), *member;
	const char *key;

	if (writer.family->label == NULL)
		write_plain(writer, value);
	else if (json_is_string(value))
		write_state_set(writer, json_string_value(value));
	else
		json_object_foreach(value, key, member)
			write_plain(with_label(writer, writer.family->label, key), member);
}

/* Descends through the NULL-terminated `scopes`, adding the labels of each object on the way. */
static void
write_scopes(struct sample_writer writer, const struct metric_scope *const *scopes, json_t *parent)
{
	const struct metric_scope *scope = *scopes;
	json_t *list, *object;
	size_t i;

	if (scope == NULL) {
		write_object(writer, parent);
		return;
	}
	list = json_at_path(parent, scope->path);
	json_array_foreach(list, i, object) {
		struct sample_writer inner = writer;

		for (size_t j = 0; j < METRIC_SCOPE_MAX_LABELS && scope->labels[j].name != NULL;
		     j++)
			inner = with_label(
				inner, scope->labels[j].name,
				json_string_value(json_at_path(object, scope->labels[j].member)));
		write_scopes(inner, scopes + 1, object);
	}
}

void
prometheus_write(json_t *report, FILE *out)
{
	static const char *const types[] = {
		[METRIC_COUNTER] = "counter",
		[METRIC_GAUGE] = "gauge",
		[METRIC_HISTOGRAM] = "histogram",
	};

	for (const struct metric_family *family = metric_families; family->name != NULL; family++) {
		struct sample_writer writer = { .out = out, .family = family };
		const struct metric_scope *scope = family->scope;
		const struct metric_scope *scopes[] = { scope != NULL ? scope->parent : NULL, scope,
							NULL };

		fprintf(out, "# HELP %s %s\n", family->name, family->help);
		fprintf(out, "# TYPE %s %s\n", family->name, types[family->type]);
		write_scopes(writer, scopes[0] != NULL ? scopes : scopes + 1, report);
	}
}
