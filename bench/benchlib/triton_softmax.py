"""A softmax in Triton, and the tilings that it is tuned over."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from .cases import Case
from .workload import Workload

WIDEST_RESIDENT, NARROWEST_STREAMED = 65536, 16384
PTX_VERSION = 87  # Triton would write that of its own ptxas, which ours may not read


@triton.jit
def resident(
    x: tl.tensor,
    y: tl.tensor,
    rows: tl.constexpr,
    columns: tl.constexpr,
    is_causal: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Holds `height` whole rows, and loads no hidden column."""
    row = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    column = tl.arange(0, width)[None, :]
    inside = (row < rows) & (column < columns)
    loaded = inside
    if is_causal:  # whole vectors, or Triton would load single elements
        loaded = inside & (column < (row % columns // 16 + 1) * 16)
    logits = tl.load(x + row * columns + column, loaded, -float("inf"))
    if logits.dtype != tl.float64:
        logits = logits.to(tl.float32)
    if is_causal:
        logits = tl.where(column <= row % columns, logits, -float("inf"))
    powers = tl.exp(logits - tl.max(logits, 1)[:, None])
    tl.store(y + row * columns + column, powers * (1 / tl.sum(powers, 1))[:, None], inside)


@triton.jit
def streamed(x: tl.tensor, y: tl.tensor, columns: tl.constexpr, width: tl.constexpr) -> None:
    """Reads a row twice, the second time backwards, while its end is still in the cache."""
    start = tl.program_id(0) * columns
    steps: tl.constexpr = (columns + width - 1) // width
    top = tl.full((), -float("inf"), tl.float32)
    total = tl.full((), 0, tl.float32)
    for step in range(steps):
        column = step * width + tl.arange(0, width)
        logits = tl.load(x + start + column, column < columns, -float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(logits, 0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(logits - new_top), 0)
        top = new_top
    for step in range(steps):
        column = (steps - 1 - step) * width + tl.arange(0, width)
        logits = tl.load(x + start + column, column < columns).to(tl.float32)
        tl.store(y + start + column, tl.exp(logits - top) * (1 / total), column < columns)


class Tiling(NamedTuple):
    kernel: Any
    programs: int
    warps: int
    constants: dict[str, int]

    def __str__(self) -> str:
        return f"{self.constants.get('height', 1)}x{self.constants['width']}/{self.warps}"


def tilings(case: Case) -> Iterator[Tiling]:
    if case.op not in ("softmax", "causal_softmax") or case.inner > 1 or case.elements >= 2**31:
        return
    if case.axis <= WIDEST_RESIDENT:
        width = triton.next_power_of_2(case.axis)
        shapes = {
            (max(1, tile // width), min(32, max(tile, width) // (32 * thread_elements)))
            for tile, thread_elements in ((512, 4), (1024, 8), (1024, 32), (2048, 16), (4096, 64))
        }
        for height, warps in sorted(shapes):
            constants = {"rows": case.outer, "columns": case.axis, "is_causal": case.is_causal}
            constants |= {"height": height, "width": width}
            yield Tiling(resident, triton.cdiv(case.outer, height), warps, constants)
    if case.axis >= NARROWEST_STREAMED and not case.is_causal and case.dtype != "f64":
        for width, warps in ((8192, 16), (16384, 32), (32768, 32)):
            yield Tiling(streamed, case.outer, warps, {"columns": case.axis, "width": width})


def compile_for(case: Case, tiling: Tiling, sm: int) -> Any:
    """As a launch on aligned tensors would, but with no GPU."""
    pointer = "*" + case.dtype.replace("f", "fp").replace("bfp", "bf")
    signature = {"x": pointer, "y": pointer} | dict.fromkeys(tiling.constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
    source = triton.compiler.ASTSource(tiling.kernel, signature, tiling.constants, aligned)
    target = triton.backends.compiler.GPUTarget("cuda", sm, 32)
    return triton.compile(source, target, {"num_warps": tiling.warps, "ptx_version": PTX_VERSION})


def caller(work: Workload, tiling: Tiling) -> Callable[[int], Tensor]:
    launch = tiling.kernel[(tiling.programs,)]

    def call(copy: int) -> Tensor:
        y = work.new_output()
        launch(work.copies[copy]["x"], y, **tiling.constants, num_warps=tiling.warps)
        return y

    return call
