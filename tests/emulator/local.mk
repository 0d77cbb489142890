emulator_test_cppflags = $(test_cppflags) $(emulator_cppflags)
emulator_test_libs = tests/emulator/libharness.la $(test_libs)

check_LTLIBRARIES += tests/emulator/libharness.la
tests_emulator_libharness_la_SOURCES = tests/emulator/harness.c tests/emulator/harness.h
tests_emulator_libharness_la_CPPFLAGS = $(emulator_test_cppflags)

EXTRA_DIST += tests/emulator/nvcc_kernels.cu tests/emulator/nvcc_kernels.ptx \
	$(wildcard $(addprefix $(srcdir)/tests/emulator/compiled/,*.cu *.py))

emulator_tests = \
	tests/emulator/approximate_test \
	tests/emulator/calls_test \
	tests/emulator/capture_test \
	tests/emulator/driver_test \
	tests/emulator/faults_test \
	tests/emulator/functions_test \
	tests/emulator/instructions_test \
	tests/emulator/intrinsics_test \
	tests/emulator/mbarrier_test \
	tests/emulator/mutation_test \
	tests/emulator/no_memory_test \
	tests/emulator/nvcc_test \
	tests/emulator/parser_test \
	tests/emulator/rounding_test \
	tests/emulator/threads_test
check_PROGRAMS += $(emulator_tests)
TESTS += $(emulator_tests)

tests_emulator_approximate_test_SOURCES = tests/emulator/approximate_test.c
tests_emulator_approximate_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_approximate_test_LDADD = $(emulator_test_libs)

tests_emulator_calls_test_SOURCES = tests/emulator/calls_test.c
tests_emulator_calls_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_calls_test_LDADD = $(emulator_test_libs)

tests_emulator_capture_test_SOURCES = tests/emulator/capture_test.c
tests_emulator_capture_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_capture_test_LDADD = $(emulator_test_libs)

tests_emulator_driver_test_SOURCES = tests/emulator/driver_test.c
tests_emulator_driver_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_driver_test_LDADD = $(emulator_test_libs)

tests_emulator_faults_test_SOURCES = tests/emulator/faults_test.c
tests_emulator_faults_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_faults_test_LDADD = $(emulator_test_libs)

tests_emulator_functions_test_SOURCES = tests/emulator/functions_test.c
tests_emulator_functions_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_functions_test_LDADD = $(emulator_test_libs)

tests_emulator_instructions_test_SOURCES = tests/emulator/instructions_test.c
tests_emulator_instructions_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_instructions_test_LDADD = $(emulator_test_libs)

tests_emulator_intrinsics_test_SOURCES = tests/emulator/intrinsics_test.c
tests_emulator_intrinsics_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_intrinsics_test_LDADD = $(emulator_test_libs)

tests_emulator_mbarrier_test_SOURCES = tests/emulator/mbarrier_test.c
tests_emulator_mbarrier_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_mbarrier_test_LDADD = $(emulator_test_libs)

tests_emulator_mutation_test_SOURCES = tests/emulator/mutation_test.c tests/emulator/fuzz_ptx.c \
	tests/emulator/fuzz_ptx.h
tests_emulator_mutation_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_mutation_test_LDADD = $(emulator_test_libs) emulator/libmachine.la

tests_emulator_no_memory_test_SOURCES = tests/emulator/no_memory_test.c
tests_emulator_no_memory_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_no_memory_test_LDADD = $(emulator_test_libs) emulator/libdriver.la \
	emulator/libmachine.la
tests_emulator_no_memory_test_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray \
	-Wl,--wrap=posix_memalign,--wrap=tsearch,--wrap=newlocale

tests_emulator_nvcc_test_SOURCES = tests/emulator/nvcc_test.c
tests_emulator_nvcc_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_nvcc_test_LDADD = $(emulator_test_libs)

tests_emulator_parser_test_SOURCES = tests/emulator/parser_test.c
tests_emulator_parser_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_parser_test_LDADD = $(emulator_test_libs)

tests_emulator_rounding_test_SOURCES = tests/emulator/rounding_test.c
tests_emulator_rounding_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_rounding_test_LDADD = $(emulator_test_libs)

tests_emulator_threads_test_SOURCES = tests/emulator/threads_test.c
tests_emulator_threads_test_CPPFLAGS = $(emulator_test_cppflags)
tests_emulator_threads_test_LDADD = $(emulator_test_libs)
