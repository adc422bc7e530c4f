dnl IPU_MISSING(WHAT, DEBIAN-PACKAGE, CONDA-PACKAGE)
dnl Notes packages to install, so that one attempt names them all.
AC_DEFUN([IPU_MISSING],
  [ipu_missing="${ipu_missing:+$ipu_missing, }$1"
   ipu_debian_packages="$ipu_debian_packages $2"
   ipu_conda_packages="$ipu_conda_packages $3"])

AC_DEFUN([IPU_STOP_IF_MISSING],
  [AS_IF([test -n "$ipu_missing"],
     [AC_MSG_ERROR([not found: $ipu_missing. Install these packages, or your system's equivalents:
  Debian, Ubuntu:$ipu_debian_packages
  conda-forge:$ipu_conda_packages])])])

dnl IPU_REQUIRE_MODULE(PREFIX, MODULE, DEBIAN-PACKAGE, CONDA-PACKAGE)
dnl Sets PREFIX_CFLAGS and PREFIX_LIBS.
AC_DEFUN([IPU_REQUIRE_MODULE],
  [PKG_CHECK_MODULES([$1], [$2], [], [IPU_MISSING([$2], [$3], [$4])])])

dnl IPU_IF_LINKS(FLAGS, IF-YES, IF-NO)
AC_DEFUN([IPU_IF_LINKS],
  [AC_MSG_CHECKING([whether $CC links with $1])
   ipu_saved_LDFLAGS=$LDFLAGS
   LDFLAGS="$LDFLAGS $1"
   AC_LINK_IFELSE([AC_LANG_PROGRAM()], [ipu_links=yes], [ipu_links=no])
   LDFLAGS=$ipu_saved_LDFLAGS
   AC_MSG_RESULT([$ipu_links])
   AS_IF([test $ipu_links = yes], [$2], [$3])])
