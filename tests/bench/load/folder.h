/* Makes a data set straight in a local folder, which is far quicker than over NFS. */
#ifndef LOAD_FOLDER_H
#define LOAD_FOLDER_H

#include "options.h"

void folder_make(const struct options *options);

#endif
