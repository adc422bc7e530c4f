AC_PREREQ([2.69])
AC_INIT([ipusim], [0.1.0])
AC_CONFIG_SRCDIR([base/status.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
LT_INIT([pic-only])

AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([exp], [m])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c])
PKG_CHECK_MODULES([CMOCKA], [cmocka])
m4_include([m4/kernels.m4])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
