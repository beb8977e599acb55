noinst_LIBRARIES += libcontrol.a
libcontrol_a_SOURCES = \
	proxy/control/control_args.c proxy/control/control_args.h \
	proxy/control/control_server.c proxy/control/control_server.h
