/* The reasons why a cache could not answer a call. tracing.md says what to do about each. */
#ifndef METACACHE_MISS_H
#define METACACHE_MISS_H

enum miss_reason {
	MISS_NONE,
	MISS_CACHE_OFF, /* `cache = no` */
	MISS_NO_TTL,
	MISS_EXPIRED,
	MISS_UNKNOWN,   /* the object is not cached */
	MISS_NO_ACCESS, /* the NAS has not yet allowed this caller */
	MISS_CHANGING,
	MISS_TOO_YOUNG,
	MISS_OTHER_VERSION,
	MISS_NOT_IN_CACHE, /* the object is cached, but not this name, page, ACL or data */
	MISS_DISK_FAULT,
	MISS_COUNT,
};

#endif
