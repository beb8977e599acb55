/* Whether a class, or a user, has had something to itself lately. Pure. */
#ifndef PROXY_LIMITS_COMPANY_H
#define PROXY_LIMITS_COMPANY_H

#include <stdbool.h>
#include <stdint.h>

/* The last two classes, or users, that were seen somewhere. */
struct company {
	unsigned last;
	int64_t last_at, other_at;
};

void company_note(struct company *company, unsigned who, int64_t now);

/* Whether more than one has been seen within `memory`. */
bool company_is_mixed(const struct company *company, int64_t memory, int64_t now);

#endif
