"""From the plugins' schemas to functions with signatures and docstrings."""

import enum
import functools
import keyword
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from . import _native
from ._arrays import DTYPE_NAMES

# The numbers of plugin.h.
_IN, _OUT, _OPTIONAL = 1, 2, 4
_TYPES = ("int", "int or list of int", "float", "bool", "str")
_DEFAULTED, _REQUIRED = 0, 1


class Role(enum.IntEnum):
    SETTING = 0
    ATTRIBUTE = 1
    INPUT = 2
    UPDATED = 3
    OUTPUT = 4
    OPTIONAL_OUTPUT = 5


class Parameter(NamedTuple):
    name: str
    role: Role
    kind: str
    summary: str
    default: str | None = "None"  # as source text; None if there is none

    @property
    def is_positional(self) -> bool:
        return self.default is None and self.role != Role.ATTRIBUTE


SETTINGS = (
    Parameter("device", Role.SETTING, "str", 'Where to run; host arrays need "emulator"'),
    Parameter("stream", Role.SETTING, "stream or int", "The first array's current one if omitted"),
    Parameter("scratch", Role.SETTING, "array", "Working memory, instead of the library's pool"),
)


def _text(summary: bytes | None) -> str:
    return (summary or b"").decode(errors="replace")


def _operands(operands: list[Any]) -> Iterator[Parameter]:
    is_first_output = True
    for name, summary, dtypes, flags in operands:
        kind = "array of " + ", ".join(d for bit, d in enumerate(DTYPE_NAMES) if dtypes >> bit & 1)
        if flags & _IN:
            role = Role.UPDATED if flags & _OUT else Role.INPUT
            yield Parameter(name, role, kind, _text(summary), "None" if flags & _OPTIONAL else None)
        elif is_first_output or not flags & _OPTIONAL:
            omission = ", or False for none" if flags & _OPTIONAL else ""
            yield Parameter(name, Role.OUTPUT, f"output {kind}{omission}", _text(summary))
        else:
            kind = f"output {kind}, or True for a new one"
            yield Parameter(name, Role.OPTIONAL_OUTPUT, kind, _text(summary))
        is_first_output &= not flags & _OUT


def _attributes(attributes: list[Any]) -> Iterator[Parameter]:
    for name, summary, kind, presence, choices, integer, real in attributes:
        default = None if presence == _REQUIRED else "None"
        if presence == _DEFAULTED and math.isfinite(real):
            value = choices[integer] if choices else (integer, integer, real, bool(integer))[kind]
            default = repr(value)
        words = "{" + ", ".join(map(repr, choices)) + "}" if choices else _TYPES[kind]
        yield Parameter(name, Role.ATTRIBUTE, words, _text(summary), default)


def _docstring(name: str, summary: str, shown: dict[str, Parameter]) -> str:
    """The first two lines are how a built-in function gives inspect its signature."""
    positional = [p.name for p in shown.values() if p.is_positional]
    named = [
        word if p.default is None else f"{word}={p.default}"
        for word, p in shown.items()
        if not p.is_positional and not keyword.iskeyword(word)
    ]
    if any(map(keyword.iskeyword, shown)):
        named.append("**others")
    positional = [word + "_" * keyword.iskeyword(word) for word in positional]
    lines = [f"{name}({', '.join([*positional, '*', *named])})", "--", "", f"{summary}.", ""]
    lines += ["Parameters", "----------"]
    for word, p in shown.items():
        lines += [f"{word} : {p.kind}", f"    {p.summary}."]
    outputs = [p.name for p in shown.values() if p.role >= Role.UPDATED]
    lines += ["", "Returns", "-------", ", ".join(outputs)]
    if len(outputs) > 1:
        lines.append("    Those that the call has: one alone, or several as a tuple.")
    return "\n".join(lines)


@functools.cache
def function(name: str, explains: bool = False) -> Callable[..., Any]:
    """Takes the arguments of all the kernel's providers; the last, most general one leads."""
    providers = _native.provider_schemas(name)[::-1]
    own: dict[str, Parameter] = {}
    for _, _, operands, attributes in providers:
        is_extra = bool(own)
        for p in (*_operands(operands), *_attributes(attributes)):
            role = Role.OPTIONAL_OUTPUT if is_extra and p.role == Role.OUTPUT else p.role
            own.setdefault(p.name, p._replace(role=role, default="None") if is_extra else p)

    ordered = sorted(own.values(), key=lambda p: (not p.is_positional, p.role == Role.ATTRIBUTE))
    parameters = [*SETTINGS, *ordered]
    indices = {p.name: i for i, p in enumerate(parameters)}  # a schema's name hides a setting's
    shown = {p.name: p for p in ordered}
    first = next((p for p in ordered if p.role == Role.OUTPUT), None)
    if first and "out" not in own:
        indices["out"] = indices[first.name]
        shown["out"] = first._replace(summary=f"Another name for {first.name}")
    shown |= {p.name: p for p in SETTINGS if p.name not in own}
    return _native.make_function(
        name,
        _docstring(name.rpartition("/")[2], _text(providers[0][1]), shown),
        tuple((p.name, p.role) for p in parameters),
        indices,
        sum(p.is_positional for p in ordered),
        bytes(indices[p.name] for p in own.values() if p.role >= Role.UPDATED),
        explains,
    )
