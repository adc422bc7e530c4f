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

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config's macros were not found. Install pkg-config.])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [IPU_MISSING([pkg-config], [pkg-config], [pkg-config])])
IPU_STOP_IF_MISSING

AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([exp], [m])
AC_SEARCH_LIBS([dlopen], [dl])
IPU_REQUIRE_MODULE([HWLOC], [hwloc >= 2], [libhwloc-dev], [libhwloc libxml2-devel])
IPU_REQUIRE_MODULE([SQLITE], [sqlite3], [libsqlite3-dev], [libsqlite])
IPU_REQUIRE_MODULE([JANSSON], [jansson], [libjansson-dev], [jansson])
IPU_REQUIRE_MODULE([PROTOBUF_C], [libprotobuf-c], [libprotobuf-c-dev], [protobuf-c])
IPU_REQUIRE_MODULE([ZLIB], [zlib >= 1.2.9], [zlib1g-dev], [zlib])
m4_include([m4/kernels.m4])
m4_include([m4/onnx.m4])
IPU_STOP_IF_MISSING

PKG_CHECK_MODULES([CMOCKA], [cmocka],
  [AC_DEFINE([HAVE_CMOCKA], [1], [Define to 1 if the tests can be built.])],
  [AC_MSG_WARN([CMocka was not found. Only `make check' needs it.])])

dnl A process may hold other copies of the libraries that we link statically, as PyTorch does.
IPU_IF_LINKS([-Wl,--exclude-libs,ALL],
  [EXPORT_LDFLAGS=-Wl,--exclude-libs,ALL], [EXPORT_LDFLAGS="-export-symbols-regex '^ipu_'"])
AC_SUBST([EXPORT_LDFLAGS])

dnl A test makes allocations fail this way.
IPU_IF_LINKS([-Wl,--wrap=ipu_unused], [have_linker_wrap=yes], [have_linker_wrap=no])
AM_CONDITIONAL([HAVE_LINKER_WRAP], [test "$have_linker_wrap" = yes])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
    [build with -fsanitize=LIST, such as thread @<:@default LIST: address,undefined@:>@])],
  [], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no],
  [IPU_IF_LINKS([-fsanitize=$enable_sanitizers], [],
     [AC_MSG_ERROR([$CC cannot build with -fsanitize=$enable_sanitizers])])
   CHECK_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])

dnl CMocka 2 deprecates assertions whose replacements CMocka 1 lacks.
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -Werror -Wno-error=deprecated-declarations"])
AC_SUBST([CHECK_CFLAGS])

AC_CONFIG_FILES([Makefile ipusim.pc])
AC_OUTPUT
