plugin_LTLIBRARIES += plugins/bias_add/bias_add.la
plugins_bias_add_bias_add_la_CPPFLAGS = $(sdk_cppflags)
plugins_bias_add_bias_add_la_LDFLAGS = $(module_flags)
plugins_bias_add_bias_add_la_LIBADD = $(activations_library) $(sdk_library)
plugins_bias_add_bias_add_la_SOURCES = plugins/bias_add/plugin.c
