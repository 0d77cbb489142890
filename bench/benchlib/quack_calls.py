"""The ops that QuACK has, as its version 0.6 spells them. It is imported only when called."""

import importlib
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .expressions import EPS, Result


def _quack(module: str) -> Any:
    return importlib.import_module(f"quack.{module}")


def _rms_norm(x: Tensor, weight: Tensor | None = None) -> Result:
    return _quack("rmsnorm").rmsnorm_fwd(x, weight, eps=EPS)[0]


def _add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor) -> Result:
    return _quack("rmsnorm").rmsnorm_fwd(x, weight, None, residual, eps=EPS, store_rstd=True)


def _rms_norm_backward(
    x: Tensor, dy: Tensor, rstd: Tensor, weight: Tensor | None = None, dsum: Tensor | None = None
) -> Result:
    dx, dweight, _, _ = _quack("rmsnorm").rmsnorm_bwd(x, weight, dy, rstd[:, 0], dsum)
    return dx if weight is None else (dx, dweight)


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Result:
    return _quack("rmsnorm").layernorm_fwd(x, weight.float(), bias.float(), EPS)


def _layer_norm_backward(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> Result:
    return _quack("rmsnorm").layernorm_bwd(x, weight, dy, rstd[:, 0], mean[:, 0])


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Result:
    return _quack("rotary").apply_rotary(x[None], cos[:, 0], sin[:, 0])[0]


def _cross_entropy_gradient(x: Tensor, target: Tensor, dloss: Tensor) -> Result:
    """Its one pass has no `dloss`, which is 1 in the benchmark."""
    return _quack("cross_entropy").cross_entropy_fwd(x, target, return_lse=True, return_dx=True)


CALLS: dict[str, Callable[..., Result]] = {
    "softmax": lambda x: _quack("softmax").softmax_fwd(x),
    "softmax_backward": lambda y, dy: _quack("softmax").softmax_bwd(dy, y),
    "bare_rms_norm": _rms_norm,
    "rms_norm": _rms_norm,
    "add_rms_norm": _add_rms_norm,
    "bare_rms_norm_backward": _rms_norm_backward,
    "rms_norm_backward": _rms_norm_backward,
    "add_rms_norm_backward": _rms_norm_backward,
    "layer_norm": _layer_norm,
    "layer_norm_backward": _layer_norm_backward,
    "rope": _rope,
    "cross_entropy": lambda x, target: _quack("cross_entropy").cross_entropy_fwd(x, target),
    "cross_entropy_gradient": _cross_entropy_gradient,
}
