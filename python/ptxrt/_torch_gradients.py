"""The gradients of torch.ops.ptxrt. A plain softmax's is one call of its backward kernel.

Each function gives at least the wanted gradients, which its caller sums over broadcast axes.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

_OPS = torch.ops.ptxrt


class Saved(NamedTuple):
    arguments: dict[str, Any]  # a tensor that was not kept is None
    result: Tensor
    wanted: dict[str, tuple[Any, Any]]  # the shape and dtype of each input that needs a gradient

    @property
    def axis(self) -> int:
        return int(self.arguments.get("axis", -1))

    def call_forward(self, suffix: str = "") -> Tensor:
        name = "causal_softmax" if "align" in self.arguments else "softmax"
        return getattr(_OPS, name + suffix)(*self.arguments.values())


def compute_dtype(dtype: Any) -> Any:
    return torch.float64 if dtype == torch.float64 else torch.float32


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(compute_dtype(tensor.dtype))


def _has_bool_mask(arguments: dict[str, Any]) -> bool:
    return arguments.get("mask") is not None and arguments["mask"].dtype == torch.bool


def everything(arguments: dict[str, Any]) -> set[str]:
    return {"result", *arguments}


def softmax_needs(arguments: dict[str, Any]) -> set[str]:
    """Unless the gradient depends on x, it is not kept, and its memory can go."""
    if any(arguments.get(word) is not None for word in ("softcap", "sink", "row_scale")):
        return everything(arguments)
    return {"result", "lengths", *["mask"] * _has_bool_mask(arguments)}


def _through_logits(saved: Saved, d_logit: Tensor) -> dict[str, Tensor]:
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


def _through_softmax(saved: Saved, dy: Tensor, is_log: bool) -> dict[str, Tensor]:
    op = _OPS.log_softmax_backward if is_log else _OPS.softmax_backward
    arguments, y = saved.arguments, saved.result
    is_linear = arguments["softcap"] is None and arguments.get("row_scale") is None
    if is_linear and "mask" not in saved.wanted:
        found = {"x": op(y, dy, saved.axis, arguments["scale"], arguments["run_on"])}
    else:
        found = _through_logits(saved, op(y, dy, saved.axis, 1.0, arguments["run_on"]))
    if "sink" in saved.wanted:
        pull = (_widened(dy) if is_log else _widened(dy) * y).sum(saved.axis, keepdim=True)
        found["sink"] = -_sink_share(arguments["sink"], saved.call_forward("_lse")) * pull
    return found


def softmax(saved: Saved, dy: Tensor) -> dict[str, Tensor]:
    return _through_softmax(saved, dy, is_log=False)


def log_softmax(saved: Saved, dy: Tensor) -> dict[str, Tensor]:
    hides = saved.arguments["lengths"] is not None or _has_bool_mask(saved.arguments)
    if hides or saved.arguments["dead_rows"] != "nan":
        dy = dy.masked_fill(saved.result == -math.inf, 0)  # those outputs are constants
    return _through_softmax(saved, dy, is_log=True)


def lse(saved: Saved, d_lse: Tensor) -> dict[str, Tensor]:
    found = _through_logits(saved, saved.call_forward() * d_lse)
    if "sink" in saved.wanted:
        found["sink"] = _sink_share(saved.arguments["sink"], saved.result) * d_lse
    return found


def softmax_backward(saved: Saved, d_dx: Tensor) -> dict[str, Tensor]:
    y, dy, axis, scale, run_on = saved.arguments.values()
    centred = dy - (y * dy).sum(axis, keepdim=True)
    return {
        "y": scale * (d_dx * centred - dy * (y * d_dx).sum(axis, keepdim=True)),
        "dy": _OPS.softmax_backward(y, d_dx, axis, scale, run_on),
    }


def log_softmax_backward(saved: Saved, d_dx: Tensor) -> dict[str, Tensor]:
    y, dy, axis, scale, _ = saved.arguments.values()
    weighted = d_dx * y.exp()
    return {
        "y": -scale * weighted * dy.sum(axis, keepdim=True),
        "dy": scale * (d_dx - weighted.sum(axis, keepdim=True)),
    }


def bias_add(saved: Saved, dy: Tensor) -> dict[str, Tensor]:
    found = {"x": dy}
    if "bias" in saved.wanted:
        others = [axis for axis in range(dy.dim()) if axis != saved.axis % dy.dim()]
        found["bias"] = dy.sum(others, dtype=saved.wanted["bias"][1]) if others else dy
    return found
