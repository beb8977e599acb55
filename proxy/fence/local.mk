noinst_LIBRARIES += libfence.a
libfence_a_SOURCES = \
	proxy/fence/abandoned.c proxy/fence/abandoned.h \
	proxy/fence/evidence.c proxy/fence/evidence.h \
	proxy/fence/fence_checker.c proxy/fence/fence_checker.h \
	proxy/fence/fences.c proxy/fence/fences.h \
	proxy/fence/known_names.c proxy/fence/known_names.h \
	proxy/fence/write_state.c proxy/fence/write_state.h
