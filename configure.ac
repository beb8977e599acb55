AC_INIT([NFS+], [0.2.0], [], [nfsplus])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([proxy/config/config.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
: ${ARFLAGS=cr}
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED

PKG_CHECK_MODULES([LIBNFS], [libnfs >= 4.0.0])
PKG_CHECK_MODULES([TIRPC], [libtirpc])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1 libevent_extra])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([OPENSSL], [libssl >= 3.0 libcrypto])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

# proxy/link/libnfs_adapter.c says why it needs one of these.
saved_LIBS=$LIBS
LIBS="$LIBNFS_LIBS $LIBS"
AC_CHECK_FUNCS([rpc_cancel_pdu rpc_process_pdu], [can_retire=yes])
AC_CHECK_FUNCS([rpc_set_timeout rpc_set_hash_size])
LIBS=$saved_LIBS
AS_IF([test "$can_retire" != yes],
	[AC_MSG_ERROR([this libnfs exports neither rpc_cancel_pdu nor rpc_process_pdu])])

AS_IF([test "$ac_cv_func_rpc_cancel_pdu" = yes && test "$ac_cv_func_rpc_set_timeout" != yes],
	[AC_MSG_ERROR([this libnfs times calls out, and does not export rpc_set_timeout])])

# On x86, this function uses AVX2 where the CPU has it, and verifies the cache disks twice as fast.
saved_LIBS=$LIBS
LIBS="$XXHASH_LIBS $LIBS"
AC_CHECK_FUNC([XXH3_64bits_withSeed_dispatch], [AC_CHECK_HEADERS([xxh_x86dispatch.h])])
LIBS=$saved_LIBS

# GCC clears a request with "rep stos", which is slow to start, and each hit makes 60 library calls.
saved_CFLAGS=$CFLAGS
for flag in -mstringop-strategy=libcall -fno-plt; do
	AC_MSG_CHECKING([whether $CC takes $flag])
	CFLAGS="$saved_CFLAGS -Werror $flag"
	AC_COMPILE_IFELSE([AC_LANG_SOURCE([int unused;])],
		[AC_MSG_RESULT([yes]); TUNING_CFLAGS="$TUNING_CFLAGS $flag"], [AC_MSG_RESULT([no])])
done
CFLAGS=$saved_CFLAGS
AC_SUBST([TUNING_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([fuzzers],
	[AS_HELP_STRING([--enable-fuzzers], [build the libFuzzer targets (needs CC=clang)])])
AM_CONDITIONAL([FUZZERS], [test "$enable_fuzzers" = yes])

AC_ARG_WITH([nfsmountdir],
	[AS_HELP_STRING([--with-nfsmountdir=DIR],
		[where mount.nfs reads its drop-ins, whatever the prefix @<:@/etc/nfsmount.conf.d@:>@])],
	[nfsmountdir=$withval], [nfsmountdir=/etc/nfsmount.conf.d])
AC_SUBST([nfsmountdir])

AC_ARG_WITH([hiredis],
	[AS_HELP_STRING([--with-hiredis],
		[share a cache among hosts through Valkey or Redis @<:@if hiredis is found@:>@])])
AS_IF([test "$with_hiredis" != no],
	[PKG_CHECK_MODULES([HIREDIS], [hiredis >= 0.14], [have_hiredis=yes], [have_hiredis=no])])
AS_IF([test "$have_hiredis" = yes],
	[AC_DEFINE([HAVE_HIREDIS], [1], [Define to 1 to use hiredis.])],
	[test "$with_hiredis" = yes],
	[AC_MSG_ERROR([--with-hiredis needs hiredis 0.14 or later; install libhiredis-dev])])
AM_CONDITIONAL([HAVE_HIREDIS], [test "$have_hiredis" = yes])

AC_ARG_WITH([systemd],
	[AS_HELP_STRING([--with-systemd],
		[report readiness to systemd, and install a unit @<:@if libsystemd is found@:>@])])
AS_IF([test "$with_systemd" != no],
	[PKG_CHECK_MODULES([SYSTEMD], [libsystemd], [have_systemd=yes], [have_systemd=no])])
AS_IF([test "$have_systemd" = yes],
	[AC_DEFINE([HAVE_SYSTEMD], [1], [Define to 1 to use libsystemd.])],
	[test "$with_systemd" = yes],
	[AC_MSG_ERROR([--with-systemd needs libsystemd; install libsystemd-dev])])
AM_CONDITIONAL([HAVE_SYSTEMD], [test "$have_systemd" = yes])

AC_ARG_WITH([systemdsystemunitdir],
	[AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
		[where the unit goes @<:@PREFIX/lib/systemd/system@:>@])],
	[systemdsystemunitdir=$withval], [systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir])

AC_ARG_WITH([udevrulesdir],
	[AS_HELP_STRING([--with-udevrulesdir=DIR],
		[where the rule that tunes each mount goes @<:@PREFIX/lib/udev/rules.d@:>@])],
	[udevrulesdir=$withval], [udevrulesdir='${prefix}/lib/udev/rules.d'])
AC_SUBST([udevrulesdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
