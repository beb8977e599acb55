/*
 * Checks the rules that involve more than one key. After the whole file is parsed, these functions
 * are called for each section that has no error. Any thread may call them.
 */
#ifndef PROXY_CONFIG_VALIDATE_H
#define PROXY_CONFIG_VALIDATE_H

#include "proxy/config/settings.h"

/* This also sets the rule's export, and the values that the rule inherits from that export. */
void validate_rule(const struct parsed_section *section);

void validate_export(const struct parsed_section *section);
void validate_limit(const struct parsed_section *section);
void validate_cache(const struct parsed_section *section);
void validate_cluster(const struct parsed_section *section);

/* Adds the warnings that involve several sections. Call it last, and only if there is no error. */
void validate_config(struct config *config, struct config_errors *errors);

#endif
