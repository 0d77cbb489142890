# Builds against the installed ptxrt. For another prefix than the system's, set
# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig and LD_LIBRARY_PATH=PREFIX/lib.
CFLAGS ?= -O2 -g -Wall -Wextra
MPICC ?= mpicc
MPIRUN ?= mpirun --oversubscribe
PKG_CONFIG ?= pkg-config
RANKS = 4
DEVICE = emulator

sharded_softmax: sharded_softmax.c
	@$(PKG_CONFIG) --print-errors --exists ptxrt
	$(MPICC) -std=c11 $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< \
	    $$($(PKG_CONFIG) --cflags --libs ptxrt) -lm

check: sharded_softmax
	$(MPIRUN) -n $(RANKS) ./sharded_softmax $(DEVICE)

clean:
	rm -f sharded_softmax

.PHONY: check clean
