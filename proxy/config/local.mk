noinst_LIBRARIES += libconfig.a
libconfig_a_SOURCES = \
	proxy/config/config.c proxy/config/config.h \
	proxy/config/config_errors.c proxy/config/config_errors.h \
	proxy/config/config_text.c proxy/config/config_text.h \
	proxy/config/endpoint.c proxy/config/endpoint.h \
	proxy/config/host_list.c proxy/config/host_list.h \
	proxy/config/listen_address.c proxy/config/listen_address.h \
	proxy/config/mount_entry.c proxy/config/mount_entry.h \
	proxy/config/reload_plan.c proxy/config/reload_plan.h \
	proxy/config/settings.c proxy/config/settings.h \
	proxy/config/syntax.c proxy/config/syntax.h \
	proxy/config/validate.c proxy/config/validate.h \
	proxy/config/value.c proxy/config/value.h
