/*
 * Writes the metrics of metric_families in Prometheus's text format, with their values from a
 * status report. Any thread may call this.
 */
#ifndef PROXY_METRICS_PROMETHEUS_H
#define PROXY_METRICS_PROMETHEUS_H

#include <jansson.h>
#include <stdio.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void prometheus_write(json_t *report, FILE *out);

#endif
