"""Kernels that Triton compiles, against NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
libdevice = pytest.importorskip("triton.language.extra.libdevice")

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
NAMES = {BF16: "bf16", E4M3: "fp8e4nv", E5M2: "fp8e5"}


def type_name(argument):
    if not isinstance(argument, np.ndarray):
        return "i32" if isinstance(argument, int) else "fp32"
    dtype = argument.dtype
    return "*" + (NAMES.get(dtype.type) or f"{dtype.kind.replace('f', 'fp')}{8 * dtype.itemsize}")


@pytest.fixture(params=[80, 90, 100], ids="sm_{}".format)
def sm(request):
    return request.param


@pytest.fixture
def run(open_device, sm):
    """Compiles and launches a kernel, specialised as Triton's launcher would. Gives its PTX."""

    def launch(kernel, grid, *arguments, num_warps=4, debug=False, **constants):
        signature = dict(zip(kernel.arg_names, map(type_name, arguments), strict=False))
        aligned = {
            (i,): [["tt.divisibility", 16]]
            for i, a in enumerate(arguments)
            if isinstance(a, np.ndarray) or (isinstance(a, int) and a % 16 == 0)
        }
        source = triton.compiler.ASTSource(
            kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
        )
        options = {"num_warps": num_warps, "debug": debug}
        target = triton.backends.compiler.GPUTarget("cuda", sm, 32)
        compiled = triton.compile(source, target, options)
        ptx, facts = compiled.asm["ptx"], compiled.metadata
        device = open_device(sm)
        hidden = (np.uint64(0), np.uint64(0))
        device.launch(
            device.load(ptx), facts.name, grid, 32 * num_warps, arguments + hidden, facts.shared
        )
        return ptx

    return launch


def normal(rng, shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def wide(array):
    return array.astype(np.float64)


@triton.jit
def softmax(x, y, columns, width: tl.constexpr):
    column = tl.arange(0, width)
    at = tl.program_id(0) * columns + column
    logits = tl.load(x + at, column < columns, -float("inf")).to(tl.float32)
    powers = tl.exp(logits - tl.max(logits, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), column < columns)


def test_softmax(run, rng):
    x = normal(rng, (3, 1000), np.float16)
    y = np.empty(x.shape, np.float32)
    run(softmax, 3, x, y, 1000, width=1024)
    assert_allclose(y, np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True), 2e-6)


@triton.jit
def merge_moments(mean, squares, count, other_mean, other_squares, other_count):
    total = count + other_count
    gap = other_mean - mean
    share = other_count / total
    return mean + gap * share, squares + other_squares + gap * gap * count * share, total


@triton.jit
def layer_norm(x, y, width: tl.constexpr):
    at = (tl.program_id(0) * 4 + tl.arange(0, 4))[:, None] * width + tl.arange(0, width)[None, :]
    values = tl.load(x + at).to(tl.float32)
    zeros = tl.zeros_like(values)
    mean, squares, _ = tl.reduce((values, zeros, zeros + 1), 1, merge_moments)
    tl.store(y + at, (values - mean[:, None]) * tl.rsqrt(squares / width)[:, None])


def test_layer_norm(run, rng):
    x = normal(rng, (8, 512), BF16)
    y = np.empty(x.shape, np.float32)
    run(layer_norm, 2, x, y, width=512, num_warps=8)
    assert_allclose(y, (wide(x) - wide(x).mean(1)[:, None]) / wide(x).std(1)[:, None], atol=2e-6)


@triton.jit
def rotate(x, positions, y, pairs: tl.constexpr):
    pair = tl.arange(0, pairs)
    at = tl.program_id(0) * 2 * pairs + tl.arange(0, 2 * pairs)
    angle = tl.load(positions + tl.program_id(0)) * libdevice.pow(
        tl.cast(10000, tl.float64), -pair.to(tl.float64) / pairs
    )
    even, odd = tl.split(tl.reshape(tl.load(x + at), (pairs, 2)))
    cos, sin = libdevice.cos(angle), libdevice.sin(angle)
    tl.store(y + at, tl.interleave(even * cos - odd * sin, even * sin + odd * cos))


def test_rope_calls_pow_and_sin(run, rng):
    x, positions = normal(rng, (3, 128), np.float64), np.array([1.0, 4097, 3e9])
    y = np.empty_like(x)
    assert "call" in run(rotate, 3, x, positions, y, pairs=64)
    turned = x.view(complex) * np.exp(1j * positions[:, None] * 10000 ** -(np.arange(64) / 64))
    # One last place of an angle near 3e9 is 5e-7.
    assert_allclose(y[:2], turned.view(float)[:2], atol=1e-11)
    assert_allclose(y[2], turned.view(float)[2], atol=5e-6)


@triton.jit
def functions(x, y, count: tl.constexpr):
    i = tl.arange(0, count)
    a = tl.load(x + i)
    tl.store(y + i, tl.sin(a))
    tl.store(y + count + i, libdevice.pow(tl.abs(a), 0.3))
    tl.store(y + 2 * count + i, libdevice.tanh(a))
    tl.store(y + 3 * count + i, libdevice.fmod(a, 3.0))


def test_f32_functions_read_their_tables(run, rng):
    x = normal(rng, 256) * np.logspace(-3, 20, 256, dtype=np.float32)
    y = np.empty((4, 256), np.float32)
    run(functions, 1, x, y, count=256)
    a = wide(x)
    assert_allclose(y, [np.sin(a), abs(a) ** np.float32(0.3), np.tanh(a), np.fmod(a, 3)], 5e-7)


@triton.jit
def transpose(x, y, side: tl.constexpr):
    at = tl.arange(0, side)[:, None] * side + tl.arange(0, side)[None, :]
    tl.store(y + at, tl.trans(tl.load(x + at)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_transpose(run, rng, sm, dtype):
    x = (normal(rng, (64, 64)) * 30).astype(dtype)
    y = np.empty_like(x)
    ptx = run(transpose, 1, x, y, side=64)
    assert dtype != np.float16 or "ldmatrix" in ptx
    assert_array_equal(y, x.T)


@triton.jit
def scatter_add(x, rows, y, width: tl.constexpr):
    column = tl.arange(0, width)
    values = tl.load(x + tl.program_id(0) * width + column)
    row = tl.load(rows + tl.program_id(0))
    tl.atomic_add(y + row * width + column, values, sem="relaxed")


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
def test_scatter_add(run, rng, sm, dtype):
    x, rows = rng.integers(-8, 8, (12, 1024)).astype(dtype), rng.integers(0, 3, 12, np.int32)
    y, expected = np.zeros((3, 1024), dtype), np.zeros((3, 1024))
    ptx = run(scatter_add, 12, x, rows, y, width=1024)
    assert sm < 90 or re.search(r"\b(atom|red)\.\S*\.v\d", ptx)
    np.add.at(expected, rows, wide(x))
    assert_array_equal(wide(y), expected)


@triton.jit
def quantise(x, y, back, count: tl.constexpr):
    i = tl.arange(0, count)
    narrow = tl.load(x + i).to(y.dtype.element_ty)
    tl.store(y + i, narrow)
    tl.store(back + i, narrow.to(back.dtype.element_ty))


@pytest.mark.parametrize("sm", [89, 90, 100], ids="sm_{}".format)
@pytest.mark.parametrize(
    ("source", "target"), [(np.float32, E4M3), (np.float16, E5M2), (BF16, E4M3)]
)
def test_fp8(run, rng, sm, source, target):
    x = (normal(rng, 1024) * np.logspace(-6, 4, 1024)).astype(source)
    if sm == 89:  # There Triton goes by way of f16, and so would round twice.
        x = x.astype(np.float16).astype(source)
    y, back = np.empty(1024, target), np.empty_like(x)
    run(quantise, 1, x, y, back, count=1024)
    most = float(ml_dtypes.finfo(target).max)
    expected = np.clip(x.astype(np.float32), -most, most).astype(target)
    assert_array_equal(y.view(np.uint8), expected.view(np.uint8))
    assert_array_equal(wide(back), wide(expected))


@triton.jit
def rank(x, ordered, sums, best, counts, count: tl.constexpr):
    i = tl.arange(0, count)
    keys = tl.load(x + i)
    tl.store(ordered + i, tl.sort(keys))
    tl.store(sums + i, tl.cumsum(keys, 0))
    tl.store(best, tl.argmax(keys, 0))
    tl.store(best + 1, tl.min(keys, 0))
    tl.store(counts + tl.arange(0, 64), tl.histogram(keys, 64))


def test_sort_scan_and_histogram(run, rng):
    x = rng.integers(0, 64, 256, np.int32)
    ordered, sums, best, counts = (np.empty(n, np.int32) for n in (256, 256, 2, 64))
    run(rank, 1, x, ordered, sums, best, counts, count=256)
    assert_array_equal(ordered, np.sort(x))
    assert_array_equal(sums, np.cumsum(x))
    assert_array_equal(best, [x.argmax(), x.min()])
    assert_array_equal(counts, np.bincount(x, minlength=64))


@triton.jit
def random_bits(y, seed, count: tl.constexpr):
    tl.store(y + tl.arange(0, count), tl.randint(seed, tl.arange(0, count)))


def test_philox(run):
    y = np.empty(256, np.int32)
    run(random_bits, 1, y, 1234, count=256)
    a, b, c, d = np.arange(256, dtype=np.uint64), 0, np.zeros(256, np.uint64), 0
    for step in range(10):
        first, second = c * 0xCD9E8D57, a * 0xD2511F53
        keys = (1234 + step * 0x9E3779B9) % 2**32, step * 0xBB67AE85 % 2**32
        a, b, c, d = (
            first >> 32 ^ b ^ keys[0],
            first % 2**32,
            second >> 32 ^ d ^ keys[1],
            second % 2**32,
        )
    assert_array_equal(y.view(np.uint32), a)


@triton.jit(noinline=True)
def add_under_lock(lock, total, value):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + value)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def streamed_sum(x, lock, total, top, columns, width: tl.constexpr):
    sums = tl.zeros((width,), tl.float32)
    for start in tl.range(0, columns, width, num_stages=3):
        column = start + tl.arange(0, width)
        sums += tl.load(x + tl.program_id(0) * columns + column, column < columns, 0.0)
    add_under_lock(lock, total, tl.sum(sums, 0))
    tl.atomic_max(top, tl.sum(sums, 0))


def test_pipelined_loop_and_lock(run, rng):
    x = rng.integers(-9, 9, (5, 3008)).astype(np.float32)
    total, top = np.zeros(1, np.float32), np.full(1, -np.inf, np.float32)
    assert "cp.async" in run(streamed_sum, 5, x, np.zeros(1, np.int32), total, top, 3008, width=512)
    assert (total[0], top[0]) == (x.sum(), x.sum(1).max())


@triton.jit
def embed(table, rows, y, row_count, count: tl.constexpr):
    row = tl.load(rows + tl.arange(0, count))
    tl.device_assert(row < row_count, "no such row")
    tl.device_print("rows", row_count)
    tl.store(y + tl.arange(0, count), tl.load(table + row))


def test_assert_and_print(run, rng, capfd, raises_fault):
    table, rows = normal(rng, 50), rng.integers(0, 50, 32, np.int32)
    y = np.empty(32, np.float32)
    run(embed, 1, table, rows, y, 50, count=32, num_warps=1, debug=True)
    assert_array_equal(y, table[rows])
    assert capfd.readouterr().out == "pid (0, 0, 0) idx () rows: 50\n" * 32
    rows[9] = 50
    with raises_fault(r"assertion `no such row` failed at test_triton.py:\d+.*thread \(9,0,0\)"):
        run(embed, 1, table, rows, y, 50, count=32, num_warps=1, debug=True)
