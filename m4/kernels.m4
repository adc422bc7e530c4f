dnl The libraries behind sim/kernels: LIBXSMM on x86-64, or else a CBLAS.

AC_ARG_WITH([libxsmm],
    [AS_HELP_STRING([--without-libxsmm], [multiply matrices with OpenBLAS or Accelerate, even on x86-64])],
    [], [with_libxsmm=check])

dnl IPU_TRY_PRODUCTS(LIBS, HEADER, CALL, DEFINE): takes LIBS if none is chosen yet and CALL links with them.
AC_DEFUN([IPU_TRY_PRODUCTS], [AS_IF([test -z "$KERNEL_LIBS"], [
    AC_MSG_CHECKING([for $4 in $1])
    ipu_saved_libs=$LIBS
    ipu_saved_cppflags=$CPPFLAGS
    LIBS="$1 $LIBS"
    CPPFLAGS="$KERNEL_CFLAGS $CPPFLAGS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[@%:@include <$2>]], [[$3;]])],
        [KERNEL_LIBS="$1"
         AC_DEFINE([HAVE_$4], [1], [Define if matrices are multiplied with $4.])
         AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])])
    LIBS=$ipu_saved_libs
    CPPFLAGS=$ipu_saved_cppflags])])

KERNEL_CFLAGS=
KERNEL_LIBS=
AC_CHECK_DECL([__x86_64__], [ipu_x86_64=yes], [ipu_x86_64=no])
AM_CONDITIONAL([X86_64], [test "$ipu_x86_64" = yes])

AS_IF([test "$with_libxsmm" != no && test "$ipu_x86_64" = yes], [
    IPU_TRY_PRODUCTS([-lxsmm -lxsmmnoblas -lpthread -ldl -lm], [libxsmm.h],
        [return !libxsmm_smmdispatch(1, 1, 1, 0, 0, 0, 0, 0, 0, 0)], [LIBXSMM])])
AS_IF([test "$with_libxsmm" = yes && test -z "$KERNEL_LIBS"],
    [AC_MSG_ERROR([--with-libxsmm needs LIBXSMM 1.x and an x86-64 processor])])

AS_CASE([$host_os], [darwin*], [
    IPU_TRY_PRODUCTS([-framework Accelerate], [Accelerate/Accelerate.h],
        [cblas_sdot(0, 0, 1, 0, 1)], [ACCELERATE])])

dnl The archive comes first: a shared cblas_sgemm binds to whichever BLAS the process loaded earlier.
AS_IF([test -z "$KERNEL_LIBS"], [
    KERNEL_CFLAGS=`$PKG_CONFIG --cflags openblas 2>/dev/null`
    ipu_openblas_path=`$PKG_CONFIG --libs-only-L openblas 2>/dev/null`
    for ipu_openblas in "-l:libopenblas.a -lpthread -lm" -lopenblas; do
        IPU_TRY_PRODUCTS([$ipu_openblas_path $ipu_openblas], [cblas.h],
            [openblas_set_num_threads(1); cblas_sdot(0, 0, 1, 0, 1)], [OPENBLAS])
    done])
AS_IF([test -n "$KERNEL_LIBS"], [],
    [test "$with_libxsmm" != no && test "$ipu_x86_64" = yes], [IPU_MISSING([LIBXSMM], [libxsmm-dev], [libxsmm=1.17])],
    [IPU_MISSING([OpenBLAS], [libopenblas-dev], [openblas])])

AC_SUBST([KERNEL_CFLAGS])
AC_SUBST([KERNEL_LIBS])
