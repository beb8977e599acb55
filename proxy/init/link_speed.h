/*
 * Measures the round trip and the read rate of each link of a survey. It looks for a large file
 * near the export's root, and reads its start over and over, so that the NAS's disks do not count.
 * Only the main thread calls this.
 */
#ifndef PROXY_INIT_LINK_SPEED_H
#define PROXY_INIT_LINK_SPEED_H

#include "proxy/init/survey.h"

/* Blocks for a few seconds. The rates stay 0 if no large file is found that root may read. */
void link_speed_measure(struct survey *survey);

#endif
