"""The timed benchmarks, as far as a machine with no GPU can take them."""

import contextlib
import gc
import importlib
import math
import os
import shutil
import subprocess
import sys
import types

import pytest

from benchlib import results
from benchlib.cases import BENCH, OPS, Case

torch = pytest.importorskip("torch")
MODULES = ("peers", "timing", "workload")
peers, timing, workload = (importlib.import_module(f"benchlib.{m}") for m in MODULES)

FAULTS = {
    "one element": lambda y: y.view(-1)[:1].mul_(1.001),
    "a NaN": lambda y: y.view(-1)[-1:].fill_(math.nan),
    "an exception": lambda y: y.view(7, 7, 7),
}


@pytest.mark.parametrize("op", OPS)
def test_a_right_result_is_timed_and_a_wrong_one_is_not(op):
    work = workload.Workload(Case(op, "f64", 48, 24), "cpu")
    assert work.case.least_bytes == peers.ptxrt_plan(work).least_bytes
    for peer in ("ptxrt", "torch", "ceiling"):
        assert timing.fastest(work, peers.PEERS[peer](work))
    for name, fault in FAULTS.items():

        def spoilt(copy, fault=fault):
            fault(y := peers.ptxrt_call(work)(copy))
            return y

        assert not timing.enter(work, timing.Contender("torch", name, lambda: spoilt))


class Graph:
    """Notes what is captured, and charges a microsecond for a spacer and five for a call."""

    capturing, clock = None, 0

    def __init__(self):
        self.costs = []

    def __enter__(self):
        assert not gc.isenabled()
        Graph.capturing = self

    def __exit__(self, *_):
        Graph.capturing = None

    def replay(self):
        Graph.clock += sum(self.costs)

    @staticmethod
    def launch(cost):
        if Graph.capturing:
            Graph.capturing.costs.append(cost)


class Event:
    def record(self):
        self.at = Graph.clock

    def synchronize(self):
        assert self.at == Graph.clock

    def elapsed_time(self, later):
        return (later.at - self.at) / 1e3


def test_calls_are_spaced_and_the_spacers_time_is_taken_off(monkeypatch):
    cuda = types.SimpleNamespace(
        CUDAGraph=Graph,
        graph=lambda graph: graph,
        Event=lambda enable_timing: Event(),
        stream=contextlib.nullcontext,
        current_stream=lambda: None,
    )
    monkeypatch.setattr(timing, "torch", types.SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(timing, "_spacer", lambda _=0: Graph.launch(1))
    monkeypatch.setattr(timing, "_spacer_microseconds", timing._spacer_microseconds.__wrapped__)
    recording = timing.Recording(lambda _: Graph.launch(5), 2, 8)
    entry = timing.Entry(None, recording, 0, recording.microseconds())
    assert recording.graph.costs == [5, 1] * 8
    assert (entry.us, entry.back_to_back_us()) == pytest.approx((5, 5))
    assert gc.isenabled()


def run(tmp_path, script, *arguments):
    command = [sys.executable, BENCH / script, *arguments, "--rehearse"]
    variables = os.environ | {"PTXRT_BENCH_DIR": str(tmp_path)}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


def test_a_rehearsal_cannot_pass_for_timings(tmp_path):
    pytest.importorskip("matplotlib")
    peer_names = "ptxrt,ceiling,torch,torch.compile,triton"  # CUB takes half a minute to build
    printed = run(tmp_path, "compare", "--only", "^softmax,f32,4096,64", "--peers", peer_names)
    assert any(tmp_path.glob("ceilings-*.so")) == bool(shutil.which("nvcc"))
    rows = results.read_rows(tmp_path / "rehearsal-suite.csv")
    assert {"ptxrt", "ceiling", "torch", "torch.compile"} <= {row.peer for row in rows}
    assert all(row.is_rehearsed for row in rows)
    assert printed.count("| unmeasured |") == 6


@pytest.mark.parametrize(
    "case", [Case("causal_softmax", "bf16", 1024, 1024), Case("softmax", "f32", 8, 128256)], ids=str
)
def test_the_triton_peer_compiles_to_vector_loads(monkeypatch, tmp_path, case):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    tiling = next(importlib.import_module("benchlib.triton_softmax").tilings(case))
    pointer = "*" + case.dtype.replace("f32", "fp32")
    signature = {"x": pointer, "y": pointer} | dict.fromkeys(tiling.constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
    source = triton.compiler.ASTSource(tiling.kernel, signature, tiling.constants, aligned)
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    kernel = triton.compile(source, target, {"num_warps": tiling.warps})
    assert kernel.asm["cubin"]
    assert "ld.global.v4" in kernel.asm["ptx"]
