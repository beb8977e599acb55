noinst_LIBRARIES += libwrites.a
libwrites_a_SOURCES = \
	proxy/writes/atime_stage.c proxy/writes/atime_stage.h \
	proxy/writes/commit_stage.c proxy/writes/commit_stage.h \
	proxy/writes/create_stage.c proxy/writes/create_stage.h \
	proxy/writes/file_names.c proxy/writes/file_names.h \
	proxy/writes/held_calls.c proxy/writes/held_calls.h \
	proxy/writes/journal.c proxy/writes/journal.h \
	proxy/writes/known_names_stage.c proxy/writes/known_names_stage.h \
	proxy/writes/late_create.c proxy/writes/late_create.h \
	proxy/writes/late_name_stage.c proxy/writes/late_name_stage.h \
	proxy/writes/replay_stage.c proxy/writes/replay_stage.h \
	proxy/writes/retained.c proxy/writes/retained.h \
	proxy/writes/unstable.c proxy/writes/unstable.h \
	proxy/writes/write_verifier.c proxy/writes/write_verifier.h
