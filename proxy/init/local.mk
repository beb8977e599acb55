noinst_LIBRARIES += libinit.a
libinit_a_SOURCES = \
	proxy/init/autofs_map.c proxy/init/autofs_map.h \
	proxy/init/command_init.c \
	proxy/init/conf_section.c proxy/init/conf_section.h \
	proxy/init/direct_mount.c proxy/init/direct_mount.h \
	proxy/init/file_change.c proxy/init/file_change.h \
	proxy/init/init_plan.c proxy/init/init_plan.h \
	proxy/init/link_speed.c proxy/init/link_speed.h \
	proxy/init/mount_options.c proxy/init/mount_options.h \
	proxy/init/rpc_client.c proxy/init/rpc_client.h \
	proxy/init/survey.c proxy/init/survey.h
