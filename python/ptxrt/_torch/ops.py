"""Registers torch.ops.ptxrt. Each op is its rule's autograd function, which calls kernel ops."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .._errors import InvalidError
from .._schema import Mode, native_function, schema_of
from . import kernel_ops, layer_rules, softmax_rules  # noqa: F401 (kernel_ops registers itself)
from .autograd import Rule, asking_for, differentiable, held_beside

OPS = torch.ops.ptxrt
_RULES = softmax_rules.RULES | layer_rules.RULES
_PARAMETERS = ("mask", "bias", "residual", "weight", "up", "cos", "sin")
_LIBRARY = torch.library.Library("ptxrt", "DEF")


def _register(name: str, rule: Rule) -> None:
    returns = ", ".join(["Tensor"] * len(rule.results))
    _LIBRARY.define(f"{name}({rule.arguments}) -> ({returns})", tags=(torch.Tag.pt2_compliant_tag,))
    arguments = getattr(OPS, name).default._schema.arguments
    words, defaults = [a.name for a in arguments], [a.default_value for a in arguments]
    parameters = [place for place, word in enumerate(words) if word in _PARAMETERS]
    apply = differentiable(name, words, rule)

    # The dispatcher leaves out the last arguments where they have their defaults.
    def run(*given: Any) -> Any:
        values = [*given, *defaults[len(given) :]]
        for place in parameters:
            values[place] = held_beside(values[0], words[place], values[place])
        return apply(*values)

    _LIBRARY.impl(name, run, "CompositeImplicitAutograd")
    # torch.func follows an autograd function only if it meets that before any of its own layers.
    _LIBRARY.impl(name, run, "FuncTorchDynamicLayerFrontMode")


for _name, _rule in _RULES.items():
    _register(_name, _rule)


@functools.cache
def _shortcut(name: str) -> Callable[..., Any]:
    """The op's kernel, taking the op's arguments. It declines whatever needs the dispatcher."""
    rule, arguments = _RULES[name], getattr(OPS, name).default._schema.arguments
    words = tuple("device" if a.name == "run_on" else a.name for a in arguments)
    if missing := set(words) - schema_of(rule.kernel).shown.keys():
        raise InvalidError(f"no provider of {rule.kernel} takes {min(missing)!r}")
    run = native_function(rule.kernel, Mode.RUN_OR_DECLINE, words)
    return run if rule.results == ("out",) else functools.partial(run, **asking_for(rule.results))


def call(name: str, *values: Any) -> Any:
    """Calls an op on all its arguments. The way round the dispatcher saves most of the cost."""
    if not is_dynamo_compiling():
        try:
            result = _shortcut(name)(*values)
            if result is not NotImplemented:
                return result
        except (InvalidError, TypeError):
            pass  # the op converts dtypes and takes torch.fx's proxies, or else says the same
    return getattr(OPS, name).default(*[str(v) if type(v) is torch.device else v for v in values])
