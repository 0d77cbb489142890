"""The Triton kernel. Run this file, with no GPU, to print its builds as C."""

import itertools
import json

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

DTYPES = {"fp16": "PTXRT_F16", "bf16": "PTXRT_BF16", "fp32": "PTXRT_F32"}
WARPS_BY_BLOCK = {1024: 4, 8192: 8}
# Later GPUs run sm_80's PTX, and every CUDA 12 driver reads version 8.0.
TARGET = GPUTarget("cuda", 80, 32)
PTX_VERSION = 80


@triton.jit
def unit_rows(
    x: tl.tensor, y: tl.tensor, columns: tl.tensor, eps: tl.tensor, BLOCK: tl.constexpr
) -> None:
    column = tl.arange(0, BLOCK)
    offset = tl.program_id(0) * columns + column
    row = tl.load(x + offset, mask=column < columns, other=0).to(tl.float32)
    length = tl.sqrt(tl.sum(row * row))
    tl.store(y + offset, row / tl.maximum(length, eps), mask=column < columns)


def build_module(dtype: str, block: int, is_aligned: bool) -> str:
    """Gives one row of the plugin's `modules`."""
    types = {"x": f"*{dtype}", "y": f"*{dtype}", "columns": "i32", "eps": "fp32"}
    # Triton writes 16-byte accesses only if it is told that x, y and columns are multiples of 16.
    promises = {(index,): [["tt.divisibility", 16]] for index in range(3) if is_aligned}
    source = ASTSource(unit_rows, {**types, "BLOCK": "constexpr"}, {"BLOCK": block}, promises)
    options = {"num_warps": WARPS_BY_BLOCK[block], "ptx_version": PTX_VERSION}
    built = triton.compile(source, TARGET, options)
    multiple = 16 if is_aligned else 0
    return (
        f'{{{json.dumps(built.asm["ptx"])}, "{built.name}", {DTYPES[dtype]}, '
        f".shared_bytes = {built.metadata.shared}, .most_columns = {block}, "
        f".alignment = {multiple}, .multiple = {multiple}}},"
    )


def main() -> None:
    triton.knobs.compilation.disable_line_info = True  # it would hold this file's path
    # A call takes the first module that suits it, so short rows and aligned ones come first.
    builds = itertools.product(DTYPES, WARPS_BY_BLOCK, (True, False))
    print("#define MODULES", *(build_module(*build) for build in builds), sep=" \\\n")


if __name__ == "__main__":
    main()
