AC_INIT([provgate], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([core/include/provgate.h])
PVG_KEEP_CORE
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_CANONICAL_HOST
LT_INIT([disable-static dlopen])
PKG_INSTALLDIR
PVG_WARNINGS

PKG_CHECK_MODULES([BASE], [glib-2.0 >= 2.74 json-c >= 0.16])
PKG_CHECK_MODULES([CORE], [yaml-0.1 inih libutf8proc])
PKG_CHECK_MODULES([GCRYPT], [libgcrypt])
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3.0])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.85])
PKG_CHECK_MODULES([ARCHIVE], [libarchive libisal zlib])
PKG_CHECK_MODULES([MICROHTTPD], [libmicrohttpd >= 0.9.75 gnutls])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([`make check' needs cmocka])])

AC_ARG_ENABLE([x86], [AS_HELP_STRING([--disable-x86], [leave out the x86 hasher])])
AM_CONDITIONAL([X86], [test "$host_cpu" = x86_64 && test "$enable_x86" != no])
AM_CONDITIONAL([ARM], [test "$host_cpu" = aarch64])

AC_ARG_VAR([PYTHON], [the Python 3 that runs the tests and benchmarks])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin:$PATH])

AC_CONFIG_FILES([Makefile provgate.pc plugins/formats/provgate-formats.pc])
AC_OUTPUT
