noinst_LIBRARIES += libdoctor.a
libdoctor_a_SOURCES = \
	proxy/doctor/autofs_maps.c proxy/doctor/autofs_maps.h \
	proxy/doctor/check_autofs.c \
	proxy/doctor/check_cluster.c \
	proxy/doctor/check_memcached.c \
	proxy/doctor/check_disks.c \
	proxy/doctor/check_drop_in.c \
	proxy/doctor/check_host.c \
	proxy/doctor/check_links.c \
	proxy/doctor/check_mounts.c \
	proxy/doctor/checks.h \
	proxy/doctor/command_doctor.c \
	proxy/doctor/command_tune_mounts.c \
	proxy/doctor/findings.c proxy/doctor/findings.h \
	proxy/doctor/ip_route.c proxy/doctor/ip_route.h \
	proxy/doctor/subprocess.c proxy/doctor/subprocess.h \
	proxy/doctor/sysctl.c proxy/doctor/sysctl.h \
	proxy/doctor/tcp_probe.c proxy/doctor/tcp_probe.h
libdoctor_a_CPPFLAGS = $(AM_CPPFLAGS) -DNFSMOUNT_DIR='"$(nfsmountdir)"'
