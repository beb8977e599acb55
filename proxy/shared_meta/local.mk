noinst_LIBRARIES += libshared_meta.a
libshared_meta_a_SOURCES = \
	proxy/shared_meta/host_clocks.c proxy/shared_meta/host_clocks.h \
	proxy/shared_meta/meta_record.c proxy/shared_meta/meta_record.h \
	proxy/shared_meta/own_answers.c proxy/shared_meta/own_answers.h \
	proxy/shared_meta/shared_meta.h

if HAVE_HIREDIS
libshared_meta_a_SOURCES += \
	proxy/shared_meta/generations.c proxy/shared_meta/generations.h \
	proxy/shared_meta/shared_call.c proxy/shared_meta/shared_call.h \
	proxy/shared_meta/shared_meta.c \
	proxy/shared_meta/shared_stage.c proxy/shared_meta/shared_stage.h
else
libshared_meta_a_SOURCES += proxy/shared_meta/shared_meta_stub.c
endif
