"""Sets the machine code of a decoder's small calls beside Triton's."""

import os
import re
from collections.abc import Iterable, Iterator

from . import cli, compiler, decoding, latency, limits, machine_code
from .decoding import Peer
from .gpus import WARP, Gpu
from .measure import Inspector
from .programs import Failure
from .serving import Study, heading, row

MOST_RATIO = 1.1
ROWS = (1, 8, 64)
LAYERS = [
    *(
        decoding.norm(kernel, width, has_residual)
        for kernel in ("rms_norm", "layer_norm")
        for width in (768, 1536, 2880, 4096, 5120, 8192)
        for has_residual in (False, True)
    ),
    decoding.glu(14336),
    decoding.rope(32, False),
    decoding.rope(32, True),
    decoding.rope(8, True),
]


def count_peers(peers: Iterable[Peer], gpu: Gpu) -> dict[Peer, tuple[int, int]]:
    """Instructions a warp, and trips. They have no loop, so each line of PTX is issued once."""
    from . import triton_kernels

    os.environ.update(TRITON_DISABLE_LINE_INFO="1", TRITON_CACHE_DIR=str(cli.machine_code_cache()))
    sources, found = {}, {}
    for peer in peers:
        ptx = triton_kernels.compile_for(peer, gpu.sm).asm["ptx"]
        sources[peer] = compiler.Source(re.sub(r"(\.target sm_\d+)a", r"\1", ptx), peer.kernel)
    codes = compiler.compile_all(sources.values(), gpu.sm, cli.machine_code_cache())
    for peer, source in sources.items():
        if isinstance(code := codes[source], Failure):
            raise code
        profile = dict.fromkeys(range(1, source.ptx.count("\n")), machine_code.Line(1, WARP))
        steps = machine_code.executed(code, profile)
        if machine_code.loops(steps):
            raise Failure(f"Triton's {peer.kernel} has a loop, which this cannot count")
        found[peer] = len(steps), latency.trips(steps, source.ptx, profile).made
    return found


def compare(study: Study) -> Iterator[str]:
    layers = {layer.at(rows): layer for layer in LAYERS for rows in ROWS}
    calls = study.chosen(layers)
    peers = count_peers({layers[call].peer for call in calls}, study.gpu)
    inspector = Inspector(study.ptxrt, study.gpu, 3, cli.machine_code_cache())
    columns = ("Threads", "Triton's", "Trips", "Triton's", "Instructions a warp", "Triton's")
    yield heading(f"Call on the {study.gpu.name}", *columns, "Ratio")
    for call, outcome in zip(calls, inspector.measure([c.split() for c in calls]), strict=True):
        if isinstance(outcome, Failure):
            raise Failure(f"{call}: {outcome}")
        ours, layer = outcome.measures, layers[call]
        count, trips = limits.instructions_a_warp(ours), limits.trips(ours)
        their_count, their_trips = peers[layer.peer]
        study.hold(f"{call}: trips", trips, layer.least_trips)
        study.hold(f"{call}: times Triton's instructions", count / their_count, MOST_RATIO)
        threads = ours.launches[0].threads, layer.peer.warps * WARP
        ratio = f"{count / their_count:.2f}"
        yield row(f"`{call}`", *threads, trips, their_trips, count, their_count, ratio)
