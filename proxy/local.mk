sbin_PROGRAMS += nfsplusd
nfsplusd_SOURCES = proxy/nfsplusd.c
nfsplusd_LDADD = $(DAEMON_LIBS)

bin_PROGRAMS += nfsplus nfsplus-status
nfsplus_SOURCES = proxy/nfsplus.c
nfsplus_LDADD = $(INIT_LIBS)
nfsplus_status_SOURCES = proxy/nfsplus_status.c
nfsplus_status_LDADD = $(CLI_LIBS)
