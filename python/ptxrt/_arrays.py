"""What differs between array libraries: exporting, allocating, and the current stream.

A library is imported only after one of its arrays has been seen.
"""

import contextlib
import functools
import importlib
import types
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import InvalidError

DTYPE_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "bool": "bool",
}
_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13


def _numpy_dtype(dtype: str) -> Any:
    if dtype != "bf16":
        return DTYPE_NAMES[dtype]
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise InvalidError("NumPy and CuPy hold bf16 only with ml_dtypes; install it") from None


class Library:
    """Any producer of DLPack. The C module reads the four optional members once."""

    #: (name, array): refuses what DLPack cannot express.
    check: Callable[[str, Any], None] | None = None
    #: (array): tells the library that the array's values are about to change.
    mark_written: Callable[[Any], None] | None = None
    #: (array): a quicker `empty`, for a contiguous array's own shape and dtype.
    empty_like: Callable[[Any], Any] | None = None
    #: (device number): the handle of the library's current stream.
    current_stream: Callable[[int], int] | None = None

    def export(self, name: str, array: Any, stream: int, is_written: bool) -> object:
        """A capsule of the array, ready for use on the stream."""
        try:
            return self.capsule(array, stream, is_written)
        except (BufferError, RuntimeError, ValueError) as cause:
            raise InvalidError(f"{name!r} cannot be shared through DLPack: {cause}") from cause

    def capsule(self, array: Any, stream: int, is_written: bool) -> object:
        has_streams = array.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
        ordering = {"stream": stream} if has_streams else {}
        try:
            return array.__dlpack__(**ordering, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            return array.__dlpack__(**ordering)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A new contiguous array of the kind of `like`, on its device."""
        if hasattr(like, "__array_namespace__"):
            space = like.__array_namespace__()
            return space.empty(shape, dtype=getattr(space, DTYPE_NAMES[dtype]), device=like.device)
        if like.__dlpack_device__()[0] == _CPU:
            with contextlib.suppress(ImportError):
                return _library(NumPy).empty(like, shape, dtype)
        raise TypeError(f"ptxrt cannot make a new {type(like).__name__}; pass one as out=")


class NumPy(Library):
    def __init__(self) -> None:
        self.numpy = importlib.import_module("numpy")

    def capsule(self, array: Any, stream: int, is_written: bool) -> object:
        if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
            return _native.relabel_as_bf16(self.capsule(array.view("u2"), stream, is_written))
        if hasattr(array, "mask"):
            raise BufferError("a masked array would lose its mask; fill it first")
        if not array.flags.writeable:
            if is_written:
                raise BufferError("it is written, but is read-only")
            # Before 2.1, NumPy exports no read-only array.
            interface = array.__array_interface__
            interface["data"] = (interface["data"][0], False)
            array = self.numpy.asarray(
                types.SimpleNamespace(__array_interface__=interface, base=array)
            )
        return array.__dlpack__()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.numpy.empty(shape, _numpy_dtype(dtype))


class CuPy(Library):
    def __init__(self) -> None:
        self.cupy = cupy = importlib.import_module("cupy")
        self.current_stream = lambda device: cupy.cuda.get_current_stream(device).ptr

    def capsule(self, array: Any, stream: int, is_written: bool) -> object:
        if stream < 0:
            return array.__dlpack__(stream=stream)
        with array.device:  # CuPy orders the stream after that of the current device
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, _numpy_dtype(dtype))


class PyTorch(Library):
    def __init__(self) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.dtypes = {short: getattr(torch, long, None) for short, long in DTYPE_NAMES.items()}
        self.check = self._check
        self.mark_written = torch.autograd.graph.increment_version
        self.empty_like = torch.empty_like
        self.current_stream = lambda device: torch.cuda.current_stream(device).cuda_stream

    def _check(self, name: str, tensor: Any) -> None:
        if tensor.requires_grad and self.torch.is_grad_enabled():
            raise InvalidError(
                f"{name!r} requires grad, and this function records none; use ptxrt.torch, "
                "or detach() the tensor, or call under torch.no_grad()"
            )
        if tensor.is_neg():
            raise InvalidError(f"{name!r} is lazily negated; call resolve_neg() on it")

    def capsule(self, array: Any, stream: int, is_written: bool) -> object:
        if not array.is_cuda:
            return array.detach().__dlpack__()
        with self.torch.cuda.device(array.device):
            return array.detach().__dlpack__(stream=stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[dtype])


_KNOWN = {("numpy", "ndarray"): NumPy, ("cupy", "ndarray"): CuPy, ("torch", "Tensor"): PyTorch}


@functools.cache
def _library(kind: type[Library]) -> Library:
    return kind()


def library_of(name: str, array_type: type) -> Library:
    for base in array_type.__mro__:
        if known := _KNOWN.get((base.__module__.partition(".")[0], base.__name__)):
            return _library(known)
    if not hasattr(array_type, "__dlpack__"):
        raise TypeError(
            f"{name!r} takes an array with __dlpack__(), such as NumPy's, PyTorch's or CuPy's, "
            f"not {array_type.__name__}"
        )
    return Library()  # one for each type, since each may have streams of its own
