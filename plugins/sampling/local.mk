plugin_LTLIBRARIES += plugins/sampling/sampling.la
plugins_sampling_sampling_la_CPPFLAGS = $(sdk_cppflags) -I$(srcdir)/sdk
plugins_sampling_sampling_la_LDFLAGS = $(module_flags)
plugins_sampling_sampling_la_LIBADD = $(sdk_library)
plugins_sampling_sampling_la_SOURCES = \
	plugins/sampling/plugin.c \
	plugins/sampling/sample.c \
	plugins/sampling/sampling.h \
	plugins/sampling/top_k.c
