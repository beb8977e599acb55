/* Appends records to a disk's open segment, many to a write. Its steward. */
#ifndef PROXY_DISKS_WRITER_H
#define PROXY_DISKS_WRITER_H

#include "proxy/blocks/records.h"
#include "proxy/disks/disk.h"

struct writer *writer_new(void);
void writer_free(struct writer *writer);

/* The most by which a record makes the disk's segments grow. */
uint64_t writer_growth(uint32_t data_size);

/*
 * Copies the data, and takes the order over, if there is one. The record counts once it has been
 * flushed. A false return, here too, has set the disk's state.
 */
bool writer_append(struct disk *disk, struct index_entry entry, const char *data,
		   struct provenance from, struct order *order);
bool writer_flush(struct disk *disk);

/* Or NULL. */
const struct segment *writer_segment(const struct disk *disk);

/* After a flush. */
void writer_close_segment(struct disk *disk);

#endif
