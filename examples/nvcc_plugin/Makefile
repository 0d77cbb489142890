# Builds a plugin against the installed ptxrt. For another prefix than the system's, set
# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig. Only `make ptx` needs the CUDA toolkit.
PLUGIN = softmax128

CFLAGS ?= -O2 -g -Wall -Wextra
NVCC ?= nvcc
PKG_CONFIG ?= pkg-config

# A directory that a drop-in names is searched before the built-in one, whatever the files' names.
owndir = $(shell $(PKG_CONFIG) --variable=libdir ptxrt-sdk)/ptxrt-$(PLUGIN)
dropin = $(shell $(PKG_CONFIG) --variable=vendordropindir ptxrt-sdk)/50-$(PLUGIN).conf

$(PLUGIN).so: plugin.c $(PLUGIN).ptx
	@$(PKG_CONFIG) --print-errors --exists ptxrt-sdk
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -Wl,--no-undefined -o $@ $< $$($(PKG_CONFIG) --cflags --libs ptxrt-sdk)

ptx:
	$(NVCC) -ptx -arch=sm_75 -o $(PLUGIN).ptx $(PLUGIN).cu

check: $(PLUGIN).so
	ptxrt check $<

install: $(PLUGIN).so
	@$(PKG_CONFIG) --print-errors --exists ptxrt-sdk
	install -D -m 644 -t '$(DESTDIR)$(owndir)' $<
	printf '[search]\npath = %s\n' '$(owndir)' | install -D -m 644 /dev/stdin '$(DESTDIR)$(dropin)'

uninstall:
	rm -f '$(DESTDIR)$(dropin)' '$(DESTDIR)$(owndir)/$(PLUGIN).so'
	rmdir '$(DESTDIR)$(owndir)'

clean:
	rm -f $(PLUGIN).so

.PHONY: ptx check install uninstall clean
