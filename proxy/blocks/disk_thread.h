/*
 * Each cache disk has a thread that runs disk_thread_main(). The thread opens the disk and loads
 * its index, writes the queued extents, keeps the index files current, frees space, and tries a
 * faulty disk again. After a start, it also reads warmed data back into free memory while no client
 * is reading from the disk.
 */
#ifndef PROXY_BLOCKS_DISK_THREAD_H
#define PROXY_BLOCKS_DISK_THREAD_H

struct disk;

/* `argument` is the struct disk. The thread ends after disks_stop() has been called. */
void *disk_thread_main(void *argument);

#endif
