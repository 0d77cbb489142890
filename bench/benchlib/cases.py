"""The cases that speed is judged on, and the ptxrt call that each stands for."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

BENCH = Path(__file__).resolve().parents[1]
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
SWEPT_WIDTHS, WIDEST, SWEPT_ELEMENTS = 200, 1_000_000, 1 << 27


class Op(NamedTuple):
    kernel: str
    inputs: tuple[str, ...] = ("x",)  # "bias" and "mask" are vectors along the axis
    attributes: tuple[tuple[str, str | float], ...] = ()


OPS = {
    "softmax": Op("softmax"),
    "log_softmax": Op("log_softmax"),
    "causal_softmax": Op("causal_softmax"),
    "bias_add": Op("bias_add", ("x", "bias")),
    "sum": Op("reduce_sum"),
    "max": Op("reduce_max"),
    "l2norm": Op("reduce_l2norm"),
    "masked_causal_softmax": Op("causal_softmax", ("x", "mask"), (("scale", 0.125),)),
    "bias_gelu_residual": Op("bias_add", ("x", "bias", "residual"), (("activation", "gelu"),)),
    "softmax_backward": Op("softmax_backward", ("y", "dy")),
    "log_softmax_backward": Op("log_softmax_backward", ("y", "dy")),
}


class Case(NamedTuple):
    """A contiguous [outer, axis, inner] tensor, with the op along its middle axis."""

    op: str
    dtype: str
    outer: int
    axis: int
    inner: int = 1
    is_latency: bool = False

    def __str__(self) -> str:
        return ",".join(map(str, self[:5]))

    @property
    def kernel(self) -> str:
        return OPS[self.op].kernel

    @property
    def is_reduction(self) -> bool:
        return self.kernel.startswith("reduce_")

    @property
    def is_causal(self) -> bool:
        return self.kernel == "causal_softmax"

    @property
    def size(self) -> str:
        return f"{self.outer}x{self.axis}" + (f"x{self.inner}" if self.inner > 1 else "")

    @property
    def elements(self) -> int:
        return self.outer * self.axis * self.inner

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs, by name. Causal rows are stacked square matrices."""
        whole = (self.outer, self.axis, self.inner)[: 2 if self.inner == 1 else 3]
        if self.is_causal:
            whole = (self.outer // self.axis, self.axis, self.axis)
        return {n: (self.axis,) if n in ("bias", "mask") else whole for n in OPS[self.op].inputs}

    @property
    def attributes(self) -> dict[str, str | float]:
        return dict(OPS[self.op].attributes) | ({} if self.is_causal else {"axis": 1})

    @property
    def least_bytes(self) -> int:
        """Each needed input element read once, and each output element written once."""
        live = self.outer * (self.axis + 1) // 2 if self.is_causal else self.elements
        read = sum(self.axis if len(shape) == 1 else live for shape in self.shapes.values())
        written = self.outer * self.inner if self.is_reduction else self.elements
        return (read + written) * ELEMENT_BYTES[self.dtype]

    def reduced(self, elements: int) -> "Case":
        """About that many elements, or as few as keep the case's character."""
        if self.elements <= elements:
            return self
        if self.is_reduction and self.axis > 1024 * self.outer:
            return self._replace(axis=max(1, self.axis * elements // self.elements // 64) * 64)
        step = self.axis if self.is_causal else 1
        outer = max(1, self.outer * elements // self.elements // step) * step
        inner = min(self.inner, max(1, elements // self.axis // 1024) * 1024)
        return self._replace(outer=outer, inner=inner)


def read_cases(name: str) -> list[Case]:
    with open(BENCH / name, newline="") as file:
        return [
            Case(op, dtype, int(outer), int(axis), int(inner), kind == "latency")
            for op, dtype, outer, axis, inner, kind, _ in list(csv.reader(file))[1:]
        ]


def swept_widths() -> list[int]:
    """Each power of two and the width just past it, where tilings change; then even steps."""
    widths = {2**power + past for power in range(1, 20) for past in (0, 1)} | {WIDEST}
    steps = SWEPT_WIDTHS - len(widths)
    for step in range(steps):
        width = round(6 * (WIDEST / 6) ** (step / steps))
        while width in widths:
            width += 1
        widths.add(width)
    return sorted(widths)


def width_cases() -> list[Case]:
    return [
        Case("softmax", dtype, SWEPT_ELEMENTS // width, width)
        for dtype in ("f32", "bf16")
        for width in swept_widths()
    ]


LISTS = {
    "suite": read_cases("suite.csv"),
    "widths": width_cases(),
    "fused": read_cases("fused.csv"),
}


def select(cases: Iterable[Case], pattern: str, part: str = "1/1") -> list[Case]:
    """Those whose "op,dtype,outer,axis,inner" matches, dealt out into parts."""
    numbers = re.fullmatch(r"(\d+)/(\d+)", part)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise SystemExit(f"--part takes I/N, such as 1/3, not {part!r}")
    try:
        matching = [case for case in cases if re.search(pattern, str(case))]
    except re.error as cause:
        raise SystemExit(f"--only takes a regular expression: {cause}") from None
    if chosen := matching[int(numbers[1]) - 1 :: int(numbers[2])]:
        return chosen
    raise SystemExit(f"no case matches {pattern!r} in part {part}")
