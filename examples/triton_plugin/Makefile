# Builds a plugin from kernel.py, against the installed ptxrt. It needs `pip install triton numpy`,
# and no GPU. For another prefix than the system's, set PKG_CONFIG_PATH=PREFIX/lib/pkgconfig.
PLUGIN = unit_rows

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config
PYTHON ?= python3

$(PLUGIN).so: plugin.c modules.h
	@$(PKG_CONFIG) --print-errors --exists ptxrt-sdk
	$(CC) -std=c11 -shared -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	    -Wl,--no-undefined -o $@ $< $$($(PKG_CONFIG) --cflags --libs ptxrt-sdk)

modules.h: kernel.py
	$(PYTHON) $< >$@

expected.txt: expected.py
	$(PYTHON) $< >$@

check: $(PLUGIN).so expected.txt
	ptxrt check $< --expect expected.txt

clean:
	rm -rf $(PLUGIN).so modules.h expected expected.txt

.PHONY: check clean
.DELETE_ON_ERROR:
