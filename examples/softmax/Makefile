# Builds against the installed ptxrt. For another prefix than the system's, set
# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig and LD_LIBRARY_PATH=PREFIX/lib.
CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config
DEVICE = auto

softmax: softmax.c
	@$(PKG_CONFIG) --print-errors --exists ptxrt
	$(CC) -std=c11 $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $$($(PKG_CONFIG) --cflags --libs ptxrt)

check: softmax
	./softmax $(DEVICE) | tail -n +2 | diff expected.txt -

clean:
	rm -f softmax

.PHONY: check clean
