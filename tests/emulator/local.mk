emulator_test_cppflags = $(test_cppflags) $(emulator_cppflags)
emulator_test_libs = tests/emulator/libharness.la $(test_libs)

check_LTLIBRARIES += tests/emulator/libharness.la
tests_emulator_libharness_la_SOURCES = tests/emulator/harness.c tests/emulator/harness.h
tests_emulator_libharness_la_CPPFLAGS = $(emulator_test_cppflags)

EXTRA_DIST += tests/emulator/nvcc_kernels.cu tests/emulator/nvcc_kernels.ptx

emulator_tests = \
	tests/emulator/nvcc_test
check_PROGRAMS += $(emulator_tests)
TESTS += $(emulator_tests)

tests_emulator_nvcc_test_SOURCES = tests/emulator/nvcc_test.c
tests_emulator_nvcc_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_nvcc_test_LDADD = $(emulator_test_libs)
