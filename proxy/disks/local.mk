libproxy_a_SOURCES += \
	proxy/disks/catalog.c proxy/disks/catalog.h \
	proxy/disks/disk.c proxy/disks/disk.h \
	proxy/disks/disks.c proxy/disks/disks.h \
	proxy/disks/files.c proxy/disks/files.h \
	proxy/disks/reader.c proxy/disks/reader.h \
	proxy/disks/recall.c proxy/disks/recall.h \
	proxy/disks/reclaim.c proxy/disks/reclaim.h \
	proxy/disks/steward.c proxy/disks/steward.h \
	proxy/disks/writer.c proxy/disks/writer.h
