# Builds against the installed ptxrt. For another prefix than the system's, set
# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig and LD_LIBRARY_PATH=PREFIX/lib.
NVCC ?= nvcc
NVCCFLAGS ?= -O2
PKG_CONFIG ?= pkg-config

cuda_graph: cuda_graph.cu
	@$(PKG_CONFIG) --print-errors --exists ptxrt
	$(NVCC) $(NVCCFLAGS) -o $@ $< $$($(PKG_CONFIG) --cflags --libs ptxrt)

# Status 77 is a skip: there is no GPU.
check: cuda_graph
	./cuda_graph || test $$? = 77

clean:
	rm -f cuda_graph

.PHONY: check clean
