dnl PVG_WARNINGS: sets WARN_CFLAGS, with -Werror under --enable-werror.
AC_DEFUN([PVG_WARNINGS], [
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
-Wwrite-strings -Wundef -Wno-unused-parameter -Wno-missing-field-initializers \
-Wno-format-zero-length"
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])
])
