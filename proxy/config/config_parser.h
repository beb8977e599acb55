/* Fills a config from a conf file's text, as the tables of settings.h direct. Any thread. */
#ifndef PROXY_CONFIG_CONFIG_PARSER_H
#define PROXY_CONFIG_CONFIG_PARSER_H

#include "proxy/config/config.h"
#include "proxy/config/config_errors.h"

/* Goes on after an error, and leaves the setting at fault zero. The text is overwritten. */
void config_parser_run(struct config *config, char *text, struct config_errors *errors);

#endif
