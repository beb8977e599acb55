#include "proxy/router/coherence.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* Each comparison that finds nothing doubles the time to the next. */
#define MIN_COMPARISON_INTERVAL (5 * MILLISECOND)
#define MAX_COMPARISON_INTERVAL (5 * SECOND)

static struct incoherence *
saved_incoherence(const struct coherence *coherence)
{
	return history_incoherence(coherence->history, coherence->export->slot);
}

static void
log_incoherence(const struct coherence *coherence, const struct incoherence *incoherence)
{
	char *text = coherence_format_warning(coherence, incoherence);

	log_warning("%s", text);
	free(text);
}

struct coherence *
coherence_new(const struct export *export, struct routing_view *view, struct history *history)
{
	struct coherence *coherence = NEW(struct coherence);
	struct incoherence *incoherence;

	coherence->export = export;
	coherence->view = view;
	coherence->history = history;
	pthread_mutex_init(&coherence->lock, NULL);
	incoherence = saved_incoherence(coherence);
	if (incoherence->export != export->id)
		incoherence->kind = DISAGREEMENT_NONE;
	view->incoherent = incoherence->kind != DISAGREEMENT_NONE;
	if (view->incoherent)
		log_incoherence(coherence, incoherence);
	return coherence;
}

void
coherence_free(struct coherence *coherence)
{
	pthread_mutex_destroy(&coherence->lock);
	free(coherence);
}

bool
coherence_begin_comparison(struct coherence *coherence, int64_t now)
{
	bool may_begin;

	pthread_mutex_lock(&coherence->lock);
	may_begin = !coherence_is_broken(coherence) && !coherence->comparing &&
		    now >= coherence->next_comparison_at;
	coherence->comparing |= may_begin;
	pthread_mutex_unlock(&coherence->lock);
	return may_begin;
}

void
coherence_end_comparison(struct coherence *coherence, enum disagreement kind,
			 const uint32_t nodes[2], int64_t now)
{
	struct incoherence incoherence = { .export = coherence->export->id,
					   .kind = kind,
					   .found_at = now };

	for (size_t i = 0; i < 2 && kind != DISAGREEMENT_NONE; i++)
		incoherence.servers[i] =
			linkset_address_of_node(&coherence->export->links, nodes[i]);
	pthread_mutex_lock(&coherence->lock);
	coherence->comparing = false;
	coherence->next_comparison_at = now + coherence->comparison_interval;
	coherence->comparison_interval =
		MIN(MAX(2 * coherence->comparison_interval, MIN_COMPARISON_INTERVAL),
		    MAX_COMPARISON_INTERVAL);
	if (kind != DISAGREEMENT_NONE) {
		*saved_incoherence(coherence) = incoherence;
		coherence->view->incoherent = true;
	}
	pthread_mutex_unlock(&coherence->lock);
	if (kind != DISAGREEMENT_NONE)
		log_incoherence(coherence, &incoherence);
}

bool
coherence_offset_has_changed(struct coherence *coherence, const uint32_t nodes[2], int64_t offset)
{
	uint64_t pair = (uint64_t)MIN(nodes[0], nodes[1]) << 32 | MAX(nodes[0], nodes[1]);
	bool changed;

	if (nodes[0] > nodes[1])
		offset = -offset;
	pthread_mutex_lock(&coherence->lock);
	changed = pair == coherence->last_pair && offset != coherence->last_offset;
	coherence->last_pair = pair;
	coherence->last_offset = offset;
	pthread_mutex_unlock(&coherence->lock);
	return changed;
}

struct incoherence
coherence_get_incoherence(struct coherence *coherence)
{
	struct incoherence incoherence;

	pthread_mutex_lock(&coherence->lock);
	incoherence = *saved_incoherence(coherence);
	pthread_mutex_unlock(&coherence->lock);
	return incoherence;
}

void
coherence_reset(struct coherence *coherence)
{
	pthread_mutex_lock(&coherence->lock);
	saved_incoherence(coherence)->kind = DISAGREEMENT_NONE;
	coherence->view->incoherent = false;
	coherence->next_comparison_at = coherence->comparison_interval = 0;
	coherence->last_pair = 0;
	pthread_mutex_unlock(&coherence->lock);
}

char *
coherence_format_warning(const struct coherence *coherence, const struct incoherence *incoherence)
{
	char first[ADDRESS_TEXT_SIZE], second[ADDRESS_TEXT_SIZE], *text;
	int size = asprintf(
		&text,
		"%s: its nodes are not coherent, as %s and %s kept giving different %s, so each "
		"file is kept on one node; turn off the attribute and directory caches of the "
		"nodes, and then run nfsplus recheck-nodes",
		ESCAPED(coherence->export->config->name),
		address_format(&incoherence->servers[0], first),
		address_format(&incoherence->servers[1], second),
		incoherence->kind == DISAGREEMENT_NAME ? "answers for one name"
						       : "attributes for one file");

	return must(size >= 0 ? text : NULL);
}
