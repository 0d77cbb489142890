# Builds a plugin against the installed ptxrt. For another prefix than the system's, set
# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig.
PLUGIN = rmsnorm

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config
plugindir = $(shell $(PKG_CONFIG) --variable=plugindir ptxrt-sdk)

$(PLUGIN).so: $(PLUGIN).c
	@$(PKG_CONFIG) --print-errors --exists ptxrt-sdk
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -Wl,--no-undefined -o $@ $< $$($(PKG_CONFIG) --cflags --libs ptxrt-sdk)

check: $(PLUGIN).so
	ptxrt check $<

install: $(PLUGIN).so
	@$(PKG_CONFIG) --print-errors --exists ptxrt-sdk
	install -D -m 644 -t '$(DESTDIR)$(plugindir)' $<

uninstall:
	rm -f '$(DESTDIR)$(plugindir)/$(PLUGIN).so'

clean:
	rm -f $(PLUGIN).so

.PHONY: check install uninstall clean
