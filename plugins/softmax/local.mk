plugin_LTLIBRARIES += plugins/softmax/softmax.la
plugins_softmax_softmax_la_CPPFLAGS = $(sdk_cppflags)
plugins_softmax_softmax_la_LDFLAGS = $(module_flags)
plugins_softmax_softmax_la_LIBADD = $(softmax_rows_library) $(sdk_library)
plugins_softmax_softmax_la_SOURCES = plugins/softmax/plugin.c
