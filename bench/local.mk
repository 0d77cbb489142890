# The benchmark scripts, and the Python package that they use. pip builds that; see docs/python.md.
EXTRA_DIST += \
	bench/benchlib/__init__.py \
	bench/benchlib/cases.py \
	bench/counts \
	bench/fused.csv \
	bench/suite.csv \
	examples/gpt2/gpt2.py \
	examples/gpt2/requirements.txt \
	pyproject.toml \
	python/build_hook.py \
	python/native/arrays.c \
	python/native/call.c \
	python/native/describe.c \
	python/native/dlpack_v1.h \
	python/native/module.c \
	python/native/native.h \
	python/native/runtime.c \
	python/ptxrt/__init__.py \
	python/ptxrt/_arrays.py \
	python/ptxrt/_errors.py \
	python/ptxrt/_native.pyi \
	python/ptxrt/_schema.py \
	python/ptxrt/_support.py \
	python/ptxrt/_torch_gradients.py \
	python/ptxrt/_torch_ops.py \
	python/ptxrt/py.typed \
	python/ptxrt/torch.py \
	python/tests/conftest.py \
	python/tests/producers.py \
	python/tests/test_calls.py \
	python/tests/test_families.py \
	python/tests/test_gpu.py \
	python/tests/test_process.py \
	python/tests/test_torch.py
