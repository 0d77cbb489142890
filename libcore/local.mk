pkginclude_HEADERS += \
	libcore/include/ptxrt/emulator.h \
	libcore/include/ptxrt/plugin.h \
	libcore/include/ptxrt/ptxrt.h
