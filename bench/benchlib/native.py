"""The contenders that are called through ctypes: the ceilings, CUB and cuDNN."""

import ctypes as c
import functools
import hashlib
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from .cases import BENCH
from .workload import Workload

COPY, READ, CHECKED_READ = range(3)
CUB_OPS, CUB_DTYPES = ("sum", "max", "l2norm"), ("bf16", "f32", "f64")
# From cudnn_graph.h and cudnn_ops.h.
CUDNN_DTYPES = {"f32": 0, "f64": 1, "f16": 2, "bf16": 9}
CUDNN_REDUCTIONS = {"sum": 0, "max": 3, "l2norm": 7}
CUDNN_SOFTMAXES = {"softmax": 1, "log_softmax": 2, "softmax_backward": 1, "log_softmax_backward": 2}
CUDNN_MODES = {"instance": 0, "channel": 1}


def work_directory() -> Path:
    return Path(os.environ.get("PTXRT_BENCH_DIR", BENCH.parent / "build-bench")).resolve()


def build(name: str, architecture: str) -> Path:
    """Compiles bench/cuda/NAME.cu, unless that was done before."""
    source = BENCH / "cuda" / f"{name}.cu"
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    library = work_directory() / f"{name}-{architecture}-{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        flags = ["-O3", "-std=c++17", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, "-o", partial, source], check=True)
        partial.rename(library)
    return library


def gpu_architecture() -> str:
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


@functools.cache
def _library(name: str) -> c.CDLL:
    return c.CDLL(str(build(name, gpu_architecture())))


def _at(tensor: Tensor) -> c.c_void_p:
    return c.c_void_p(tensor.data_ptr())


def _stream() -> c.c_void_p:
    return c.c_void_p(torch._C._cuda_getCurrentRawStream(0))


def _call(library: c.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise RuntimeError(f"{function} gave status {status}")


def ceiling(job: int, tiling: tuple[int, int], words: Tensor, to: Tensor) -> Tensor:
    """`tiling` is threads a block and vectors a thread."""
    vectors = c.c_size_t(words.nbytes // 16)
    _call(_library("ceilings"), "ceiling", job, *tiling, _at(words), _at(to), vectors, _stream())
    return to


def cub(work: Workload) -> Callable[[int], Tensor]:
    case, size = work.case, c.c_size_t()
    what = (CUB_OPS.index(case.op), CUB_DTYPES.index(case.dtype), case.outer, case.axis)
    reduce = functools.partial(_call, _library("cub_peer"), "cub_reduce", *what)
    reduce(_at(work.copies[0]["x"]), _at(work.new_output()), None, c.byref(size), None)
    scratch = torch.empty(max(1, size.value), dtype=torch.uint8, device=work.memory)

    def call(copy: int) -> Tensor:
        y = work.new_output()
        reduce(_at(work.copies[copy]["x"]), _at(y), _at(scratch), c.byref(size), _stream())
        return y

    return call


@functools.cache
def _cudnn_library() -> c.CDLL:
    torch.backends.cudnn.version()  # has PyTorch load its own copy
    return c.CDLL("libcudnn.so.9")


def _cudnn(function: str, *arguments: object) -> None:
    _call(_cudnn_library(), f"cudnn{function}", *arguments)


def _cudnn_new(kind: str) -> c.c_void_p:
    made = c.c_void_p()
    _cudnn(f"Create{kind}", c.byref(made))
    return made


@functools.cache
def _cudnn_handle() -> c.c_void_p:
    return _cudnn_new("")


def _cudnn_tensor(work: Workload, axis: int) -> c.c_void_p:
    tensor, case = _cudnn_new("TensorDescriptor"), work.case
    nchw = 0
    shape = (case.outer, axis, case.inner, 1)
    _cudnn("SetTensor4dDescriptor", tensor, nchw, CUDNN_DTYPES[case.dtype], *shape)
    return tensor


def _cudnn_caller(
    work: Workload, function: str, settings: Callable[[], tuple[object, ...]], output_axis: int
) -> Callable[[int], Tensor]:
    """cuDNN's functions all take: handle, settings, alpha, inputs, beta, output."""
    handle = _cudnn_handle()
    source, target = _cudnn_tensor(work, work.case.axis), _cudnn_tensor(work, output_axis)
    real = c.c_double if work.case.dtype == "f64" else c.c_float
    one, zero = c.byref(real(1)), c.byref(real(0))

    def call(copy: int) -> Tensor:
        y = work.new_output()
        inputs = [part for tensor in work.copies[copy].values() for part in (source, _at(tensor))]
        _cudnn("SetStream", handle, _stream())
        _cudnn(function, handle, *settings(), one, *inputs, zero, target, _at(y))
        return y

    return call


def cudnn_softmax(work: Workload, mode: str) -> Callable[[int], Tensor]:
    function = "SoftmaxBackward" if work.case.op.endswith("_backward") else "SoftmaxForward"
    settings = (CUDNN_SOFTMAXES[work.case.op], CUDNN_MODES[mode])
    return _cudnn_caller(work, function, lambda: settings, work.case.axis)


def cudnn_reduction(work: Workload) -> Callable[[int], Tensor]:
    case, size, plan = work.case, c.c_size_t(), _cudnn_new("ReduceTensorDescriptor")
    compute = CUDNN_DTYPES["f64" if case.dtype == "f64" else "f32"]
    _cudnn("SetReduceTensorDescriptor", plan, CUDNN_REDUCTIONS[case.op], compute, 0, 0, 0)
    tensors = _cudnn_tensor(work, case.axis), _cudnn_tensor(work, 1)
    _cudnn("GetReductionWorkspaceSize", _cudnn_handle(), plan, *tensors, c.byref(size))
    scratch = torch.empty(size.value, dtype=torch.uint8, device=work.memory)
    no_indices = (None, c.c_size_t(0))
    return _cudnn_caller(work, "ReduceTensor", lambda: (plan, *no_indices, _at(scratch), size), 1)
