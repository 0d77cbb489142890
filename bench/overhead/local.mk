noinst_PROGRAMS += bench/overhead/overhead
bench_overhead_overhead_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/libcore
bench_overhead_overhead_LDADD = libcore/libptxrt.la

noinst_LTLIBRARIES += bench/overhead/libcuda.la
bench_overhead_libcuda_la_SOURCES = bench/overhead/null_driver.c
bench_overhead_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/libcore
bench_overhead_libcuda_la_LDFLAGS = -version-info 1 -shared -no-undefined -rpath /nowhere

EXTRA_DIST += bench/overhead/instructions

bench-instructions: all
	$(srcdir)/bench/overhead/instructions .
bench-overhead: all
	bench/overhead/overhead bench/overhead/.libs/libcuda.so.1
bench-overhead-gpu: all
	bench/overhead/overhead
