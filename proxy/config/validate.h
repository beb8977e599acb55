/*
 * Checks the rules of the conf file that involve more than one key. Errors go to `errors`, and
 * warnings to config->warnings. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_VALIDATE_H
#define PROXY_CONFIG_VALIDATE_H

#include "proxy/config/settings.h"

void validate_export(const struct parsed_section *section, struct config *config,
		     struct config_errors *errors);

/* This also sets the rule's export, and the values that the rule inherits from that export. */
void validate_rule(const struct parsed_section *section, struct config *config,
		   struct config_errors *errors);

void validate_limit(const struct parsed_section *section, struct config *config,
		    struct config_errors *errors);
void validate_cache(const struct parsed_section *section, struct config *config,
		    struct config_errors *errors);
void validate_cluster(const struct parsed_section *section, struct config *config,
		      struct config_errors *errors);

/* Adds the warnings that involve several sections. Call it last, and only if there is no error. */
void validate_config(struct config *config, struct config_errors *errors);

#endif
