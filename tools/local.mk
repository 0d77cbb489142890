# The readers of users' input stand apart, so that tests and fuzzers can link them.
tools_input_sources = \
	tools/call.h \
	tools/call_data.c \
	tools/call_parse.c \
	tools/call_range.c \
	tools/call_value.c tools/call_value.h \
	tools/calls_file.c tools/calls_file.h \
	tools/element.c tools/element.h \
	tools/failure.c tools/failure.h \
	tools/npy.h tools/npy_data.c tools/npy_header.c \
	tools/options.c tools/options.h \
	tools/schema.c tools/schema.h \
	tools/tensor.c tools/tensor.h \
	tools/words.c tools/words.h

noinst_LTLIBRARIES += tools/libinput.la
tools_libinput_la_SOURCES = $(tools_input_sources)
tools_libinput_la_LIBADD = -lm

bin_PROGRAMS += tools/ptxrt
tools_ptxrt_SOURCES = \
	tools/bench.c tools/bench.h tools/bench_count.c tools/bench_time.c \
	tools/buffers.c tools/buffers.h \
	tools/cache.c tools/cache_warm.c \
	tools/check/check.c tools/check/check.h \
	tools/check/example.c \
	tools/check/probe.c tools/check/probe.h \
	tools/check/ptxas.c \
	tools/check/purity.c \
	tools/check/refusals.c \
	tools/check/runs.c \
	tools/check/schemas.c \
	tools/check/stage.c \
	tools/check/trial.c tools/check/trial.h \
	tools/command.h \
	tools/devices.c \
	tools/explain.c \
	tools/help.c tools/help.h \
	tools/invocation.c \
	tools/kernels.c \
	tools/listings.c tools/listings.h \
	tools/main.c \
	tools/print_tensor.c \
	tools/report.c tools/report.h \
	tools/run.c \
	tools/save.c tools/save.h
tools_ptxrt_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
tools_ptxrt_LDADD = tools/libinput.la libcore/libptxrt.la $(JANSSON_LIBS) $(XXHASH_LIBS)

dist_man_MANS += tools/ptxrt.1

bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = tools/completions/ptxrt
