sampling_tests = \
	tests/kernels/sampling_cases_test
check_PROGRAMS += $(sampling_tests)
TESTS += $(sampling_tests)

tests_kernels_sampling_cases_test_CPPFLAGS = $(test_cppflags)
tests_kernels_sampling_cases_test_LDADD = $(kernel_test_libs)
tests_kernels_sampling_cases_test_SOURCES = \
	tests/kernels/sampling_cases_test.c \
	tests/kernels/sampling_reference.c \
	tests/kernels/sampling_reference.h
