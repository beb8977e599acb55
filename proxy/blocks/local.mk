noinst_LIBRARIES += libblocks.a
libblocks_a_SOURCES = \
	proxy/blocks/access_batch.c proxy/blocks/access_batch.h \
	proxy/blocks/admit.c proxy/blocks/admit.h \
	proxy/blocks/block_evict.c proxy/blocks/block_evict.h \
	proxy/blocks/block_fill.c proxy/blocks/block_fill.h \
	proxy/blocks/block_types.h \
	proxy/blocks/blocks.c proxy/blocks/blocks.h \
	proxy/blocks/blocks_stage.c proxy/blocks/blocks_stage.h \
	proxy/blocks/cached_read.c proxy/blocks/cached_read.h \
	proxy/blocks/cached_write.c proxy/blocks/cached_write.h \
	proxy/blocks/capacity.c proxy/blocks/capacity.h \
	proxy/blocks/disk.c proxy/blocks/disk.h \
	proxy/blocks/disk_fds.c proxy/blocks/disk_fds.h \
	proxy/blocks/disk_files.c proxy/blocks/disk_files.h \
	proxy/blocks/disk_gc.c proxy/blocks/disk_gc.h \
	proxy/blocks/disk_read.c proxy/blocks/disk_read.h \
	proxy/blocks/disk_segments.c proxy/blocks/disk_segments.h \
	proxy/blocks/disk_thread.c \
	proxy/blocks/disks.c proxy/blocks/disks.h \
	proxy/blocks/fetch_ahead.c proxy/blocks/fetch_ahead.h \
	proxy/blocks/index.c proxy/blocks/index.h \
	proxy/blocks/index_disk.c proxy/blocks/index_disk.h \
	proxy/blocks/label.c proxy/blocks/label.h \
	proxy/blocks/link_pace.c proxy/blocks/link_pace.h \
	proxy/blocks/prefetch_detect.c proxy/blocks/prefetch_detect.h \
	proxy/blocks/preload.c proxy/blocks/preload.h \
	proxy/blocks/read_plan.c proxy/blocks/read_plan.h \
	proxy/blocks/readahead.c proxy/blocks/readahead.h \
	proxy/blocks/recent_writes.c proxy/blocks/recent_writes.h \
	proxy/blocks/reuse.c proxy/blocks/reuse.h \
	proxy/blocks/runs.c proxy/blocks/runs.h \
	proxy/blocks/segment.c proxy/blocks/segment.h \
	proxy/blocks/sweep.c proxy/blocks/sweep.h \
	proxy/blocks/written_fetch.c proxy/blocks/written_fetch.h \
	proxy/blocks/written_files.c proxy/blocks/written_files.h
