check_LTLIBRARIES += tests/examples/rmsnorm.la tests/examples/softmax128.la
tests_examples_rmsnorm_la_SOURCES = examples/plugin/rmsnorm.c
tests_examples_rmsnorm_la_CPPFLAGS = $(sdk_cppflags)
tests_examples_rmsnorm_la_LDFLAGS = $(test_module_flags)
tests_examples_rmsnorm_la_LIBADD = $(sdk_library)
tests_examples_softmax128_la_SOURCES = examples/nvcc_plugin/plugin.c
tests_examples_softmax128_la_CPPFLAGS = $(sdk_cppflags) -I$(srcdir)/examples/nvcc_plugin
tests_examples_softmax128_la_LIBADD = $(sdk_library)
tests_examples_softmax128_la_LDFLAGS = $(test_module_flags)
$(tests_examples_softmax128_la_OBJECTS): examples/nvcc_plugin/softmax128.ptx

check_PROGRAMS += tests/examples/plugins_test tests/examples/plugins_gpu_test
TESTS += tests/examples/plugins_test tests/examples/plugins_gpu_test
example_cases = \
	tests/examples/cases.h \
	tests/examples/fixture.c \
	tests/examples/rmsnorm_cases.c \
	tests/examples/softmax128_cases.c
tests_examples_plugins_test_SOURCES = tests/examples/plugins_test.c $(example_cases)
tests_examples_plugins_test_CPPFLAGS = $(test_cppflags)
tests_examples_plugins_test_LDADD = libcore/libptxrt.la $(test_libs)
tests_examples_plugins_gpu_test_SOURCES = tests/examples/plugins_gpu_test.c $(example_cases)
tests_examples_plugins_gpu_test_CPPFLAGS = $(test_cppflags)
tests_examples_plugins_gpu_test_LDADD = libcore/libptxrt.la $(test_libs)
