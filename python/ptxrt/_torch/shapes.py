"""The shapes of a kernel's results, where those of its inputs may be symbolic.

A plugin shapes its outputs from numbers alone. So each symbol gets its example's value, and is then
moved to see which sizes of the outputs follow it. One that moves them in any other way, or that the
plugin does not let move, is fixed at its value, and torch.compile compiles again when it changes.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import SymInt, Tensor

from .._arrays import DTYPE_NAMES
from .._errors import Error, InvalidError
from .._schema import Mode, native_function

DTYPES = {short: getattr(torch, long) for short, long in DTYPE_NAMES.items()}
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES.values())}
_FAR = 1024  # a move this long also shows in a size that is rounded up
_UNKNOWN_SIZE = 24  # for a size that depends on data, and so has no example
_MOST_TIED = 4  # symbols that a plugin needs to be equal

Shapes = dict[str, tuple[torch.dtype, list[Any]]]


def _example(size: Any) -> int:
    if not isinstance(size, SymInt):
        return int(size)
    return _UNKNOWN_SIZE if size.node.hint is None else int(size.node.hint)


class _Call:
    """A call's arguments. Sizes are known by their text, such as "s0" or "576"."""

    def __init__(self, kernel: str, arguments: dict[str, Any]) -> None:
        self.infer_natively = native_function(kernel, Mode.INFER)
        self.arguments = arguments
        self.sizes = {
            str(size): size for v in arguments.values() if isinstance(v, Tensor) for size in v.shape
        }
        self.attributes = {str(v): v for v in arguments.values() if isinstance(v, SymInt)}
        self.sizes |= self.attributes

    def infer(self, moved: dict[str, int]) -> Shapes:
        def value_of(size: Any) -> int:
            return moved.get(str(size), _example(size))

        def described(word: str, value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value_of(value) if isinstance(value, SymInt) else value
            if value.dtype not in _DTYPE_NUMBERS:
                raise InvalidError(f"{word!r} has a dtype that ptxrt does not know: {value.dtype}")
            return _DTYPE_NUMBERS[value.dtype], tuple(map(value_of, value.shape))

        found = self.infer_natively(**{w: described(w, v) for w, v in self.arguments.items()})
        return {word: (DTYPES[dtype], list(shape)) for word, dtype, shape in found}

    def try_moving(self, group: tuple[str, ...], value: int) -> tuple[int, Shapes] | None:
        # An attribute that takes only near values may be an axis, which can change anything.
        is_attribute = any(text in self.attributes for text in group)
        for moved in [value * _FAR] + [value * 2, value // 2, value - 1] * (not is_attribute):
            with contextlib.suppress(Error):
                if abs(moved) > 1:
                    return moved, self.infer(dict.fromkeys(group, moved))
        return None

    def groups(self) -> Iterator[tuple[str, ...]]:
        """Sizes of one value that hold a symbol, the smallest groups first."""
        for count in range(1, _MOST_TIED + 1):
            for group in itertools.combinations(self.sizes, count):
                sizes = [self.sizes[text] for text in group]
                if any(isinstance(s, SymInt) for s in sizes) and len({*map(_example, sizes)}) == 1:
                    yield group


def _followers(before: Shapes, after: Shapes, old: int, new: int) -> list[tuple[str, int]] | None:
    """The outputs' dimensions that went from `old` to `new`, or None if anything else changed."""
    found = []
    for word, (dtype, shape) in before.items():
        if dtype != after[word][0] or len(shape) != len(after[word][1]):
            return None
        for axis, sizes in enumerate(zip(shape, after[word][1], strict=True)):
            if sizes == (old, new):
                found.append((word, axis))
            elif sizes[0] != sizes[1]:
                return None
    return found


def result_shapes(kernel: str, arguments: dict[str, Any]) -> Shapes:
    call = _Call(kernel, arguments)
    examples, shapes = call.infer({}), call.infer({})
    unexplained = {text for text, size in call.sizes.items() if isinstance(size, SymInt)}
    untried = set(call.sizes)
    for group in call.groups():
        size = call.sizes[group[0]]
        moved = untried.issuperset(group) and call.try_moving(group, _example(size))
        if not moved:
            continue
        untried.difference_update(group)
        followers = _followers(examples, moved[1], _example(size), moved[0])
        if followers is not None:
            unexplained.difference_update(group)
            for word, axis in followers:
                shapes[word][1][axis] = size
    for text in unexplained:
        int(call.sizes[text])  # guards on its value
    return shapes
