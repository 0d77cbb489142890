"""A program that is traced, warmed with the package's command, and then forbidden to compile."""

import os
import subprocess
import sys

import pytest

IN_THREADS = """
    import concurrent.futures, os

    def status_of(call):
        try:
            call()
        except ptxrt.Error as cause:
            return cause.status
        return "ran"

    ptxrt.never_compile("FORBIDDEN" in os.environ)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        print(*set(pool.map(status_of, calls * 6)))
"""
ARRAYS = """
    from functools import partial

    base = np.ones((6, 67), "f4")
    views = [base, base[:, 1:65], base.T, base[::-1, ::2], np.broadcast_to(base[0], (3, 67))]
    calls = [partial(ptxrt.softmax, x, scale=0.5, lse=True) for x in views]
    calls += [partial(ptxrt.reduce_sum, x, axis=0) for x in views]
    calls += [partial(ptxrt.log_softmax, base.T, order="K", mask=base[:, 3] > 0)]
    calls += [partial(ptxrt.sample, base[:, 1::2], base[:, 1], top_k=np.array(3))]
    calls = [partial(call, device="emulator") for call in calls]
"""
TRAINING = """
    import torch, ptxrt.torch as ops

    def step(view):
        x = view(torch.ones(12, 24, dtype=torch.bfloat16)).requires_grad_()
        rows, width = x.shape
        weight, on = torch.ones(width, requires_grad=True), {"device": "emulator"}
        y, total = ops.rms_norm(x, width, weight, residual=x, **on)
        angles = weight.detach()[1:5]
        y = ops.glu(ops.rope(x, angles, angles, **on), y, **on)
        y = ops.bias_add(y, weight, activation="gelu", residual=total, **on)
        ops.cross_entropy(y[:, 1:], torch.zeros(rows, 2).long()[:, 1], **on).backward()

    calls = [lambda: step(lambda x: x[:, 1:18]), lambda: step(lambda x: x.T)]
"""


@pytest.mark.parametrize("kind", ["arrays", "training"])
def test_a_warmed_program_never_compiles(new_process, tmp_path, kind):
    if kind == "training":
        pytest.importorskip("torch")
    calls, distinct = (ARRAYS, 12) if kind == "arrays" else (TRAINING, 20)
    program, trace, cache = calls + IN_THREADS, tmp_path / "calls.txt", str(tmp_path / "warmed")
    assert new_process(program, PTXRT_TRACE=str(trace)) == "ran\n"
    assert len(trace.read_text().splitlines()) == distinct
    assert new_process(program, PTXRT_CACHE_DIR=cache, FORBIDDEN="") == "not_compiled\n"

    warm = [sys.executable, "-m", "ptxrt", "cache", "warm", trace, "--device", "emulator"]
    subprocess.run(warm, env=os.environ | {"PTXRT_CACHE_DIR": cache}, check=True)
    assert new_process(program, PTXRT_CACHE_DIR=cache, FORBIDDEN="") == "ran\n"
