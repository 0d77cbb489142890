activations_library = plugins/activations/libactivations.la

noinst_LTLIBRARIES += $(activations_library)
plugins_activations_libactivations_la_CPPFLAGS = $(sdk_cppflags)
plugins_activations_libactivations_la_SOURCES = \
	plugins/activations/activations.c \
	plugins/activations/activations.h
