plugin_LTLIBRARIES += plugins/bias_add/bias_add.la
plugins_bias_add_bias_add_la_CPPFLAGS = $(sdk_cppflags)
plugins_bias_add_bias_add_la_LDFLAGS = $(module_flags)
plugins_bias_add_bias_add_la_LIBADD = $(sdk_library)
plugins_bias_add_bias_add_la_SOURCES = \
	plugins/bias_add/activations.c \
	plugins/bias_add/activations.h \
	plugins/bias_add/kernel.c \
	plugins/bias_add/plan.c \
	plugins/bias_add/plugin.c \
	plugins/bias_add/schema.h \
	plugins/bias_add/tuning.h \
	plugins/bias_add/variant.h
