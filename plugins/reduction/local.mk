plugin_LTLIBRARIES += plugins/reduction/reduction.la
plugins_reduction_reduction_la_CPPFLAGS = $(sdk_cppflags)
plugins_reduction_reduction_la_LDFLAGS = $(module_flags)
plugins_reduction_reduction_la_LIBADD = $(sdk_library)
plugins_reduction_reduction_la_SOURCES = \
	plugins/reduction/column_tiling.c \
	plugins/reduction/columns.c \
	plugins/reduction/kernel.c \
	plugins/reduction/kernel.h \
	plugins/reduction/ops.c \
	plugins/reduction/ops.h \
	plugins/reduction/parts.c \
	plugins/reduction/plan.c \
	plugins/reduction/plan.h \
	plugins/reduction/plugin.c \
	plugins/reduction/product.c \
	plugins/reduction/row_tiling.c \
	plugins/reduction/rows.c \
	plugins/reduction/schema.h \
	plugins/reduction/slabs.c \
	plugins/reduction/tiling.c \
	plugins/reduction/tiling.h \
	plugins/reduction/tuning.h \
	plugins/reduction/variance.c \
	plugins/reduction/variant.h
