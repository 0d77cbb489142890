plugin_LTLIBRARIES += plugins/reduction/reduction.la
plugins_reduction_reduction_la_CPPFLAGS = $(sdk_cppflags)
plugins_reduction_reduction_la_LDFLAGS = $(module_flags)
plugins_reduction_reduction_la_LIBADD = $(sdk_library) -lm
plugins_reduction_reduction_la_SOURCES = \
	plugins/reduction/ops.c \
	plugins/reduction/ops.h \
	plugins/reduction/plugin.c \
	plugins/reduction/product.c \
	plugins/reduction/variance.c
