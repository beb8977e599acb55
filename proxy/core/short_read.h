/*
 * Finishes a READ of the daemon's own. A server may return fewer bytes than were asked for (RFC
 * 1813 section 3.3.6), so the sender collects each reply and asks again for the rest. The arguments
 * of the request always describe the bytes that are still missing.
 */
#ifndef PROXY_CORE_SHORT_READ_H
#define PROXY_CORE_SHORT_READ_H

#include "proxy/core/request.h"

/*
 * Returns whether the successful reply to `read` has data of the file's version `expected`. An
 * empty reply, or an end of file that disagrees with the size, means that the file was changing.
 */
bool read_reply_matches_version(const struct request *read, const fattr3 *expected);

/*
 * Copies the data of the successful reply to `read` into `data`, whose first byte is for
 * `data_offset` in the file. It then frees the reply, and makes `read` a new call for the rest.
 *
 * Returns true if that call is to be sent. Otherwise its count is 0, unless the file has ended or
 * the reply was empty.
 */
bool short_read_collect(struct request *read, char *data, uint64_t data_offset);

#endif
