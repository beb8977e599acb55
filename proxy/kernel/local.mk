noinst_LIBRARIES += libkernel.a
libkernel_a_SOURCES = \
	proxy/kernel/kernel_cache.c proxy/kernel/kernel_cache.h \
	proxy/kernel/kernel_files.c proxy/kernel/kernel_files.h \
	proxy/kernel/kernel_helper.c proxy/kernel/kernel_helper.h \
	proxy/kernel/kernel_mounts.c proxy/kernel/kernel_mounts.h
