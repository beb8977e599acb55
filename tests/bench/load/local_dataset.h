/* Creates a dataset directly in a local directory, which is far quicker than over NFS. */
#ifndef LOAD_LOCAL_DATASET_H
#define LOAD_LOCAL_DATASET_H

#include "options.h"

void local_dataset_create(const struct options *options);

#endif
