"""Checks contenders, and times them against each other."""

import dataclasses
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .workload import Workload

ROUNDS, REPLAYS = 3, 4
BANDWIDTH_LAUNCHES, LATENCY_LAUNCHES = 8, 200
SLOW_REPLAY_US = 30_000  # past this, one round is steady enough
# A peer is dropped for being wrong, not for being less exact than ptxrt promises to be.
PEER_LENIENCY = 16


@dataclasses.dataclass
class Contender:
    """One way to do a case. `prepare` gives a function from a copy's number to its result."""

    peer: str
    label: str
    prepare: Callable[[], Callable[[int], Tensor]]
    error: Callable[[Tensor], float] | None = None  # instead of the workload's


class Recording:
    """A run of launches that rotate through the copies, as a CUDA graph."""

    def __init__(self, call: Callable[[int], Tensor], copies: int, launches: int) -> None:
        self.call, self.copies, self.launches = call, copies, launches
        self.outputs: dict[int, Tensor] = {}
        self.record()

    def launch_all(self) -> None:
        for launch in range(self.launches):
            # Holding each copy's result makes the outputs rotate too.
            self.outputs[launch % self.copies] = self.call(launch % self.copies)

    def record(self) -> None:
        self.call(0)  # compiles and tunes, which a capture would forbid
        self.graph = torch.cuda.CUDAGraph()
        # The outer context restores the stream even if a failed capture cannot be ended.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(self.graph):
            self.launch_all()

    def first_result(self) -> Tensor:
        """From the graph itself, and over memory that cannot still hold a peer's answer."""
        self.outputs[0].fill_(math.nan if self.outputs[0].is_floating_point() else 0)
        self.graph.replay()
        return self.outputs[0]

    def microseconds(self) -> list[float]:
        """Of a launch, for each replay. All are queued at once, so the GPU never idles."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        for event in events:
            self.graph.replay()
            event.record()
        events[-1].synchronize()
        return [a.elapsed_time(b) * 1e3 / self.launches for a, b in itertools.pairwise(events)]


class Rehearsal(Recording):
    """The same steps on the CPU. Its times only exercise the code that reads them."""

    def record(self) -> None:
        self.launches = self.copies
        start = time.perf_counter()
        self.launch_all()
        self.elapsed = time.perf_counter() - start

    def first_result(self) -> Tensor:
        return self.outputs[0]

    def microseconds(self) -> list[float]:
        return [self.elapsed * 1e6 / self.launches]


@dataclasses.dataclass
class Entry:
    """A contender whose result was right."""

    contender: Contender
    recording: Recording
    error: float
    times: list[float]

    @property
    def us(self) -> float:
        return statistics.median(self.times)


def tell(*words: Any) -> None:
    print(*words, file=sys.stderr, flush=True)


def enter(work: Workload, contender: Contender) -> Entry | None:
    """Records, checks and roughly times a contender, or says why it is out."""
    launches = LATENCY_LAUNCHES if work.case.is_latency else BANDWIDTH_LAUNCHES
    kind = Rehearsal if work.memory == "cpu" else Recording
    name = f"{work.case}: {contender.peer} {contender.label}".rstrip()
    try:
        recording = kind(contender.prepare(), len(work.copies), max(launches, len(work.copies)))
        error = (contender.error or work.error)(recording.first_result())
    except Exception as cause:  # peers fail in ways of their own
        tell(f"  {name} failed: {type(cause).__name__}: {str(cause).strip()[:300]}")
        if work.memory != "cpu":
            torch.cuda.synchronize()  # raises if the fault has ruined the context for the others
        return None
    limit = work.tolerance * (1 if contender.peer == "ptxrt" else PEER_LENIENCY)
    if error > limit:
        tell(f"  {name} is wrong: its error is {error:.1e}, and the limit {limit:.1e}")
        return None
    return Entry(contender, recording, error, recording.microseconds())


def fastest(work: Workload, contenders: Iterable[Contender]) -> Entry | None:
    entries = filter(None, (enter(work, contender) for contender in contenders))
    return min(entries, key=lambda entry: entry.us, default=None)


def race(entries: list[Entry]) -> None:
    """Times all afresh, since being picked as fastest favours luck, and in turns, so that a
    drifting clock or temperature falls on all alike."""
    quick = [entry for entry in entries if entry.us * entry.recording.launches < SLOW_REPLAY_US]
    for entry in quick:
        entry.times = []
    for _ in range(ROUNDS):
        for entry in quick:
            entry.times += entry.recording.microseconds()
