/* Rules of the conf file that involve more than one key. Any thread. */
#ifndef PROXY_CONFIG_VALIDATE_H
#define PROXY_CONFIG_VALIDATE_H

#include "proxy/config/settings.h"

void validate_export(const struct parsed_section *section, struct config *config,
		     struct config_errors *errors);

/* Also finds the rule's export, and fills in what it inherits. */
void validate_rule(const struct parsed_section *section, struct config *config,
		   struct config_errors *errors);

void validate_limit(const struct parsed_section *section, struct config *config,
		    struct config_errors *errors);
void validate_cache(const struct parsed_section *section, struct config *config,
		    struct config_errors *errors);
void validate_cluster(const struct parsed_section *section, struct config *config,
		      struct config_errors *errors);

/* After all those, for a file with no error. */
void validate_config(struct config *config, struct config_errors *errors);

#endif
