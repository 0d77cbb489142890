"""A case's tensors, its expression in PyTorch, and the check of a result against float64."""

import functools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from .cases import Case

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
ROTATED_BYTES = 512 << 20  # ten times an H100's L2
CHECKED_AT_ONCE = 1 << 25  # elements, which bounds the memory of the float64 reference
Inputs = dict[str, Tensor]


def _causal_softmax(x: Tensor) -> Tensor:
    column = torch.arange(x.shape[-1], device=x.device)
    return x.masked_fill(column > column[:, None], -math.inf).softmax(-1)


# As a PyTorch user writes each op. The backward ones are what autograd calls.
EXPRESSIONS: dict[str, Callable[..., Tensor]] = {
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "causal_softmax": _causal_softmax,
    "bias_add": lambda x, bias: x + (bias if x.dim() == 2 else bias[:, None]),
    "sum": lambda x: x.sum(1),
    "max": lambda x: x.amax(1),
    "l2norm": lambda x: torch.linalg.vector_norm(x, dim=1),
    "masked_causal_softmax": lambda x, mask: _causal_softmax(torch.add(mask, x, alpha=0.125)),
    "bias_gelu_residual": lambda x, bias, residual: torch.nn.functional.gelu(x + bias) + residual,
    "softmax_backward": lambda y, dy: torch._softmax_backward_data(dy, y, 1, y.dtype),
    "log_softmax_backward": lambda y, dy: torch._log_softmax_backward_data(dy, y, 1, y.dtype),
}
# What an error is relative to, where that is not the result: the sum of its terms' sizes.
SIZES: dict[str, Callable[..., Tensor]] = {
    "log_softmax": lambda x: 1 + x.log_softmax(1).abs(),
    "sum": lambda x: x.abs().sum(1),
    "bias_gelu_residual": lambda x, bias, residual: x.abs() + bias.abs() + residual.abs(),
    "softmax_backward": lambda y, dy: y * (dy.abs() + (y * dy).abs().sum(1, keepdim=True)),
    "log_softmax_backward": lambda y, dy: dy.abs() + y.exp() * dy.abs().sum(1, keepdim=True),
}


class Workload:
    """`copies` holds the sets of inputs that launches rotate through."""

    def __init__(self, case: Case, memory: str) -> None:
        self.case, self.memory, self.dtype = case, memory, DTYPES[case.dtype]
        torch.manual_seed(0)
        count = 1 if case.is_latency else 2
        if memory != "cpu" and not case.is_latency:
            count = min(64, max(count, math.ceil(ROTATED_BYTES / case.least_bytes)))
        self.copies = [{name: self._input(name) for name in case.shapes} for _ in range(count)]

    def _input(self, name: str) -> Tensor:
        # With a mean of 1, a sum that misses some of its terms is out by their share.
        values = torch.empty(self.case.shapes[name], dtype=self.dtype, device=self.memory)
        values.normal_(1, 3)
        if name == "mask":  # the last eighth is padding
            values.zero_()[len(values) - len(values) // 8 :] = -math.inf
        if name == "y":
            return values.log_softmax(1) if "log" in self.case.op else values.softmax(1)
        return values

    def new_output(self) -> Tensor:
        shape = next(iter(self.case.shapes.values()))
        shape = (shape[0], *shape[2:]) if self.case.is_reduction else shape
        return torch.empty(shape, dtype=self.dtype, device=self.memory)

    @property
    def tolerance(self) -> float:
        """ptxrt's documented bound: that of the compute type, and one last rounding."""
        single, double = (1e-5, 1e-13) if self.case.is_reduction else (2e-5, 1e-12)
        if self.case.dtype == "f64":
            return double
        return single + (0 if self.case.dtype == "f32" else torch.finfo(self.dtype).eps / 2)

    @functools.cached_property
    def _reference(self) -> list[tuple[Tensor, Tensor]]:
        """Of the first copy, piece by piece: the result, and what errors are relative to."""
        pieces = []
        for inputs in self._widened_pieces():
            right = EXPRESSIONS[self.case.op](**inputs)
            size = SIZES[self.case.op](**inputs) if self.case.op in SIZES else right
            pieces.append((right, size))
        return pieces

    def _widened_pieces(self) -> Iterator[Inputs]:
        inputs = self.copies[0]
        whole = next(iter(inputs.values()))
        step = max(1, CHECKED_AT_ONCE // whole[0].numel())
        for at in range(0, len(whole), step):
            yield {
                n: (t if t.dim() == 1 else t[at : at + step]).double() for n, t in inputs.items()
            }

    def error(self, output: Tensor) -> float:
        """The worst element's relative error, for a result of the first copy; inf for a NaN."""
        limits = torch.finfo(self.dtype)
        # What underflow may cost: f16 rounds to its subnormals, and the others may flush.
        underflow = limits.tiny * (limits.eps / 2 if self.case.dtype == "f16" else 1)
        pieces = output.split([len(right) for right, _ in self._reference])
        worst = []
        for piece, (right, size) in zip(pieces, self._reference, strict=True):
            miss = ((piece.double().view_as(right) - right).abs() - underflow).clamp(min=0)
            worst.append(torch.where(miss == 0, 0, miss / size.abs()).max())
        return float(torch.stack(worst).max().nan_to_num(math.inf, math.inf))
