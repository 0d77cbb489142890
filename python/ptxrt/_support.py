"""The slow paths that the C module leaves to Python."""

import numbers
import operator
from collections.abc import Iterable
from typing import Any, NoReturn

from ._arrays import DTYPE_NAMES, library_of
from ._errors import Error, InvalidError, UnsupportedError
from ._plugins import more_plugin_files

__all__ = ["fail", "library_of", "more_plugin_files", "plain_attribute", "stream_handle"]

_ERRORS = {error.status: error for error in (InvalidError, UnsupportedError)}
_DTYPE_WORDS = {long: short for short, long in DTYPE_NAMES.items()}


def _error(status: str, message: str) -> Error:
    error = _ERRORS.get(status, Error)(message)
    error.status = status
    return error


def fail(status: str, message: str) -> NoReturn:
    # In a variable here, the error would make a cycle that keeps the caller's arrays alive.
    raise _error(status, message)


def _dtype_word(value: object) -> str | None:
    """Reads numpy.float16, numpy.dtype("float16") and torch.float16 alike."""
    if isinstance(value, type):
        return _DTYPE_WORDS.get(value.__name__)
    if "dtype" in type(value).__name__.lower():
        return _DTYPE_WORDS.get(str(value).rpartition(".")[2])
    return None


def plain_attribute(name: str, value: Any) -> bool | int | float | str | tuple[int, ...]:
    """The built-in value that a NumPy scalar, a dtype or a sequence stands for."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if word := _dtype_word(value):
        return word
    # Reading an array could wait for the GPU, which a call must never do unasked.
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = [None] if hasattr(value, "__dlpack__") else list(value)
        if all(isinstance(i, numbers.Integral) and not isinstance(i, bool) for i in items):
            return tuple(map(operator.index, items))  # type: ignore[arg-type]
    raise TypeError(
        f"{name!r} takes a number, a bool, a word or a list of integers, "
        f"not this {type(value).__name__}"
    )


def stream_handle(stream: Any) -> int:
    """The CUstream of an integer, or of a stream of PyTorch, CuPy or cuda.core."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or not 0 <= handle < 2**63:
        raise TypeError(f"'stream' takes a CUDA stream or its handle, not {stream!r}")
    return handle
