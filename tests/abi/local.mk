# 1.0/ holds the headers as first released. They never change, and frozen.c sees no others.
check_LTLIBRARIES += tests/abi/frozen.la
tests_abi_frozen_la_SOURCES = tests/abi/frozen.c tests/abi/frozen.h tests/abi/1.0/ptxrt/plugin.h
tests_abi_frozen_la_CPPFLAGS = -I$(srcdir)/tests/abi/1.0
tests_abi_frozen_la_LDFLAGS = $(test_module_flags)

check_PROGRAMS += tests/abi/frozen_test
tests_abi_frozen_test_SOURCES = tests/abi/frozen_test.c tests/abi/frozen.h
tests_abi_frozen_test_CPPFLAGS = $(test_cppflags)
tests_abi_frozen_test_LDADD = libcore/libptxrt.la $(test_libs)

abi_scripts = \
	tests/abi/cxx_headers_test.sh \
	tests/abi/exports_test.sh \
	tests/abi/growth_test.sh \
	tests/abi/headers_test.sh \
	tests/abi/manual_test.sh
TESTS += tests/abi/frozen_test $(abi_scripts)
EXTRA_DIST += $(abi_scripts) tests/abi/dense.c tests/abi/headers.sh tests/abi/released_program.c \
	tests/abi/1.0/ptxrt/emulator.h tests/abi/1.0/ptxrt/ptxrt.h

# The scripts compile with the build's own compiler and include paths.
export TEST_CC = $(CC) $(CPPFLAGS)
export TEST_CPPFLAGS = $(CPPFLAGS)
export TEST_CFLAGS = -D_GNU_SOURCE $(INIH_CFLAGS) $(XXHASH_CFLAGS) $(CFLAGS) $(LDFLAGS)
export TEST_LIBS = $(INIH_LIBS) $(XXHASH_LIBS) $(LIBS)
