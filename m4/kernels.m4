dnl The libraries behind sim/kernels.
AC_SUBST([KERNEL_CFLAGS])
AC_SUBST([KERNEL_LIBS])
