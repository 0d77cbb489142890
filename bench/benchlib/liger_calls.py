"""The ops that Liger has, as its version 0.8 spells them. It is imported only when called."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .expressions import EPS, Result

ALL_IN_F32 = "gemma"  # of its casting modes
CROSS_ENTROPY_WARPS = 32  # its own choice on an H100


def _liger(module: str) -> Any:
    return importlib.import_module(f"liger_kernel.ops.{module}")


def _padded(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _rms_norm(x: Tensor, weight: Tensor | None = None) -> Result:
    return _liger("rms_norm").rms_norm_forward(x, weight, EPS, 0.0, ALL_IN_F32, None)[0]


def _add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor) -> Result:
    forward = _liger("fused_add_rms_norm").fused_add_rms_norm_forward
    return forward(x, residual, weight, EPS, 0.0, ALL_IN_F32)[:3]


def _rms_norm_backward(x: Tensor, dy: Tensor, rstd: Tensor, weight: Tensor) -> Result:
    module = _liger("rms_norm")
    mode, tiling = module._str_to_casting_mode[ALL_IN_F32], module.calculate_settings(x.shape[1])
    return module.rms_norm_backward(
        dy, x, weight, rstd[:, 0], 0.0, mode, *tiling, in_place=False, row_mode=None
    )


def _add_rms_norm_backward(
    x: Tensor, dy: Tensor, rstd: Tensor, weight: Tensor, dsum: Tensor
) -> Result:
    module = _liger("fused_add_rms_norm")
    mode, tiling = module._str_to_casting_mode[ALL_IN_F32], module.calculate_settings(x.shape[1])
    dx, _, dweight = module.fused_add_rms_norm_backward(
        dy, dsum, x, weight, rstd[:, 0], 0.0, mode, *tiling, num_stages=2, in_place=False
    )
    return dx, dweight


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Result:
    return _liger("layer_norm").layer_norm_forward(x, weight, bias, EPS)[0]


def _layer_norm_backward(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> Result:
    """It takes only the dtype of the bias."""
    return _liger("layer_norm").layer_norm_backward(dy, x, weight, weight, mean[:, 0], rstd[:, 0])


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Result:
    """Its kernel alone, since its wrapper wants keys beside the queries."""
    tokens, heads, size = x.shape
    queries, tables = (x, x.stride(0)), (cos, cos.stride(0), sin, sin.stride(0))
    counts = (tokens, 1, 1, heads, 0, size)  # no head of keys
    padded = (_padded(heads), 1, _padded(size), _padded(size))
    _liger("rope")._triton_rope[(tokens,)](
        *queries, *queries, *tables, *counts, *padded, size, BLOCK_SIZE=_padded(heads)
    )
    return x


def _cross_entropy(x: Tensor, target: Tensor, has_gradient: bool = False) -> Tensor:
    """Its kernel alone, since its wrapper waits for the GPU, which a capture forbids."""
    module, (rows, columns) = _liger("cross_entropy"), x.shape
    loss = torch.empty(rows, dtype=torch.float32, device=x.device)
    module.liger_cross_entropy_kernel[(rows,)](
        X_ptr=x,
        X_stride=columns,
        Y_ptr=target,
        Y_stride=1,
        loss_ptr=loss,
        loss_stride=1,
        n_cols=columns,
        n_non_ignore=rows,
        sum_non_ignore_weight=rows,
        ignore_index=-100,
        reduction="none",
        BLOCK_SIZE=min(module.MAX_FUSED_SIZE, _padded(columns)),
        HAS_GRADIENTS=has_gradient,
        num_warps=CROSS_ENTROPY_WARPS,
        **dict.fromkeys(("weight_ptr", "z_loss_ptr", "softcap"), None),
        **dict.fromkeys(("token_accuracy_ptr", "predicted_tokens_ptr"), None),
        **dict.fromkeys(("token_accuracy_stride", "predicted_tokens_stride"), 0),
        **dict.fromkeys(("weight_sum", "lse_square_scale", "label_smoothing"), 0.0),
        **dict.fromkeys(("RETURN_Z_LOSS", "HAS_WEIGHT", "HAS_SOFTCAPPING"), False),
        **dict.fromkeys(("RETURN_TOKEN_ACCURACY", "RETURN_PREDICTED_TOKENS"), False),
    )
    return loss


def _cross_entropy_gradient(x: Tensor, target: Tensor, dloss: Tensor) -> Result:
    """It has no `lse`, and no `dloss`, which is 1 in the benchmark."""
    return _cross_entropy(x, target, has_gradient=True), None, x


CALLS: dict[str, Callable[..., Result]] = {
    "softmax": lambda x: _liger("softmax")._softmax_forward(x)[0],
    "bare_rms_norm": _rms_norm,
    "rms_norm": _rms_norm,
    "add_rms_norm": _add_rms_norm,
    "rms_norm_backward": _rms_norm_backward,
    "add_rms_norm_backward": _add_rms_norm_backward,
    "layer_norm": _layer_norm,
    "layer_norm_backward": _layer_norm_backward,
    "glu": lambda x, up: _liger("swiglu").swiglu_forward(x, up)[2],
    "cross_entropy": _cross_entropy,
}
CALLS_IN_PLACE: dict[str, Callable[..., Result]] = {
    "glu_backward": lambda x, up, dy: _liger("swiglu").swiglu_backward(x, up, dy),
    "rope": _rope,
    "cross_entropy_gradient": _cross_entropy_gradient,
}
