/* A disk's own thread: it opens the disk, writes to it, keeps it tidy and tries it again. */
#ifndef PROXY_BLOCKS_DISK_THREAD_H
#define PROXY_BLOCKS_DISK_THREAD_H

struct disk;

void *disk_thread_main(void *argument);

#endif
