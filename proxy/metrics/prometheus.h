/* Writes a status report in Prometheus's text format, by metric_families. Any thread. */
#ifndef PROXY_METRICS_PROMETHEUS_H
#define PROXY_METRICS_PROMETHEUS_H

#include <jansson.h>
#include <stdio.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void prometheus_write(json_t *report, FILE *out);

#endif
