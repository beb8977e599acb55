AM_CPPFLAGS = -I$(top_srcdir) $(LIBNFS_CFLAGS) $(TIRPC_CFLAGS) $(EVENT_CFLAGS) \
	$(JANSSON_CFLAGS) $(XXHASH_CFLAGS) $(OPENSSL_CFLAGS) $(HIREDIS_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(CMOCKA_CFLAGS) -DSOURCE_DIR='"$(top_srcdir)"' -include config.h
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(WERROR_CFLAGS) $(TUNING_CFLAGS)

# libnfs comes before libtirpc, as both define _null_auth.
DAEMON_LIBS = libdaemon.a libadmin.a libmetrics.a libtasks.a libtrace.a liblocks.a \
	libfront.a libcontrol.a libshared_meta.a libinvalidation.a libkernel.a libcluster.a libblocks.a \
	libmeta.a liblimits.a \
	libwrites.a librouter.a libfence.a libexport.a liblink.a libstate.a libmemcached_client.a libredis.a libkv.a libtls.a \
	libcore.a libconfig.a liblib.a libmetacache.a \
	libprotocol.a $(LIBNFS_LIBS) $(TIRPC_LIBS) $(XXHASH_LIBS) $(EVENT_LIBS) \
	$(JANSSON_LIBS) $(OPENSSL_LIBS) $(HIREDIS_LIBS) $(SYSTEMD_LIBS)
CLI_LIBS = libcli.a libconfig.a liblib.a libprotocol.a $(XXHASH_LIBS) \
	$(JANSSON_LIBS)
DOCTOR_LIBS = libdoctor.a libmemcached_client.a libredis.a libkv.a libtls.a $(CLI_LIBS) $(EVENT_LIBS) $(OPENSSL_LIBS) \
	$(HIREDIS_LIBS)
INIT_LIBS = libinit.a liblink.a libcore.a $(DOCTOR_LIBS) $(LIBNFS_LIBS) $(TIRPC_LIBS)

# The default, for unit tests and fuzz targets.
LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = .clang-format

# The layers, lowest first. Each directory is one library, and includes only the directories before
# it in this list. scripts/check-layers reads the order from here.
include nfs/local.mk
include metacache/local.mk
include proxy/lib/local.mk
include proxy/config/local.mk
include proxy/core/local.mk
include proxy/tls/local.mk
include proxy/kv/local.mk
include proxy/redis/local.mk
include proxy/memcached/local.mk
include proxy/state/local.mk
include proxy/link/local.mk
include proxy/export/local.mk
include proxy/fence/local.mk
include proxy/router/local.mk
include proxy/writes/local.mk
include proxy/limits/local.mk
include proxy/meta/local.mk
include proxy/blocks/local.mk
include proxy/cluster/local.mk
include proxy/kernel/local.mk
include proxy/invalidation/local.mk
include proxy/shared_meta/local.mk
include proxy/control/local.mk
include proxy/front/local.mk
include proxy/locks/local.mk
include proxy/trace/local.mk
include proxy/tasks/local.mk
include proxy/metrics/local.mk
include proxy/admin/local.mk
include proxy/daemon/local.mk
include proxy/cli/local.mk
include proxy/doctor/local.mk
include proxy/init/local.mk

include proxy/local.mk
include doc/local.mk
include scripts/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/fuzz/local.mk
include tests/bench/local.mk
