"""The softmax family and bias-add as PyTorch custom ops, with gradients.

They work under torch.compile and in CUDA graphs. Each function takes the arguments of the kernel of
its name. CPU tensors run only with device="emulator", and their gradients then run there too.
"""

from torch import Tensor

from ._torch_ops import OPS as _OPS

__all__ = ["bias_add", "causal_softmax", "log_softmax", "softmax"]


def softmax(
    x: Tensor,
    *,
    axis: int = -1,
    scale: float = 1.0,
    softcap: float | None = None,
    dead_rows: str = "nan",
    mask: Tensor | None = None,
    sink: Tensor | None = None,
    lengths: Tensor | None = None,
    row_scale: Tensor | None = None,
    device: str | None = None,
) -> Tensor:
    """Softmax, differentiable in x, mask, sink and row_scale."""
    return _OPS.softmax.default(
        x, axis, scale, mask, sink, lengths, row_scale, softcap, dead_rows, device
    )


def log_softmax(
    x: Tensor,
    *,
    axis: int = -1,
    scale: float = 1.0,
    softcap: float | None = None,
    dead_rows: str = "nan",
    mask: Tensor | None = None,
    sink: Tensor | None = None,
    lengths: Tensor | None = None,
    row_scale: Tensor | None = None,
    device: str | None = None,
) -> Tensor:
    """The logarithm of softmax, differentiable in x, mask, sink and row_scale."""
    return _OPS.log_softmax.default(
        x, axis, scale, mask, sink, lengths, row_scale, softcap, dead_rows, device
    )


def causal_softmax(
    x: Tensor,
    *,
    scale: float = 1.0,
    align: str | None = None,
    seq_len: int | None = None,
    window: int | None = None,
    softcap: float | None = None,
    dead_rows: str = "one_hot",
    mask: Tensor | None = None,
    sink: Tensor | None = None,
    lengths: Tensor | None = None,
    device: str | None = None,
) -> Tensor:
    """Softmax over the columns up to each row's own, differentiable in x, mask and sink."""
    return _OPS.causal_softmax.default(
        x, scale, align, mask, sink, lengths, seq_len, window, softcap, dead_rows, device
    )


def bias_add(x: Tensor, bias: Tensor, *, axis: int = -1, device: str | None = None) -> Tensor:
    """Adds the bias along an axis, differentiable in both."""
    return _OPS.bias_add.default(x, bias, axis, device)
