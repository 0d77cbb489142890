sdk_cppflags = $(AM_CPPFLAGS) -I$(srcdir)/sdk/include
sdk_library = sdk/libptxrt-sdk.la

noinst_LTLIBRARIES += $(sdk_library)
sdk_libptxrt_sdk_la_CPPFLAGS = $(sdk_cppflags)
sdk_libptxrt_sdk_la_SOURCES = \
	sdk/access.c \
	sdk/arithmetic.c \
	sdk/exp_sum.c \
	sdk/flow.c \
	sdk/index.c \
	sdk/instruction.c \
	sdk/instruction.h \
	sdk/launch.c \
	sdk/maths.c \
	sdk/packing.c \
	sdk/packing.h \
	sdk/partials.c \
	sdk/rows/emit.c \
	sdk/rows/frame.c \
	sdk/rows/layout.c \
	sdk/rows/load.c \
	sdk/rows/merge.c \
	sdk/rows/plan.c \
	sdk/rows/plan.h \
	sdk/rows/registers.c \
	sdk/rows/row.h \
	sdk/rows/stage.c \
	sdk/rows/store.c \
	sdk/rows/tiling.c \
	sdk/rows/tuning.h \
	sdk/rows/variant.h \
	sdk/shape.c \
	sdk/team.c \
	sdk/tile.c \
	sdk/unused.c \
	sdk/value.c \
	sdk/writer.c

pkginclude_HEADERS += sdk/include/ptxrt/sdk.h
sdkincludedir = $(pkgincludedir)/sdk
sdkinclude_HEADERS = \
	sdk/include/ptxrt/sdk/access.h \
	sdk/include/ptxrt/sdk/exp_sum.h \
	sdk/include/ptxrt/sdk/flow.h \
	sdk/include/ptxrt/sdk/index.h \
	sdk/include/ptxrt/sdk/launch.h \
	sdk/include/ptxrt/sdk/maths.h \
	sdk/include/ptxrt/sdk/partials.h \
	sdk/include/ptxrt/sdk/row.h \
	sdk/include/ptxrt/sdk/row_plan.h \
	sdk/include/ptxrt/sdk/shape.h \
	sdk/include/ptxrt/sdk/team.h \
	sdk/include/ptxrt/sdk/tile.h \
	sdk/include/ptxrt/sdk/value.h \
	sdk/include/ptxrt/sdk/writer.h
