AM_CPPFLAGS = -I$(top_srcdir) $(LIBNFS_CFLAGS) $(TIRPC_CFLAGS) $(EVENT_CFLAGS) $(INIH_CFLAGS) \
	$(JANSSON_CFLAGS) $(XXHASH_CFLAGS) $(OPENSSL_CFLAGS) $(HIREDIS_CFLAGS) $(SYSTEMD_CFLAGS) \
	-include config.h
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(WERROR_CFLAGS) $(TUNING_CFLAGS)

# libnfs comes before libtirpc, as both define _null_auth.
PROTOCOL_LIBS = libprotocol.a $(LIBNFS_LIBS) $(TIRPC_LIBS) $(XXHASH_LIBS)
CONFIG_LIBS = libconfig.a libprotocol.a $(INIH_LIBS) $(XXHASH_LIBS)
PROXY_LIBS = libproxy.a libmetacache.a $(CONFIG_LIBS) $(PROTOCOL_LIBS) $(EVENT_LIBS) \
	$(JANSSON_LIBS) $(OPENSSL_LIBS) $(HIREDIS_LIBS) $(SYSTEMD_LIBS)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = .clang-format

include nfs/local.mk
include metacache/local.mk
include proxy/local.mk
include proxy/blocks/local.mk
include proxy/disks/local.mk
include proxy/limits/local.mk
include proxy/tls/local.mk
include proxy/cluster/local.mk
include proxy/invalidation/local.mk
include proxy/locks/local.mk
include proxy/view/local.mk
include proxy/metrics/local.mk
include proxy/config/local.mk
include proxy/cli/local.mk
include proxy/doctor/local.mk
include proxy/watch/local.mk
include proxy/datasets/local.mk
include proxy/tasks/local.mk
include proxy/trace/local.mk
include doc/local.mk
include scripts/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/fuzz/local.mk
include tests/bench/local.mk
