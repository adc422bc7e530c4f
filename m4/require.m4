dnl IPU_MISSING(WHAT, DEBIAN-PACKAGE, CONDA-PACKAGE)
dnl Stops, naming the package to install.
AC_DEFUN([IPU_MISSING],
  [AC_MSG_ERROR([$1 was not found. Install $2 (Debian, Ubuntu) or $3 (conda-forge).])])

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
