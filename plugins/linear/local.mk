plugin_LTLIBRARIES += plugins/linear/linear.la
plugins_linear_linear_la_CPPFLAGS = $(sdk_cppflags)
plugins_linear_linear_la_LDFLAGS = $(module_flags)
plugins_linear_linear_la_LIBADD = $(activations_library) $(sdk_library)
plugins_linear_linear_la_SOURCES = plugins/linear/embedding.c plugins/linear/formats.c \
	plugins/linear/linear.c plugins/linear/linear.h plugins/linear/operands.c \
	plugins/linear/plan.c plugins/linear/plugin.c plugins/linear/products.c
