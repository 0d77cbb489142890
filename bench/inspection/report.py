"""What an inspection prints."""

import collections
import math
from collections.abc import Iterator
from typing import Any

from . import limits
from .compiler import NO_SCOREBOARD
from .gpus import KB, WARP, Gpu
from .measure import Launch, Measures, Run


def as_json(call: Measures, gpu: Gpu) -> dict[str, Any]:
    broken = limits.shortfalls(limits.LIMITS, call, gpu)
    return call._asdict() | {
        "launches": [launch._asdict() for launch in call.launches],
        "in_flight_bytes": limits.in_flight_bytes(call),
        "clear": not broken,
        "broken": broken,
        "lacks": limits.shortfalls(limits.SAFEGUARDS, call, gpu),
    }


def verdict(call: Measures, gpu: Gpu) -> str:
    return ", ".join(limits.shortfalls(limits.LIMITS, call, gpu).values()) or "clear"


def totals(calls: list[Measures], gpu: Gpu) -> str:
    broken = [limits.shortfalls(limits.LIMITS, call, gpu) for call in calls]
    counts = collections.Counter(name for names in broken for name in names)
    causes = ", ".join(f"{name} {count}" for name, count in counts.most_common())
    clear = f"{broken.count({})} of {len(calls)} calls clear every limit on the {gpu.name}."
    return clear + (f" Broken: {causes}." if causes else "")


def _launch_lines(launch: Launch) -> Iterator[str]:
    yield f"  {launch.variant}"
    yield (
        f"    {launch.blocks} blocks of {launch.threads} threads, {launch.registers} registers, "
        f"{launch.stack_bytes} bytes of stack, {launch.shared_bytes} of shared memory"
    )
    yield (
        f"    {launch.resident_blocks} blocks a multiprocessor, {launch.occupancy:.0%} occupancy, "
        f"{launch.waves:.2f} waves, {launch.fences} fences"
    )
    batches = "|".join(map(str, launch.load_batches)) or "0"
    in_flight = f"{launch.in_flight_bytes // KB} KB in flight"
    yield f"    loads {batches} bytes a thread between waits, {in_flight}"


def details(call: Measures, gpu: Gpu) -> Iterator[str]:
    yield f"{call.call}: {call.least_bytes / 1e6:.1f} MB on the {gpu.name}"
    for launch in call.launches:
        yield from _launch_lines(launch)
    yield (
        f"  issue slots     {call.issue_share:.0%} at {gpu.bus_gbps} GB/s, "
        f"{call.instructions_per_element:.1f} instructions an element"
    )
    yield f"  sectors         {call.sector_ratio:.2f} times the least"
    yield f"  bank conflicts  {call.conflicts_per_line:.2f} for 128 bytes"
    yield "  reads           " + ", ".join(
        f"{n} {times:.2f} times" for n, times in call.reads.items()
    )
    if lacks := limits.shortfalls(limits.SAFEGUARDS, call, gpu):
        yield "  note            " + ", ".join(lacks.values())
    broken = limits.shortfalls(limits.LIMITS, call, gpu)
    yield from (f"  breaks {name}: {words}" for name, words in broken.items())
    if not broken:
        yield "  clear"


def listing(run: Run) -> Iterator[str]:
    """The instructions that ran, each with how often a warp issued it."""
    warps = run.blocks * math.ceil(math.prod(run.planned["block"]) / WARP)
    for one, issues, _ in run.steps:
        yield from (f"{label}:" for label in one.labels)
        waits = "".join(str(board) for board in range(6) if one.waits >> board & 1)
        sets = f"set {one.sets}" if one.sets != NO_SCOREBOARD else ""
        where = f"{issues / warps:8.2f}  PTX line {one.ptx_line:<5}"
        yield f"{where} {waits and 'wait ' + waits:11} {sets:5} {one.text}"
