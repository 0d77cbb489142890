plugin_LTLIBRARIES += plugins/attention/attention.la
plugins_attention_attention_la_CPPFLAGS = $(sdk_cppflags)
plugins_attention_attention_la_LDFLAGS = $(module_flags)
plugins_attention_attention_la_LIBADD = $(sdk_library) -lm
plugins_attention_attention_la_SOURCES = plugins/attention/attention.h plugins/attention/merge.c \
	plugins/attention/plugin.c plugins/attention/ring.c plugins/attention/scan.c \
	plugins/attention/scan.h
