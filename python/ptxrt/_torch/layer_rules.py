"""The gradients of bias-add, the norms, GLU, RoPE and cross-entropy: one kernel call each."""

import functools

import torch
from torch import Tensor

from .autograd import (
    Arguments,
    Rule,
    Saved,
    Tensors,
    compute_dtype,
    differentiable,
    held_beside,
    run_backward_kernel,
)


def _spread_bias(saved: Saved, d_dbias: Tensor) -> Tensors:
    shape = saved.wanted["dy"][0]
    lengths = [size if axis == saved.axis % len(shape) else 1 for axis, size in enumerate(shape)]
    return {"dy": d_dbias.reshape(lengths).expand(shape)}


# With no activation, dbias is linear in dy, so bias_add can be differentiated again.
_sum_for_bias = differentiable(
    "bias_add_backward",
    ["dy", "axis", "run_on"],
    Rule("bias_add_backward", "", _spread_bias, lambda _: set()),
)


def _bias_add(saved: Saved, dy: Tensor) -> Tensors:
    found = {"x": dy, "residual": dy}
    if saved.arguments["activation"] != "none" and saved.wanted.keys() != {"residual"}:
        given = saved.pick("x", "bias", "axis", "activation", "run_on")
        dbias, dx = run_backward_kernel("bias_add_backward", given, dy=dy, dx=True)
        return found | {"x": dx, "bias": dbias}
    if "bias" in saved.wanted:
        found["bias"] = _sum_for_bias(dy, saved.axis, saved.arguments["run_on"])
    return found


def _norm(kernel: str, saved: Saved, dy: Tensor | None, dsum: Tensor | None = None) -> Tensors:
    x: Tensor = saved.outputs["sum"] if "sum" in saved.outputs else saved.arguments["x"]
    given = saved.pick("weight_offset", "run_on")
    given |= {w: t.to(compute_dtype(x.dtype)) for w, t in saved.outputs.items() if w != "sum"}
    totals = [word for word in ("weight", "bias") if word in saved.wanted]
    outputs = run_backward_kernel(
        f"{kernel}_backward",
        given | {f"d{word}": True for word in totals},
        x=x,
        dy=torch.zeros_like(x) if dy is None else dy,
        weight=held_beside(x, "weight", saved.arguments["weight"]),
        dsum=dsum,
    )
    found = dict(zip(["x", *totals], outputs if totals else [outputs], strict=True))
    return found | {"residual": found["x"]}


def _norm_rule(kernel: str, has_residual: bool) -> Rule:
    is_centred = kernel == "layer_norm"
    arguments = ["Tensor x", *["Tensor residual"] * has_residual, "Tensor? weight=None"]
    arguments += ["Tensor? bias=None"] * is_centred
    arguments += ["float eps=1e-05", "float weight_offset=0.", "str? run_on=None"]
    sums, statistics = ("sum",) * has_residual, ("mean",) * is_centred + ("rstd",)
    return Rule(
        kernel,
        ", ".join(arguments),
        functools.partial(_norm, kernel),
        lambda _: {"sum" if has_residual else "x", "weight", *statistics},
        ("out", *sums),
        statistics,
    )


def _glu(saved: Saved, dy: Tensor) -> Tensors:
    dx, dup = run_backward_kernel("glu_backward", saved.arguments, dy=dy)
    return {"x": dx, "up": dup}


def _rope(saved: Saved, dy: Tensor) -> Tensors:
    turned_back = saved.arguments | {"x": dy, "inverse": not saved.arguments["inverse"]}
    return {"x": torch.ops.ptxrt.rope.default(**turned_back)}


def _cross_entropy(saved: Saved, dloss: Tensor) -> Tensors:
    _, dx = run_backward_kernel("cross_entropy", saved.arguments, dloss=dloss, dx=True)
    return {"x": dx}


def _bias_add_needs(arguments: Arguments) -> set[str]:
    return set() if arguments["activation"] == "none" else {"x", "bias"}


RULES = {
    "bias_add": Rule(
        "bias_add",
        "Tensor x, Tensor bias, int axis=-1, str? run_on=None, Tensor? residual=None, "
        "str activation='none'",
        _bias_add,
        _bias_add_needs,
    ),
    "rms_norm": _norm_rule("rms_norm", has_residual=False),
    "layer_norm": _norm_rule("layer_norm", has_residual=False),
    "add_rms_norm": _norm_rule("rms_norm", has_residual=True),
    "add_layer_norm": _norm_rule("layer_norm", has_residual=True),
    "glu": Rule(
        "glu",
        "Tensor x, Tensor up, str activation='silu', str? run_on=None",
        _glu,
        set,
    ),
    "rope": Rule(
        "rope",
        "Tensor x, Tensor cos, Tensor sin, Tensor? positions=None, bool interleaved=False, "
        "bool inverse=False, str? run_on=None",
        _rope,
        lambda _: {"cos", "sin", "positions"},
    ),
    "cross_entropy": Rule(
        "cross_entropy",
        "Tensor x, Tensor target, int ignore_index=-100, float label_smoothing=0., "
        "float z_loss=0., float scale=1., float? softcap=None, str? run_on=None",
        _cross_entropy,
        set,
    ),
}
