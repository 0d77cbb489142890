"""Softmax, bias-add and reductions on NVIDIA GPUs, for any array that speaks DLPack.

Each kernel of each plugin is a function here, made from the plugin's own schema:

    ptxrt.softmax(x, scale=0.5)
    ptxrt.reduce_sum(x, axis=0, out=totals)
    ptxrt.softmax(numpy_array, device="emulator")

kernels() lists them, and help() describes each. ptxrt.torch has PyTorch ops with gradients.
"""

import os as _os
from collections.abc import Callable as _Callable
from typing import Any as _Any
from typing import NamedTuple as _NamedTuple

from . import _native, _schema
from ._errors import Error, InvalidError, UnsupportedError

__all__ = [
    "Error",
    "InvalidError",
    "Launch",
    "Plan",
    "UnsupportedError",
    "explain",
    "kernel",
    "kernels",
]
__version__: str = _native.version


class Launch(_NamedTuple):
    """One launch of a plan."""

    variant: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    cluster: tuple[int, int, int]
    shared_bytes: int
    ptx: str


class Plan(_NamedTuple):
    """What a call would do. `least_bytes` counts each needed input and each output once."""

    plugin: str
    scratch_bytes: int
    least_bytes: int
    launches: tuple[Launch, ...]


def kernels() -> list[str]:
    """The names of the kernels that are on."""
    return sorted(set(_native.kernel_names()))


def kernel(name: str) -> _Callable[..., _Any]:
    """The function of "kernel", or of one provider's "plugin/kernel"."""
    return _schema.function(name)


def explain(name: str, /, *inputs: _Any, **keywords: _Any) -> Plan:
    """Plans a call of the named kernel, and runs nothing. `device` may be "target:sm_90"."""
    plugin, scratch, least, launches = _schema.function(name, True)(*inputs, **keywords)
    described = (Launch(label.decode(errors="replace"), *rest) for label, *rest in launches)
    return Plan(_os.fsdecode(plugin), scratch, least, tuple(described))


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name.startswith("_") or name == "torch":
        advice = "; import ptxrt.torch first" if name == "torch" else ""
        raise AttributeError(f"module 'ptxrt' has no attribute {name!r}{advice}")
    try:
        globals()[name] = function = kernel(name)
    except Error as cause:
        if cause.status not in ("not_found", "disabled"):
            raise
        raise AttributeError(str(cause)) from None
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *kernels()})
