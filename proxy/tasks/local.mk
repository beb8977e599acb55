noinst_LIBRARIES += libtasks.a
libtasks_a_SOURCES = \
	proxy/tasks/catalog.c proxy/tasks/catalog.h \
	proxy/tasks/crawl.c proxy/tasks/crawl.h \
	proxy/tasks/dataset_pins.c proxy/tasks/dataset_pins.h \
	proxy/tasks/linked_trees.c proxy/tasks/linked_trees.h \
	proxy/tasks/prefetch.c proxy/tasks/prefetch.h \
	proxy/tasks/refill.c proxy/tasks/refill.h \
	proxy/tasks/refill_schedule.c proxy/tasks/refill_schedule.h \
	proxy/tasks/rule_check.c proxy/tasks/rule_check.h \
	proxy/tasks/rule_paths.c proxy/tasks/rule_paths.h \
	proxy/tasks/selection_file.c proxy/tasks/selection_file.h \
	proxy/tasks/symlink_walk.c proxy/tasks/symlink_walk.h \
	proxy/tasks/task.h \
	proxy/tasks/task_cluster.c \
	proxy/tasks/task_command.h \
	proxy/tasks/task_datasets.c \
	proxy/tasks/task_json.c proxy/tasks/task_json.h \
	proxy/tasks/task_run.c proxy/tasks/task_run.h \
	proxy/tasks/task_warm.c \
	proxy/tasks/tasks.c proxy/tasks/tasks.h \
	proxy/tasks/visited.c proxy/tasks/visited.h \
	proxy/tasks/warmup.c proxy/tasks/warmup.h
