#include "proxy/link/patience.h"

#include <sys/param.h>

/* As long as Linux's client waits to send a call again. */
#define FIRST_PATIENCE MINUTE

int64_t
patience_for(const struct patience *patience, int64_t sent_at, int64_t now)
{
	if (now - patience->grew_at >= 2 * patience->after)
		return FIRST_PATIENCE;
	return sent_at < patience->grew_at ? patience->before : patience->after;
}

void
patience_lose(struct patience *patience, int64_t sent_at, int64_t now)
{
	int64_t spent = patience_for(patience, sent_at, now);

	if (sent_at < patience->grew_at)
		return;
	*patience = (struct patience){ now, spent, MIN(2 * spent, MAX_PATIENCE) };
}
