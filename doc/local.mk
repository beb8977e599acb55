man_MANS = doc/nfsplus.1 doc/nfsplus-status.1 doc/nfsplus.conf.5 doc/nfsplusd.8
EXTRA_DIST += doc
