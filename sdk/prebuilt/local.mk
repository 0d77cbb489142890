sdk_libptxrt_sdk_la_SOURCES += sdk/prebuilt/prebuilt.c
sdkinclude_HEADERS += sdk/include/ptxrt/sdk/prebuilt.h
