"""From the rule of an op's gradient to a function that autograd and torch.func can follow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import kernel
from .._errors import UnsupportedError
from .storage import checked

Arguments = dict[str, Any]
Tensors = dict[str, Tensor]


class Saved(NamedTuple):
    arguments: Arguments  # a tensor that was not kept is None
    outputs: Tensors  # those that were kept
    wanted: dict[str, tuple[Any, Any]]  # the shape and dtype of each input that needs a gradient

    @property
    def axis(self) -> int:
        return int(self.arguments.get("axis", -1))

    def pick(self, *words: str) -> Arguments:
        return {word: self.arguments[word] for word in words if word in self.arguments}


class Rule(NamedTuple):
    kernel: str
    #: As in an op's schema. PyTorch takes "device" for a torch.device, so that is spelt `run_on`.
    arguments: str
    #: Takes each result's gradient, which may be None if there are several. Gives at least the
    #: wanted gradients, which may have broadcast axes and any float dtype.
    backward: Callable[..., Tensors]
    #: The arguments and outputs whose values `backward` will need.
    needs: Callable[[Arguments], set[str]]
    #: The kernel's outputs that the op gives, in schema order. "out" is the first, by any name.
    results: tuple[str, ...] = ("out",)
    #: Later outputs, for `backward` alone.
    statistics: tuple[str, ...] = ()


def asking_for(outputs: tuple[str, ...]) -> Arguments:
    return {"out": False} | dict.fromkeys(outputs, True)


def compute_dtype(dtype: Any) -> Any:
    return torch.float64 if dtype == torch.float64 else torch.float32


def held_beside(x: Tensor, word: str, operand: Tensor | None) -> Tensor | None:
    """Kernels take a parameter in x's dtype or in f32, and GLU's `up` only in x's."""
    if operand is None or not operand.is_floating_point():
        return operand
    if operand.dtype == x.dtype or (operand.dtype == torch.float32 and word != "up"):
        return operand
    return checked(word, operand).to(x.dtype if word == "up" else compute_dtype(x.dtype))


def run_kernel(name: str, arguments: Arguments, **more: Any) -> Any:
    keywords = arguments | more
    return kernel(name)(device=keywords.pop("run_on"), **keywords)


class _LastDerivative(torch.autograd.Function):  # type: ignore[misc]
    """torch.func.grad records every backward pass, so the refusal must wait until that is used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(name: str, words: str, *values: Any) -> Any:
        return run_kernel(name, dict(zip(words.split(), values, strict=True)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.kernel = inputs[0]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise UnsupportedError(f"{ctx.kernel} has no gradient, so its op has no second derivative")


def run_backward_kernel(name: str, arguments: Arguments, **more: Any) -> Any:
    """For a kernel that has no gradient of its own."""
    keywords = arguments | more
    if torch.is_grad_enabled():
        return _LastDerivative.apply(name, " ".join(keywords), *keywords.values())
    return run_kernel(name, keywords)


def _summed_to(gradient: Tensor, shape: Any, dtype: Any) -> Tensor:
    """An f32 parameter's gradient is not rounded to the activations' half type on the way."""
    if gradient.shape != shape:
        gradient = gradient.to(torch.promote_types(gradient.dtype, dtype)).sum_to_size(shape)
    return gradient.to(dtype)


def differentiable(name: str, words: list[str], rule: Rule) -> Callable[..., Any]:
    """A function of all the arguments, by position, that gives the results."""
    result_count, output_words = len(rule.results), rule.results + rule.statistics
    asked_outputs = asking_for(output_words)

    def forward(*values: Any) -> tuple[Tensor, ...]:
        outputs = run_kernel(rule.kernel, dict(zip(words, values, strict=True)), **asked_outputs)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        arguments = dict(zip(words, inputs, strict=True))
        tensors = {word: value for word, value in arguments.items() if isinstance(value, Tensor)}
        needed, outputs = rule.needs(arguments), dict(zip(output_words, output, strict=True))
        kept = {word: t for word, t in (tensors | outputs).items() if word in needed}
        ctx.save_for_backward(*kept.values())
        ctx.mark_non_differentiable(*output[result_count:])
        ctx.kept_words = list(kept)
        ctx.layouts = {word: (t.shape, t.dtype) for word, t in tensors.items()}
        ctx.others = {word: None if word in tensors else arguments[word] for word in words}

    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(gradient is None for gradient in incoming[:result_count]):
            return (None,) * len(words)
        kept = zip(ctx.kept_words, ctx.saved_tensors, strict=True)
        values = ctx.others | {word: checked(word, tensor) for word, tensor in kept}
        outputs = {word: values.pop(word) for word in output_words if word in values}
        asked = zip(words, ctx.needs_input_grad, strict=True)
        wanted = {word: ctx.layouts[word] for word, is_wanted in asked if is_wanted}
        gradients = [g if g is None else checked("dy", g) for g in incoming[:result_count]]
        found = rule.backward(Saved(values, outputs, wanted), *gradients)
        if missing := wanted.keys() - found.keys():
            raise UnsupportedError(f"{name} has no gradient for {min(missing)!r}; detach() it")
        return tuple(_summed_to(found[w], *wanted[w]) if w in wanted else None for w in words)

    def forward_and_save(ctx: Any, *values: Any) -> tuple[Tensor, ...]:
        outputs = forward(*values)
        save(ctx, values, outputs)
        ctx.set_materialize_grads(False)  # not in save(): PyTorch 2.4 cannot vmap a None
        return outputs

    def jvp(*_: Any) -> Any:
        raise UnsupportedError(f"{name} has no rule for forward mode")

    def function_with(**methods: Callable[..., Any]) -> Any:
        members = {"backward": backward, "jvp": jvp, **methods}
        static = {word: staticmethod(method) for word, method in members.items()}
        return type(name, (torch.autograd.Function,), {"generate_vmap_rule": True, **static})

    # torch.func needs setup_context, with which PyTorch inspects a signature on every call.
    transformable = function_with(forward=forward, setup_context=save)
    quick = function_with(forward=forward_and_save)

    def apply(*values: Any) -> Any:
        function = transformable if torch._C._are_functorch_transforms_active() else quick
        outputs = function.apply(*values)
        return outputs[:result_count] if result_count > 1 else outputs[0]

    return apply
