plugin_LTLIBRARIES += plugins/cross_entropy/cross_entropy.la
plugins_cross_entropy_cross_entropy_la_CPPFLAGS = $(sdk_cppflags)
plugins_cross_entropy_cross_entropy_la_LDFLAGS = $(module_flags)
plugins_cross_entropy_cross_entropy_la_LIBADD = $(softmax_rows_library) $(sdk_library)
plugins_cross_entropy_cross_entropy_la_SOURCES = plugins/cross_entropy/plugin.c
