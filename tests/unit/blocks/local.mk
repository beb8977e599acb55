C_TESTS += \
	tests/unit/blocks/test_block_evict \
	tests/unit/blocks/test_capacity \
	tests/unit/blocks/test_disks \
	tests/unit/blocks/test_index \
	tests/unit/blocks/test_index_large_files \
	tests/unit/blocks/test_prefetch_detect \
	tests/unit/blocks/test_preload \
	tests/unit/blocks/test_readahead \
	tests/unit/blocks/test_recent_writes \
	tests/unit/blocks/test_runs \
	tests/unit/blocks/test_segment
EXTRA_DIST += \
	tests/unit/blocks/format-1 \
	tests/unit/blocks/test_data.h

tests_unit_blocks_test_block_evict_SOURCES = \
	tests/unit/blocks/test_block_evict.c \
	tests/unit/blocks/training_job.c \
	tests/unit/blocks/training_job.h
