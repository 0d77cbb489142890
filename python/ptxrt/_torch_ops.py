"""Registers torch.ops.ptxrt: each op's schema, kernel, fake implementation and gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _torch_gradients as gradients
from . import kernel

OPS = torch.ops.ptxrt

_SOFTMAX = (
    "Tensor x, int axis=-1, float scale=1., Tensor? mask=None, Tensor? sink=None, "
    "Tensor? lengths=None, Tensor? row_scale=None, float? softcap=None, str dead_rows='nan'"
)
_CAUSAL = (
    "Tensor x, float scale=1., str? align=None, Tensor? mask=None, Tensor? sink=None, "
    "Tensor? lengths=None, SymInt? seq_len=None, SymInt? window=None, float? softcap=None, "
    "str dead_rows='one_hot'"
)
_BACKWARD = "Tensor y, Tensor dy, int axis=-1, float scale=1."


class _Op(NamedTuple):
    arguments: str
    gradient: Callable[[gradients.Saved, Tensor], dict[str, Tensor]]
    #: The arguments that the gradient will need the values of, and "result" if it needs that.
    needs: Callable[[dict[str, Any]], set[str]]


# An op NAME_lse gives the lse of the kernel NAME alone; the gradient of a sink needs it.
_TABLE = {
    "softmax": _Op(_SOFTMAX, gradients.softmax, gradients.softmax_needs),
    "log_softmax": _Op(_SOFTMAX, gradients.log_softmax, gradients.softmax_needs),
    "causal_softmax": _Op(_CAUSAL, gradients.softmax, gradients.softmax_needs),
    "softmax_lse": _Op(_SOFTMAX, gradients.lse, gradients.everything),
    "causal_softmax_lse": _Op(_CAUSAL, gradients.lse, gradients.everything),
    "softmax_backward": _Op(_BACKWARD, gradients.softmax_backward, set),
    "log_softmax_backward": _Op(_BACKWARD, gradients.log_softmax_backward, set),
    "bias_add": _Op("Tensor x, Tensor bias, int axis=-1", gradients.bias_add, lambda _: set()),
}


def _register_kernel(name: str, names: list[str]) -> None:
    kernel_name = name.removesuffix("_lse")
    wants_lse = kernel_name != name
    outputs = {"out": False, "lse": True} if wants_lse else {}
    keywords = [*names[:-1], "device"]

    # The dispatcher leaves out the last arguments where they have their defaults.
    def run(*values: Any) -> Tensor:
        return kernel(kernel_name)(**dict(zip(keywords, values, strict=False)), **outputs)

    def fake(x: Tensor, *values: Any) -> Tensor:
        if not wants_lse:
            return x.new_empty(x.shape)
        shape = list(x.shape)
        shape[dict(zip(names[1:], values, strict=False)).get("axis", -1)] = 1
        return x.new_empty(shape, dtype=gradients.compute_dtype(x.dtype))

    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"ptxrt::{name}", fake, lib=_LIBRARY)


def _summed_to(gradient: Tensor, shape: Any, dtype: Any) -> Tensor:
    """An f32 parameter's gradient is not rounded to the activations' half type on the way."""
    return gradient.to(torch.promote_types(gradient.dtype, dtype)).sum_to_size(shape).to(dtype)


def _register_gradient(name: str, names: list[str], op: _Op) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        arguments = dict(zip(names, inputs, strict=True))
        tensors = {word: value for word, value in arguments.items() if isinstance(value, Tensor)}
        needed = op.needs(arguments)
        kept = {word: t for word, t in {**tensors, "result": output}.items() if word in needed}
        ctx.save_for_backward(*kept.values())
        ctx.kept_names = list(kept)
        ctx.layouts = {word: (t.shape, t.dtype) for word, t in tensors.items()}
        ctx.others = {word: None if word in tensors else arguments[word] for word in names}

    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        values = ctx.others | dict(zip(ctx.kept_names, ctx.saved_tensors, strict=True))
        result = values.pop("result", None)
        asked = dict(zip(names, ctx.needs_input_grad, strict=False))
        wanted = {word: ctx.layouts[word] for word, is_wanted in asked.items() if is_wanted}
        found = op.gradient(gradients.Saved(values, result, wanted), incoming)
        return tuple(
            _summed_to(found[word], *wanted[word]) if is_wanted else None
            for word, is_wanted in asked.items()
        )

    torch.library.register_autograd(f"ptxrt::{name}", backward, setup_context=save, lib=_LIBRARY)


def _register(name: str, op: _Op) -> None:
    # PyTorch takes an argument called "device" for a torch.device.
    schema = f"{name}({op.arguments}, str? run_on=None) -> Tensor"
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    names = [argument.name for argument in getattr(OPS, name).default._schema.arguments]
    _register_kernel(name, names)
    _register_gradient(name, names, op)


_LIBRARY = torch.library.Library("ptxrt", "DEF")
for _name, _op in _TABLE.items():
    _register(_name, _op)
