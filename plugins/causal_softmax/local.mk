plugin_LTLIBRARIES += plugins/causal_softmax/causal_softmax.la
plugins_causal_softmax_causal_softmax_la_CPPFLAGS = $(sdk_cppflags)
plugins_causal_softmax_causal_softmax_la_LDFLAGS = $(module_flags)
plugins_causal_softmax_causal_softmax_la_LIBADD = $(softmax_rows_library) $(sdk_library)
plugins_causal_softmax_causal_softmax_la_SOURCES = plugins/causal_softmax/plugin.c
