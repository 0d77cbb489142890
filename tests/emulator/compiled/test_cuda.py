"""The kernels of blocks.cu and intrinsics.cu, as nvcc compiles them, against NumPy."""

import functools
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

# With -G nothing is inlined, and every pointer is generic.
BUILDS = {
    "sm_75": (75, ["-arch=sm_75"]),
    "sm_90": (90, ["-arch=sm_90"]),
    "sm_90-debug": (90, ["-arch=sm_90", "-G"]),
    "sm_100a": (100, ["-arch=sm_100a"]),
}


@pytest.fixture(scope="module", params=BUILDS)
def build(request):
    return request.param


@pytest.fixture(scope="module")
def run(build, open_device, tmp_path_factory):
    sm, flags = BUILDS[build]
    device = open_device(sm)

    @functools.cache
    def load(source):
        ptx = tmp_path_factory.mktemp(build) / "kernels.ptx"
        command = ["nvcc", "-w", "-ptx", *flags, "-o", ptx, Path(__file__).with_name(source)]
        subprocess.run(command, check=True)
        return device.load(ptx.read_text())

    def launch(name, grid, block, *arguments):
        source, entry = name.split(":")
        device.launch(load(source + ".cu"), entry, grid, block, arguments)

    return launch


def test_block_reduce(run, rng):
    x = rng.standard_normal((3, 700), np.float32)
    y = np.empty_like(x)
    run("blocks:rms_norm", 3, 128, x, y, 700)
    assert_allclose(y, x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True)), 1e-6)


def test_block_scan(run, rng):
    x = rng.integers(-(2**50), 2**50, 500)
    y = np.empty_like(x)
    run("blocks:running_sums", 1, 128, x, y, 500)
    assert_array_equal(y, np.cumsum(x))


def test_block_radix_sort(run, rng):
    x = rng.standard_normal(512, np.float32)
    keys, places = x.copy(), np.empty(512, np.int32)
    run("blocks:radix_sort", 1, 128, keys, places)
    assert_array_equal(places, np.argsort(-x))
    assert_array_equal(keys, x[places])


def test_warp_merge_sort(run, rng, build):
    """It loads one key past its last, and does not use it."""
    if build == "sm_90-debug":
        pytest.skip("with -G the unwritten key is stored in local memory, which counts as a use")
    x = rng.integers(-99, 99, (8, 64), np.int32)
    expected = np.sort(x)
    run("blocks:merge_sort", 1, 128, x)
    assert_array_equal(x, expected)


def test_block_histogram(run, rng):
    x, counts = rng.integers(0, 256, 1536, np.uint8), np.zeros(256, np.uint32)
    run("blocks:histogram", 3, 128, x, counts)
    assert_array_equal(counts, np.bincount(x, minlength=256))


def test_cooperative_groups(run, rng):
    x, y = rng.integers(0, 99, 128, np.int32), np.zeros((5, 128), np.int32)
    run("blocks:group_sums", 1, 128, x, y)
    warps = x.reshape(4, 32)
    assert_array_equal(y[0], x.reshape(-1, 8).max(1).repeat(8))
    assert_array_equal(y[1], x.reshape(2, 64).sum(1).repeat(64))
    assert_array_equal(y[2], x.reshape(2, 64).cumsum(1).ravel())
    assert_array_equal(y[3], [w[w % 3 == value % 3].sum() for w in warps for value in w])
    assert_array_equal(y[4], (warps * (warps % 2)).cumsum(1).ravel() * (x % 2))


def test_asynchronous_copies(run, rng):
    x = rng.standard_normal((3, 400), np.float32)
    y = np.empty_like(x)
    run("blocks:staged_copies", 1, 128, x, y, 400)
    assert_array_equal(y, x[:, ::-1])


def test_a_matrix_product_is_refused_alone(run, raises_fault):
    with raises_fault("PTX line .*wmma.*outside the emulator's subset"):
        run("intrinsics:product", 1, 32, np.zeros(256, np.float16), np.zeros(256, np.float32))


def test_maths_library(run, rng):
    x = (rng.standard_normal(96) * np.logspace(-5, 30, 96)).astype(np.float32).astype(float)
    y = np.empty((96, 6))
    run("intrinsics:functions", 1, 96, x, y)
    expected = [np.sin(x), np.tan(x), abs(x) ** 1.7, np.cbrt(x), np.fmod(x, 0.3)]
    assert_allclose(y.T[:5], expected, 1e-15)
    assert_allclose(y.T[5], np.cos(x), 3e-7)


def test_recursion(run, rng):
    x, counts = rng.integers(0, 50, (40, 20), np.int32), np.empty(40, np.int32)
    expected = np.sort(x)
    run("intrinsics:sort_rows", 1, 40, x, counts)
    assert_array_equal(x, expected)
    assert_array_equal(counts, 20)


def test_indirect_calls_and_variables(run, rng):
    thread, seen = np.arange(48), np.empty(1, np.uint32)
    for launch in range(2):
        x = rng.integers(-9, 9, 48).astype(np.float32)
        sums = np.cumsum([[1], [-2], [3], [0]] * x ** np.arange(4)[:, None], 0)[thread % 4, thread]
        expected = np.where(thread % 3, np.maximum(x, 0), sums) * np.where(thread % 2, 2, -1)
        run("intrinsics:dispatch", 1, 48, x, seen)
        assert_array_equal(x, expected)
        assert seen == launch


def test_printf_and_assert(run, capfd, raises_fault):
    run("intrinsics:report", 1, 2, np.array([10, 33], np.int32))
    assert capfd.readouterr().out.splitlines() == [
        "even| +10|   1.250|1000000000a|a%",
        "odd | +33|   4.125|10000000021|b%",
    ]
    with raises_fault(r"assertion `value < 100` failed at intrinsics.cu:\d+.*thread \(1,0,0\)"):
        run("intrinsics:report", 1, 2, np.array([10, 100], np.int32))


def test_carries(run, rng):
    x, y = rng.integers(0, 2**64, (40, 2, 2), np.uint64), np.empty((40, 4, 2), np.uint64)
    x[0] = 2**64 - 1
    run("intrinsics:wide_integers", 1, 40, x, y)
    (a, b), got = (words.astype(object).dot([1, 2**64]).T for words in (x, y))
    assert_array_equal(got, np.array([a + b, a - b, a * b, a // (b >> 50)]) % 2**128)


def test_small_integers(run, rng):
    x, y = rng.integers(0, 2**32, (64, 2), np.uint32), np.empty((64, 8), np.uint32)
    run("intrinsics:small_integers", 1, 64, x, y)

    def parts(dtype):
        return x.view(dtype).reshape(64, 2, -1).astype(np.int64).swapaxes(0, 1)

    def packed(values, dtype):
        return np.ascontiguousarray(values, dtype).view(np.uint32).ravel()

    a, b = x.T.astype(np.int64)
    expected = [
        parts(np.int8).prod(0).sum(1) + 5,
        (parts(np.uint16)[0] * parts(np.uint8)[1, :, 2:]).sum(1) + 5,
        abs(np.subtract(*parts(np.uint8))).sum(1),
        packed(parts(np.int8).sum(0).clip(-128, 127), np.int8),
        packed(parts(np.int16).max(0).clip(0), np.int16),
        abs(a - b) + 5,
        (a % 2**24) * (b % 2**24),
        [np.flatnonzero(word >> np.arange(32) & 1)[2] for word in a],
    ]
    assert_array_equal(y.T, np.array(expected) % 2**32)


def test_narrow_floats(run):
    """Every f16 value but the NaNs, which takes in each tie and each overflow."""
    sizes = np.arange(1, 0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.stack([sizes, -sizes], 1)
    e4m3, e5m2 = np.empty(x.shape, np.uint8), np.empty(x.shape, np.uint8)
    e2m1, scales = np.empty(len(x), np.uint8), np.empty(len(x), np.uint8)
    back = np.empty((len(x), 3, 2), np.float32)
    run("intrinsics:narrow_floats", len(x) // 128, 128, x, e4m3, e5m2, e2m1, scales, back)
    formats = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
    results = e4m3, e5m2, np.stack([e2m1 & 15, e2m1 >> 4], 1)
    for i, (dtype, bits) in enumerate(zip(formats, results, strict=True)):
        most = float(ml_dtypes.finfo(dtype).max)
        expected = x.clip(-most, most).astype(dtype)
        assert_array_equal(bits, expected.view(np.uint8))
        assert_array_equal(back[:, i], expected.astype(np.float32))
    assert_array_equal(scales, np.minimum(np.ceil(np.log2(sizes.astype(float))) + 127, 254))


def test_atomics_and_a_lock(run, rng):
    x = rng.integers(-3, 5, 70).astype(np.float32)
    pair, single = np.zeros(2, np.float16), np.zeros(1, ml_dtypes.bfloat16)
    four, locked = np.zeros(4, np.float32), np.zeros(1, np.float32)
    run("intrinsics:atomic_sums", 1, 70, x, pair, single, four, locked)
    got = np.concatenate([a.astype(float) for a in (pair, single, four, locked)])
    assert_array_equal(got, x.sum() * np.array([1, -1, 1, 0, 1, 2, 3, 1]))


def test_matrix_moves(run, build):
    if build == "sm_75":
        pytest.skip("stmatrix needs sm_90")
    x = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    y = np.empty_like(x)
    run("intrinsics:transpose_matrices", 1, 32, x, y)
    assert_array_equal(y, x.swapaxes(1, 2))
