plugin_LTLIBRARIES += plugins/glu/glu.la
plugins_glu_glu_la_CPPFLAGS = $(sdk_cppflags)
plugins_glu_glu_la_LDFLAGS = $(module_flags)
plugins_glu_glu_la_LIBADD = $(activations_library) $(sdk_library)
plugins_glu_glu_la_SOURCES = plugins/glu/plugin.c
