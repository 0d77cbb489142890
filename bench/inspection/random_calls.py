"""Draws large calls of the kinds in layouts.txt, with other sizes."""

import math
import random
from collections.abc import Callable

ELEMENTS = (1 << 26, 1 << 28)


def _joined(sizes: list[int], separator: str = "x") -> str:
    return separator.join(map(str, sizes))


class Drawing:
    """One call's choices. Each of its kinds gives the call's line."""

    def __init__(self, source: random.Random) -> None:
        self.source = source
        self.dtype = source.choice(("bf16", "bf16", "f16", "f32", "f32"))
        self.elements = self.between(*ELEMENTS)

    def pick(self, *choices: str) -> str:
        return self.source.choice(choices)

    def between(self, least: int, most: int) -> int:
        return round(math.exp(self.source.uniform(math.log(least), math.log(most))))

    def size(self, least: int, most: int) -> int:
        """Users' sizes are powers of two, multiples of 8 or 64, or anything."""
        size = self.between(least, most)
        unit = self.source.choice((1, 1, 8, 64, 1 << size.bit_length() - 1))
        return rounded if (rounded := size // unit * unit) >= least else size

    def large(self, *inner: int) -> list[int]:
        return [max(1, self.elements // math.prod(inner)), *inner]

    def image(self, least_channels: int, most_channels: int, least: int, most: int) -> list[int]:
        side = self.size(least, most)
        return self.large(self.size(least_channels, most_channels), side, side)

    def tensor(self, shape: list[int], strides: list[int] | None = None) -> str:
        return f"{self.dtype}:{_joined(shape)}" + (f"/{_joined(strides, ',')}" if strides else "")

    def view(self, least: int, most: int) -> tuple[str, int]:
        """A matrix that is sliced, misaligned or transposed, and its width."""
        rows, width = shape = self.large(self.size(least, most))
        sliced = self.tensor(shape, [(width // 64 + 1) * 64, 1])
        return self.pick(
            sliced, sliced, self.tensor(shape) + "+1", self.tensor(shape, [1, rows])
        ), width

    def reduction(self) -> str:
        return "reduce_" + self.pick("sum", "sum", "mean", "l2norm", "var", "argmax", "logsumexp")

    def short_rows(self) -> str:
        return f"softmax x={self.tensor(self.large(self.size(2, 256)))}"

    def rows(self) -> str:
        return f"softmax x={self.tensor(self.large(self.size(256, 32768)))}"

    def vocabulary(self) -> str:
        x = self.tensor(self.large(self.size(32000, 270000)))
        option = self.pick("", "", "", " softcap=30", " out_dtype=f32")
        return f"{self.pick('softmax', 'softmax', 'log_softmax')} x={x}{option}"

    def masked(self) -> str:
        heads, width = self.size(4, 16), self.size(49, 2048)
        shape = self.large(heads, width, width)
        mask = self.source.choice(([width], shape[1:], [shape[0], 1, 1, width]))
        mask_dtype = self.pick(self.dtype, self.dtype, "f32")
        return f"softmax x={self.tensor(shape)} mask={mask_dtype}:{_joined(mask)} scale=0.125"

    def classes(self) -> str:
        return f"softmax x={self.tensor(self.image(2, 150, 128, 513))} axis=1"

    def middle_axis(self) -> str:
        x = self.tensor(self.large(self.size(128, 1024), self.size(512, 4096)))
        return f"softmax x={x} axis=1"

    def softmax_view(self) -> str:
        return f"softmax x={self.view(1000, 60000)[0]}"

    def causal(self) -> str:
        width = self.size(64, 4096)
        shape = self.large(width, width)
        mask = f" mask={self.tensor([shape[0], 1, width])} scale=0.125"
        return f"causal_softmax x={self.tensor(shape)}{self.pick('', '', mask)}"

    def backward(self) -> str:
        y = self.tensor(self.large(self.size(1024, 160000)))
        return f"{self.pick('softmax', 'log_softmax')}_backward y={y} dy={y}"

    def bias(self) -> str:
        shape = self.large(self.size(3, 60000))
        x = self.tensor(shape)
        activation = " activation=" + self.pick("gelu", "gelu_tanh", "silu", "relu")
        option = self.pick("", "", activation, activation, f"{activation} residual={x}")
        return f"bias_add x={x} bias={self.tensor(shape[1:])}{option}"

    def channel_bias(self) -> str:
        _, channels, side, _ = shape = self.image(32, 2048, 7, 56)
        last = [channels * side * side, 1, channels * side, channels]
        x = self.tensor(shape, self.source.choice((None, None, None, last)))
        return f"bias_add x={x} bias={self.tensor([channels])} axis=1"

    def bias_view(self) -> str:
        x, width = self.view(1024, 16384)
        return f"bias_add x={x} bias={self.tensor([width])}"

    def whole(self) -> str:
        return f"reduce_{self.pick('sum', 'l2norm')} x={self.tensor([self.elements])}"

    def row_reduction(self) -> str:
        return f"{self.reduction()} x={self.tensor(self.large(self.size(3, 130000)))} axis=1"

    def column_reduction(self) -> str:
        x = self.tensor(self.large(self.size(3, 8192)))
        return f"reduce_{self.pick('sum', 'sum', 'var')} x={x} axis=0"

    def middle_reduction(self) -> str:
        x = self.tensor(self.large(self.size(16, 1024), self.size(64, 1024)))
        return f"reduce_sum x={x} axis=1"

    def channel_reduction(self) -> str:
        x = self.tensor(self.image(3, 2048, 4, 56))
        op = self.pick("sum", "mean", "var")
        return f"reduce_{op} x={x} axis={self.pick('0,2,3', '0,2,3', '2,3')}"

    def class_reduction(self) -> str:
        x = self.tensor(self.image(3, 35, 256, 513))
        return f"reduce_{self.pick('argmax', 'argmax', 'mean')} x={x} axis=1"

    def outer_and_inner(self) -> str:
        return (
            f"reduce_sum x={self.tensor(self.large(self.size(16, 128), self.size(2, 8)))} axis=0,2"
        )


# Each kind weighs about as much as it does in layouts.txt.
KINDS: dict[Callable[[Drawing], str], int] = {
    Drawing.short_rows: 14,
    Drawing.rows: 9,
    Drawing.vocabulary: 19,
    Drawing.masked: 5,
    Drawing.classes: 8,
    Drawing.middle_axis: 2,
    Drawing.softmax_view: 4,
    Drawing.causal: 7,
    Drawing.backward: 4,
    Drawing.bias: 8,
    Drawing.channel_bias: 5,
    Drawing.bias_view: 3,
    Drawing.whole: 4,
    Drawing.row_reduction: 13,
    Drawing.column_reduction: 6,
    Drawing.middle_reduction: 4,
    Drawing.channel_reduction: 7,
    Drawing.class_reduction: 3,
    Drawing.outer_and_inner: 2,
}


def draw(count: int, seed: int) -> list[list[str]]:
    source = random.Random(seed)
    kinds = (source.choices(list(KINDS), list(KINDS.values()))[0] for _ in range(count))
    return [kind(Drawing(source)).split() for kind in kinds]
