noinst_LIBRARIES += libconfig.a
libconfig_a_SOURCES = \
	proxy/config/address.c proxy/config/address.h \
	proxy/config/checks.c proxy/config/checks.h \
	proxy/config/config.c proxy/config/config.h \
	proxy/config/escape.c proxy/config/escape.h \
	proxy/config/folders.c proxy/config/folders.h \
	proxy/config/hosts.c proxy/config/hosts.h \
	proxy/config/ids.c proxy/config/ids.h \
	proxy/config/mounts.c proxy/config/mounts.h \
	proxy/config/parser.c proxy/config/parser.h \
	proxy/config/quantity.c proxy/config/quantity.h \
	proxy/config/report.c proxy/config/report.h \
	proxy/config/settings.c proxy/config/settings.h \
	proxy/config/source.c proxy/config/source.h \
	proxy/config/spelling.c proxy/config/spelling.h \
	proxy/config/syntax.c proxy/config/syntax.h \
	proxy/config/value.c proxy/config/value.h
