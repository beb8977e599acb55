# Its own clock, random numbers, log and connections keep the daemon's from being linked.
C_TESTS += tests/sim/test_failover
tests_sim_test_failover_SOURCES = \
	tests/sim/sim_client.c tests/sim/sim_client.h \
	tests/sim/sim_faults.c tests/sim/sim_faults.h \
	tests/sim/sim_files.c tests/sim/sim_files.h \
	tests/sim/sim_host.c tests/sim/sim_host.h \
	tests/sim/sim_names.c tests/sim/sim_names.h \
	tests/sim/sim_nas.c tests/sim/sim_nas.h \
	tests/sim/sim_network.c tests/sim/sim_network.h \
	tests/sim/test_failover.c \
	tests/sim/sim.c tests/sim/sim.h
