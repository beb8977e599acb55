# Its own clock, random numbers, log and channels keep those of libproxy.a from being linked.
check_PROGRAMS += tests/sim/test_failover
TESTS += tests/sim/test_failover
tests_sim_test_failover_SOURCES = \
	tests/sim/client.c tests/sim/client.h \
	tests/sim/faults.c tests/sim/faults.h \
	tests/sim/files.c tests/sim/files.h \
	tests/sim/host.c tests/sim/host.h \
	tests/sim/names.c tests/sim/names.h \
	tests/sim/nas.c tests/sim/nas.h \
	tests/sim/network.c tests/sim/network.h \
	tests/sim/test_failover.c \
	tests/sim/world.c tests/sim/world.h
tests_sim_test_failover_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_sim_test_failover_LDADD = $(PROXY_LIBS) $(CMOCKA_LIBS)
