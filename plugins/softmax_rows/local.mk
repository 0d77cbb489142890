softmax_rows_library = plugins/softmax_rows/libsoftmax_rows.la

noinst_LTLIBRARIES += $(softmax_rows_library)
plugins_softmax_rows_libsoftmax_rows_la_CPPFLAGS = $(sdk_cppflags)
plugins_softmax_rows_libsoftmax_rows_la_SOURCES = \
	plugins/softmax_rows/call.c \
	plugins/softmax_rows/forward.c \
	plugins/softmax_rows/logits.c \
	plugins/softmax_rows/logits.h \
	plugins/softmax_rows/softmax_rows.h
