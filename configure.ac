AC_PREREQ([2.69])
AC_INIT([ptxrt], [0.1.0])
AC_CONFIG_SRCDIR([libcore/include/ptxrt/ptxrt.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_INSTALLDIR

AC_SEARCH_LIBS([dlopen], [dl])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([JANSSON], [jansson])
AC_CHECK_HEADERS([dlpack/dlpack.h uthash.h], [],
                 [AC_MSG_ERROR([$ac_header is missing (Debian: libdlpack-dev, uthash-dev)])])

AC_ARG_ENABLE([tests], [AS_HELP_STRING([--disable-tests], [do without Check and "make check"])])
AS_IF([test "x$enable_tests" != xno], [PKG_CHECK_MODULES([CHECK], [check >= 0.15])])
AM_CONDITIONAL([TESTS_ENABLED], [test "x$enable_tests" != xno])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2"
AS_IF([test "x$enable_werror" = xyes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

# gcc clears a small struct with "rep stos", whose start-up shows in the cost of a warm call.
TUNING_CFLAGS=-mstringop-strategy=libcall
saved_cflags=$CFLAGS
CFLAGS="$CFLAGS $TUNING_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [], [TUNING_CFLAGS=])
CFLAGS=$saved_cflags
AC_SUBST([TUNING_CFLAGS])

# Inlining across libcore's files saves a twelfth of a warm call. Fat objects suit any ar and ld.
LTO_CFLAGS="-flto -flto-partition=one -ffat-lto-objects"
CFLAGS="$CFLAGS $LTO_CFLAGS -Werror"
AC_LINK_IFELSE([AC_LANG_SOURCE([int main(void) { return 0; }])], [], [LTO_CFLAGS=])
CFLAGS=$saved_cflags
AC_SUBST([LTO_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
