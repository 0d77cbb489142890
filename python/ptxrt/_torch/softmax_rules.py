"""The softmax family's gradients. A plain softmax's is one call of its backward kernel."""

import math

import torch
from torch import Tensor

from .autograd import Arguments, Rule, Saved, Tensors, compute_dtype

_OPS = torch.ops.ptxrt
_SOFTMAX = (
    "Tensor x, int axis=-1, float scale=1., Tensor? mask=None, Tensor? sink=None, "
    "Tensor? lengths=None, Tensor? row_scale=None, float? softcap=None, str dead_rows='nan', "
    "str? run_on=None"
)
_CAUSAL = (
    "Tensor x, float scale=1., str? align=None, Tensor? mask=None, Tensor? sink=None, "
    "Tensor? lengths=None, SymInt? seq_len=None, SymInt? window=None, float? softcap=None, "
    "str dead_rows='one_hot', str? run_on=None"
)
_BACKWARD = "Tensor y, Tensor dy, int axis=-1, float scale=1., str? run_on=None"


def _call_forward(saved: Saved, suffix: str = "") -> Tensor:
    name = "causal_softmax" if "align" in saved.arguments else "softmax"
    return getattr(_OPS, name + suffix)(*saved.arguments.values())


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(compute_dtype(tensor.dtype))


def _has_bool_mask(arguments: Arguments) -> bool:
    return arguments.get("mask") is not None and arguments["mask"].dtype == torch.bool


def _everything(arguments: Arguments) -> set[str]:
    return {"out", "lse", *arguments}


def _softmax_needs(arguments: Arguments) -> set[str]:
    """Unless the gradient depends on x, it is not kept, and its memory can go."""
    if any(arguments.get(word) is not None for word in ("softcap", "sink", "row_scale")):
        return _everything(arguments)
    return {"out", "lengths", *["mask"] * _has_bool_mask(arguments)}


def _through_logits(saved: Saved, d_logit: Tensor) -> Tensors:
    """Undoes logit = softcap * tanh(scale * row_scale * x / softcap) + mask."""
    x, row_scale, softcap = (saved.arguments.get(w) for w in ("x", "row_scale", "softcap"))
    scale = saved.arguments["scale"]
    factor = scale if row_scale is None else scale * _widened(row_scale)
    found = {"mask": d_logit}
    d_scaled = d_logit
    if softcap is not None:
        # Hidden columns may hold NaN. A live NaN has spoilt d_logit already.
        slope = 1 - torch.tanh(_widened(x) * factor / softcap).square()
        d_scaled = d_logit * slope.nan_to_num(0.0)
    if "row_scale" in saved.wanted:
        found["row_scale"] = scale * d_scaled * _widened(x).nan_to_num(0.0, 0.0, 0.0)
    return found | {"x": d_scaled * factor}


def _sink_share(sink: Tensor, lse: Tensor) -> Tensor:
    return torch.exp(sink - lse.masked_fill(lse == -math.inf, 0))


def _through_softmax(saved: Saved, dy: Tensor, is_log: bool) -> Tensors:
    op = _OPS.log_softmax_backward if is_log else _OPS.softmax_backward
    arguments, y = saved.arguments, saved.outputs["out"]
    is_linear = arguments["softcap"] is None and arguments.get("row_scale") is None
    if is_linear and "mask" not in saved.wanted:
        found = {"x": op(y, dy, saved.axis, arguments["scale"], arguments["run_on"])}
    else:
        found = _through_logits(saved, op(y, dy, saved.axis, 1.0, arguments["run_on"]))
    if "sink" in saved.wanted:
        pull = (_widened(dy) if is_log else _widened(dy) * y).sum(saved.axis, keepdim=True)
        found["sink"] = -_sink_share(arguments["sink"], _call_forward(saved, "_lse")) * pull
    return found


def _softmax(saved: Saved, dy: Tensor) -> Tensors:
    return _through_softmax(saved, dy, is_log=False)


def _log_softmax(saved: Saved, dy: Tensor) -> Tensors:
    hides = saved.arguments["lengths"] is not None or _has_bool_mask(saved.arguments)
    if hides or saved.arguments["dead_rows"] != "nan":
        dy = dy.masked_fill(saved.outputs["out"] == -math.inf, 0)  # those outputs are constants
    return _through_softmax(saved, dy, is_log=True)


def _lse(saved: Saved, d_lse: Tensor) -> Tensors:
    found = _through_logits(saved, _call_forward(saved) * d_lse)
    if "sink" in saved.wanted:
        found["sink"] = _sink_share(saved.arguments["sink"], saved.outputs["lse"]) * d_lse
    return found


def _softmax_backward(saved: Saved, d_dx: Tensor) -> Tensors:
    y, dy, axis, scale, run_on = saved.arguments.values()
    centred = dy - (y * dy).sum(axis, keepdim=True)
    return {
        "y": scale * (d_dx * centred - dy * (y * d_dx).sum(axis, keepdim=True)),
        "dy": _OPS.softmax_backward(y, d_dx, axis, scale, run_on),
    }


def _log_softmax_backward(saved: Saved, d_dx: Tensor) -> Tensors:
    y, dy, axis, scale, _ = saved.arguments.values()
    weighted = d_dx * y.exp()
    return {
        "y": -scale * weighted * dy.sum(axis, keepdim=True),
        "dy": scale * (d_dx - weighted.sum(axis, keepdim=True)),
    }


# An op NAME_lse gives the lse of the kernel NAME alone; the gradient of a sink needs it.
RULES = {
    "softmax": Rule("softmax", _SOFTMAX, _softmax, _softmax_needs),
    "log_softmax": Rule("log_softmax", _SOFTMAX, _log_softmax, _softmax_needs),
    "causal_softmax": Rule("causal_softmax", _CAUSAL, _softmax, _softmax_needs),
    "softmax_lse": Rule("softmax", _SOFTMAX, _lse, _everything, ("lse",)),
    "causal_softmax_lse": Rule("causal_softmax", _CAUSAL, _lse, _everything, ("lse",)),
    "softmax_backward": Rule("softmax_backward", _BACKWARD, _softmax_backward, set),
    "log_softmax_backward": Rule("log_softmax_backward", _BACKWARD, _log_softmax_backward, set),
}
