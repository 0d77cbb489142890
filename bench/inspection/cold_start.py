"""The CPU time that a first call spends on writing PTX and on compiling it."""

import collections
import functools
import json
import os
import resource
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import cli, decoding
from .programs import on_all_cores, run
from .serving import Study, heading, row

MOST_OF_TRITON, MOST_OF_SOFTMAX, MOST_WRITING_MS = 0.7, 3, 10
BATCHES = (1, 2, 3, 4, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
PLAIN, EMPTY = "softmax x=bf16:32768x4096", "softmax x=bf16:0x4096"
LISTS = (cli.TOP / ".ci/calls", cli.TOP / "bench/layouts.txt", "sampling")
# The longest code that is known of these kernels.
DEAR = (
    "attention q=bf16:1x1x64x128 k=bf16:512x16x8x128 v=bf16:512x16x8x128 pages=i32:1x256"
    " lengths=i32:1",
    "attention q=f16:1x1x8x100 k=f16:1x4096x1x100 v=f16:1x4096x1x100 lengths=i32:1",
    "causal_softmax x=f16:21x2589x2589 mask=f16:21x1x2589 scale=0.125",
    "cross_entropy x=f16:64x84224 target=i64:64 dloss=f32:64 softcap=30 loss=- dx=-",
    "layer_norm_backward x=bf16:442798x169 dy=bf16:442798x169 mean=f32:442798x1"
    " rstd=f32:442798x1 weight=bf16:169 dx=- dweight=- dbias=-",
    "linear x=f32:1x5120 weight=u8:13824x4200 up_weight=u8:13824x4200 norm_weight=f32:5120"
    " activation=silu format=q6_k",
    "linear x=f32:8x2560 weight=u8:9728x2100 up_weight=u8:9728x2100 norm_weight=f32:2560"
    " activation=silu format=q6_k",
    "log_softmax x=f64:494x95280 mask=f64:95280",
    "softmax x=bf16:1024x200019 softcap=30",
)
# Of each entry's longest variants, so many are compiled.
LONGEST, REPEATS = 4, 5


class Variant(NamedTuple):
    lines: int
    call: str
    ptx: str


def _cpu_seconds() -> float:
    spent = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in spent)


def _cold_ms(*jobs: Callable[[], object]) -> list[float]:
    """Of this process and those that it starts, with empty caches. The jobs take turns, since a
    busy machine's speed drifts, and each has its least time."""

    def once(job: Callable[[], object]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(PTXRT_CACHE_DIR=folder, TRITON_CACHE_DIR=folder)
            start = _cpu_seconds()
            job()
            return 1000 * (_cpu_seconds() - start)

    rounds = [list(map(once, jobs)) for _ in range(REPEATS)]
    return list(map(min, zip(*rounds, strict=True)))


def llama(study: Study) -> Iterator[str]:
    """Neither side pays for starting: Triton's repeats hide that, and ptxrt's is taken off."""
    from . import triton_kernels

    layers = {layer.at(rows): layer for layer in decoding.LLAMA for rows in BATCHES}
    calls, target = study.chosen(layers), f"--target=sm_{study.gpu.sm}"
    peers, variants = {layers[call].peer for call in calls}, []
    start, ours, theirs = _cold_ms(
        lambda: _emit(study, EMPTY),
        lambda: variants.append(study.warm(calls, target)),
        lambda: [triton_kernels.compile_for(peer, study.gpu.sm) for peer in peers],
    )
    ours -= start
    study.hold("a Llama's cold start, in times Triton's", ours / theirs, MOST_OF_TRITON)
    yield heading(f"A Llama at {len(BATCHES)} batch sizes", "Variants", "CPU time, ms", "Ratio")
    yield row("ptxrt", variants[0], round(ours), f"{ours / theirs:.2f}")
    yield row("Triton", len(peers), round(theirs), 1)


def _emit(study: Study, call: str) -> str:
    device = f"--device={study.gpu.device}"
    return run(study.ptxrt, "--json", device, "emit", *shlex.split(call)).stdout


def _variants(study: Study, calls: list[str]) -> dict[str, list[Variant]]:
    """By kernel, and for a kernel with several entries by entry too. The longest come first."""
    found: dict[str, dict[str, Variant]] = collections.defaultdict(dict)
    for call, plan in zip(calls, on_all_cores(lambda c: _emit(study, c), calls), strict=True):
        for launch in json.loads(plan)["launches"]:
            name, ptx = ", ".join(dict.fromkeys([call.split()[0], launch["entry"]])), launch["ptx"]
            found[name].setdefault(ptx, Variant(ptx.count("\n"), call, ptx))
    return {name: sorted(each.values(), reverse=True) for name, each in sorted(found.items())}


def _compile(study: Study, variant: Variant) -> None:
    source = Path(os.environ["PTXRT_CACHE_DIR"], "variant.ptx")
    source.write_text(variant.ptx)
    run("ptxas", "-c", f"-arch=sm_{study.gpu.sm}", source, "-o", source.with_suffix(".o"))


def _examples(study: Study) -> Iterator[str]:
    for kernel in json.loads(run(study.ptxrt, "--json", "kernels").stdout)["kernels"]:
        yield from (f"{kernel['name']} {example}" for example in kernel["examples"])


def dearest(study: Study) -> Iterator[str]:
    """Writing is what `ptxrt emit` takes for the longest variant's call, beyond an empty call."""
    listed = (call for name in LISTS for call in cli.listed_calls(str(name)))
    built_in = (call for call in listed if ".formula" not in call[0])
    calls = study.chosen([*map(shlex.join, built_in), *_examples(study), *DEAR])
    (plain,) = _variants(study, [PLAIN])["softmax"]
    columns = ("Lines of PTX", "Writing, ms", "Compiling, ms", "A plain softmax, ms", "Ratio")
    yield heading("Kernel", *columns, "Call")
    for name, variants in _variants(study, calls).items():
        longest = variants[:LONGEST]
        start, emitting, unit, *times = _cold_ms(
            *(functools.partial(_emit, study, call) for call in (EMPTY, longest[0].call)),
            *(functools.partial(_compile, study, each) for each in (plain, *longest)),
        )
        compiling, worst = max(zip(times, longest, strict=True))
        writing, ratio = max(0, emitting - start), compiling / unit
        study.hold(f"{worst.call}: times a plain softmax", ratio, MOST_OF_SOFTMAX)
        study.hold(f"{longest[0].call}: ms to write", writing, MOST_WRITING_MS)
        figures = worst.lines, f"{writing:.1f}", round(compiling), round(unit), f"{ratio:.1f}"
        yield row(name, *figures, f"`{worst.call}`")
