sdk_cppflags = $(AM_CPPFLAGS) -I$(srcdir)/sdk/include
sdk_library = sdk/libptxrt-sdk.la

noinst_LTLIBRARIES += $(sdk_library)
sdk_libptxrt_sdk_la_CPPFLAGS = $(sdk_cppflags) -iquote $(srcdir)/sdk
sdk_libptxrt_sdk_la_LIBADD = -lm
sdk_libptxrt_sdk_la_SOURCES = \
	sdk/ir/access.c sdk/ir/arithmetic.c sdk/ir/await.c sdk/ir/cluster.c sdk/ir/flow.c \
	sdk/ir/liveness.c sdk/ir/node.c sdk/ir/node.h sdk/ir/order.c sdk/ir/pack.c sdk/ir/passes.c \
	sdk/ir/passes.h sdk/ir/simplify.c sdk/ir/value.c sdk/ir/verify.c sdk/ir/warp.c \
	sdk/lower/emit.c sdk/lower/exchange.c sdk/lower/folds.c sdk/lower/instance.c \
	sdk/lower/partials.c sdk/lower/schedule.c sdk/lower/slots.c sdk/lower/stage.c \
	sdk/lower/staging.c sdk/lower/team.c sdk/lower/vectors.c sdk/lower/walk.c sdk/lower/walk.h \
	sdk/maths/functions.c sdk/maths/index.c sdk/maths/packing.c sdk/maths/packing.h \
	sdk/maths/reducers.c sdk/maths/tile.c sdk/plan/chunks.c sdk/plan/launches.c sdk/plan/load.c \
	sdk/plan/measure.c sdk/plan/memo.c sdk/plan/occupancy.c sdk/plan/plan.h sdk/plan/resident.c \
	sdk/plan/roles.c sdk/plan/route.c sdk/plan/tiler.h sdk/plan/tiling.c sdk/plan/totals.c \
	sdk/plan/tuning.h sdk/plan/variant.h sdk/plan/waves.c sdk/ptx/operations.c sdk/ptx/prebuilt.c \
	sdk/ptx/spell.c sdk/schema/checks.c sdk/schema/job.c sdk/schema/tiling.c sdk/trace/analyse.c \
	sdk/trace/formula.c sdk/trace/known.c sdk/trace/trace.h

pkginclude_HEADERS += sdk/include/ptxrt/sdk.h
sdkincludedir = $(pkgincludedir)/sdk
sdkinclude_HEADERS = \
	sdk/include/ptxrt/sdk/access.h sdk/include/ptxrt/sdk/asm.h sdk/include/ptxrt/sdk/cluster.h \
	sdk/include/ptxrt/sdk/flow.h sdk/include/ptxrt/sdk/fold.h sdk/include/ptxrt/sdk/formula.h \
	sdk/include/ptxrt/sdk/index.h sdk/include/ptxrt/sdk/job.h sdk/include/ptxrt/sdk/launch.h \
	sdk/include/ptxrt/sdk/maths.h sdk/include/ptxrt/sdk/partials.h \
	sdk/include/ptxrt/sdk/prebuilt.h sdk/include/ptxrt/sdk/shape.h sdk/include/ptxrt/sdk/stage.h \
	sdk/include/ptxrt/sdk/team.h sdk/include/ptxrt/sdk/tile.h sdk/include/ptxrt/sdk/value.h \
	sdk/include/ptxrt/sdk/warp.h sdk/include/ptxrt/sdk/writer.h
