#include "proxy/router/coherence.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

/* Each comparison that finds nothing doubles the time to the next. */
#define FIRST_GAP (5 * MILLISECOND)
#define MAX_GAP (5 * SECOND)

static struct incoherence *
saved_finding(const struct coherence *coherence)
{
	return history_incoherence(coherence->history, coherence->export->slot);
}

static void
log_finding(const struct coherence *coherence, const struct incoherence *finding)
{
	char *text = coherence_explain(coherence, finding);

	log_warning("%s", text);
	free(text);
}

struct coherence *
coherence_new(const struct export *export, struct view *view, struct history *history)
{
	struct coherence *coherence = NEW(struct coherence);
	struct incoherence *finding;

	coherence->export = export;
	coherence->view = view;
	coherence->history = history;
	pthread_mutex_init(&coherence->lock, NULL);
	finding = saved_finding(coherence);
	if (finding->export != export->id)
		finding->kind = DISAGREEMENT_NONE;
	view->incoherent = finding->kind != DISAGREEMENT_NONE;
	if (view->incoherent)
		log_finding(coherence, finding);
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
	bool begins;

	pthread_mutex_lock(&coherence->lock);
	begins = !coherence_is_broken(coherence) && !coherence->comparing &&
		 now >= coherence->next_comparison_at;
	coherence->comparing |= begins;
	pthread_mutex_unlock(&coherence->lock);
	return begins;
}

void
coherence_end_comparison(struct coherence *coherence, enum disagreement kind,
			 const uint32_t nodes[2], int64_t now)
{
	struct incoherence finding = { .export = coherence->export->id,
				       .kind = kind,
				       .found_at = now };

	for (size_t i = 0; i < 2 && kind != DISAGREEMENT_NONE; i++)
		finding.servers[i] = linkset_address_of_node(&coherence->export->links, nodes[i]);
	pthread_mutex_lock(&coherence->lock);
	coherence->comparing = false;
	coherence->next_comparison_at = now + coherence->comparison_gap;
	coherence->comparison_gap = MIN(MAX(2 * coherence->comparison_gap, FIRST_GAP), MAX_GAP);
	if (kind != DISAGREEMENT_NONE) {
		*saved_finding(coherence) = finding;
		coherence->view->incoherent = true;
	}
	pthread_mutex_unlock(&coherence->lock);
	if (kind != DISAGREEMENT_NONE)
		log_finding(coherence, &finding);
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
coherence_finding(struct coherence *coherence)
{
	struct incoherence finding;

	pthread_mutex_lock(&coherence->lock);
	finding = *saved_finding(coherence);
	pthread_mutex_unlock(&coherence->lock);
	return finding;
}

void
coherence_reset(struct coherence *coherence)
{
	pthread_mutex_lock(&coherence->lock);
	saved_finding(coherence)->kind = DISAGREEMENT_NONE;
	coherence->view->incoherent = false;
	coherence->next_comparison_at = coherence->comparison_gap = 0;
	coherence->last_pair = 0;
	pthread_mutex_unlock(&coherence->lock);
}

char *
coherence_explain(const struct coherence *coherence, const struct incoherence *finding)
{
	char first[ADDRESS_TEXT_SIZE], second[ADDRESS_TEXT_SIZE], *text;
	int size = asprintf(
		&text,
		"%s: its nodes are not coherent, as %s and %s kept giving different %s, so each "
		"file is kept on one node; turn off the attribute and directory caches of the "
		"nodes, and then run nfsplus recheck-nodes",
		ESCAPED(coherence->export->config->name),
		address_format(&finding->servers[0], first),
		address_format(&finding->servers[1], second),
		finding->kind == DISAGREEMENT_NAME ? "answers for one name"
						   : "attributes for one file");

	return must(size >= 0 ? text : NULL);
}
