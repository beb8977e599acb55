noinst_LIBRARIES += libdoctor.a
libdoctor_a_SOURCES = \
	proxy/doctor/cluster.h proxy/doctor/cluster_judge.c proxy/doctor/cluster_look.c \
	proxy/doctor/disks.h proxy/doctor/disks_judge.c proxy/doctor/disks_look.c \
	proxy/doctor/doctor.c \
	proxy/doctor/findings.c proxy/doctor/findings.h \
	proxy/doctor/host.h proxy/doctor/host_judge.c proxy/doctor/host_look.c \
	proxy/doctor/knob.c proxy/doctor/knob.h \
	proxy/doctor/knock.c proxy/doctor/knock.h \
	proxy/doctor/links.h proxy/doctor/links_judge.c proxy/doctor/links_look.c \
	proxy/doctor/mounts.h proxy/doctor/mounts_judge.c proxy/doctor/mounts_look.c \
	proxy/doctor/presets.h proxy/doctor/presets_judge.c proxy/doctor/presets_look.c \
	proxy/doctor/route.c proxy/doctor/route.h \
	proxy/doctor/scout.c proxy/doctor/scout.h
libdoctor_a_CPPFLAGS = $(AM_CPPFLAGS) -DNFSMOUNT_DIR='"$(nfsmountdir)"'

DOCTOR_LIBS = libdoctor.a $(CLI_LIBS) $(EVENT_LIBS) $(OPENSSL_LIBS) $(HIREDIS_LIBS)
