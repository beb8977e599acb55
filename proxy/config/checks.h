/* Rules of the conf file that involve more than one key. Any thread. */
#ifndef PROXY_CONFIG_CHECKS_H
#define PROXY_CONFIG_CHECKS_H

#include "proxy/config/settings.h"

void check_export(const struct section *section, struct config *config, struct report *report);

/* Also finds the rule's export, and fills in what it inherits. */
void check_rule(const struct section *section, struct config *config, struct report *report);

void check_limit(const struct section *section, struct config *config, struct report *report);
void check_cache(const struct section *section, struct config *config, struct report *report);
void check_cluster(const struct section *section, struct config *config, struct report *report);

/* After all those, for a file with no error. */
void check_whole(struct config *config, struct report *report);

#endif
