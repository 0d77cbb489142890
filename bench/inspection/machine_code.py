"""Weighs a kernel's machine code by how often the emulator issued the PTX line behind each part."""

import collections
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from .compiler import NO_SCOREBOARD, Code, Instruction
from .gpus import WARP

ACCESS_BYTES = {"256": 32, "128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
LOADS, BULK_LOAD = ("LDG", "LDGSTS"), "UBLKCP"
# One PTX instruction becomes one of these, so their number tells how far ptxas unrolled a loop.
ONE_FOR_ONE = ("LDG", "LDGSTS", "STG", "LDS", "STS", "SHFL", "BAR")


class Line(NamedTuple):
    """Of one PTX instruction, in the blocks that were counted."""

    issues: int = 0
    lanes: int = 0  # those whose guard was true


Profile = dict[int, Line]  # by line number


class Step(NamedTuple):
    instruction: Instruction
    issues: float
    lanes: float

    @property
    def name(self) -> str:
        return self.instruction.opcode[0]

    @property
    def lane_bytes(self) -> int:
        return next((ACCESS_BYTES[w] for w in self.instruction.opcode if w in ACCESS_BYTES), 4)

    @property
    def is_bulk_load(self) -> bool:
        return self.instruction.opcode[:3] == [BULK_LOAD, "S", "G"]

    @property
    def is_load(self) -> bool:
        return bool(self.lanes) and (self.name in LOADS or self.is_bulk_load)

    @property
    def waits_for_mbarrier(self) -> bool:
        return self.instruction.opcode[:2] == ["SYNCS", "PHASECHK"]

    @property
    def awaited(self) -> dict[int, int]:
        """The scoreboards that it waits for, and how many results each may still lack."""
        waits, text = self.instruction.waits, self.instruction.text
        boards = {board: 0 for board in range(waits.bit_length()) if waits >> board & 1}
        if self.name == "DEPBAR" and (match := re.search(r"SB(\d), (\w+)", text)):
            boards.setdefault(int(match[1]), int(match[2], 16))
        return boards


class Batch(NamedTuple):
    """Loads that are all issued before a wait for any of them."""

    moved: float = 0  # bytes
    unguarded: float = 0  # what they would have moved with every guard true
    issues: float = 0
    depth: int = 1  # the turns of a loop whose copies are in flight together

    def a_thread(self, total: float) -> float:
        return total * self.depth / self.issues / WARP


def _target(instruction: Instruction) -> str | None:
    is_usual = instruction.opcode[0] == "BRA" and "DIV" not in instruction.opcode
    match = is_usual and re.search(r"`\((.*)\)", instruction.text)
    return match[1] if match else None


def _goes_on(instruction: Instruction) -> bool:
    is_conditional = instruction.is_guarded or "," in instruction.text
    return is_conditional or instruction.opcode[0] not in ("BRA", "EXIT")


def _usual_path(code: Code) -> list[Instruction]:
    """Without the padding, the subroutines for rare operands, and the code for diverged warps."""
    places = {label: at for at, one in enumerate(code.instructions) for label in one.labels}
    reached, starts = set(), [0]
    while starts:
        for at in range(starts.pop(), len(code.instructions)):
            if at in reached:
                break
            reached.add(at)
            if target := _target(code.instructions[at]):
                starts.append(places[target])
            if not _goes_on(code.instructions[at]):
                break
    return [code.instructions[at] for at in sorted(reached)]


def _basic_blocks(path: list[Instruction]) -> list[list[Instruction]]:
    blocks: list[list[Instruction]] = [[]]
    for one in path:
        if one.labels:
            blocks.append([])
        blocks[-1].append(one)
        if one.opcode[0] in ("BRA", "EXIT"):
            blocks.append([])
    return [block for block in blocks if block]


def _copies(path: list[Instruction], profile: Profile) -> dict[int, int]:
    """How many copies ptxas made of the lines that were issued so many times."""
    warps = profile[min(profile)].issues
    exact: dict[int, list[int]] = collections.defaultdict(list)
    likely: dict[int, list[int]] = collections.defaultdict(list)
    repeats = collections.Counter((one.ptx_line, one.opcode[0]) for one in path)
    for (number, name), count in repeats.items():
        issues = profile.get(number, Line()).issues
        if name in ONE_FOR_ONE:
            exact[issues].append(count)
        elif issues > warps:  # in a loop of arithmetic alone, the typical instruction tells
            likely[issues] += [count] * count
    return {issues: statistics.median_low(counts) for issues, counts in (likely | exact).items()}


def _is_preheader(block: list[Instruction], later: list[Instruction]) -> bool:
    """Whether only the block before it leads to it, and it leads into a loop."""
    return bool(later) and not block[0].labels and any(_target(i) in later[0].labels for i in later)


def executed(code: Code, profile: Profile) -> list[Step]:
    """A basic block is issued as a whole, though ptxas moves a few instructions between blocks.
    What it lifts out of a loop into a block of its own runs no more often than the one before."""
    path = _usual_path(code)
    copies, end, before = _copies(path, profile), 0, 0.0
    steps: list[Step] = []
    for block in _basic_blocks(path):
        end += len(block)
        lines = [profile.get(one.ptx_line, Line()) for one in block]
        shares = [1 / copies.get(line.issues, 1) for line in lines]
        pairs = list(zip(lines, shares, strict=True))
        issues = statistics.median_high(line.issues * share for line, share in pairs)
        if 0 < before < issues and _is_preheader(block, path[end:]):
            issues = before
        if before := issues:
            for one, (line, share) in zip(block, pairs, strict=True):
                steps.append(Step(one, issues, min(line.lanes * share, issues * WARP)))
    return steps


def bytes_moved(steps: list[Step], *names: str) -> float:
    return sum(step.lane_bytes * step.lanes for step in steps if step.name in names)


def bulk_loads(steps: list[Step]) -> float:
    return sum(step.lanes for step in steps if step.is_bulk_load)


def loops(steps: list[Step]) -> dict[int, range]:
    """The places of each loop's steps, by that of the branch which closes it."""
    places: dict[str | None, int] = {}
    found = {}
    for at, step in enumerate(steps):
        places.update(dict.fromkeys(step.instruction.labels, at))
        if (target := _target(step.instruction)) in places:
            found[at] = range(places[target], at + 1)
    return found


def _waits_for_copies(step: Step) -> bool:
    return step.name == "DEPBAR" or step.waits_for_mbarrier


def _depth(body: list[Step]) -> int:
    """A loop that lets groups of copies stay behind at its wait has those in flight too."""
    groups = [step.instruction.sets for step in body if step.name == "LDGDEPBAR"]
    left = [step.awaited[groups[0]] for step in body if groups and groups[0] in step.awaited]
    return 1 + min(left, default=0)


def _only_copies(body: list[Step]) -> bool:
    """Whether a loop starts copies and goes on. It may wait in a rare turn, as at a ragged end."""
    copies = max((s.lanes for s in body if s.is_load and s.name != "LDG"), default=0)
    loads = max((s.lanes for s in body if s.name == "LDG"), default=0)
    return loads < copies / 2 and not any(map(_waits_for_copies, body))


def batches(steps: list[Step], bulk_bytes: float) -> Iterator[Batch]:
    """`bulk_bytes` is the size of a bulk copy, which the machine code has only in a register."""
    loading: set[int] = set()  # the ends of the loops that wait for their loads
    copying: set[int] = set()  # the whole of those that do not
    depths: dict[int, int] = {}
    for end, loop in reversed(loops(steps).items()):  # so that an inner loop has the last word
        body = steps[loop.start : loop.stop]
        depths |= dict.fromkeys(loop, _depth(body))
        if _only_copies(body):
            copying.update(loop)
        elif any(step.is_load for step in body):
            loading.add(end)
    batch, scoreboards = Batch(), 0
    for at, step in enumerate(steps):
        waits = _waits_for_copies(step) or step.instruction.waits & scoreboards or at in loading
        if at in copying:
            waits = False
        elif at - 1 in copying:  # every turn's copies are in flight together
            batch, scoreboards = batch._replace(issues=min(batch.issues, step.issues)), 0
        if batch.moved and waits:
            yield batch
            batch, scoreboards = Batch(), 0
        if step.is_load:
            moved = step.lanes * (bulk_bytes if step.is_bulk_load else step.lane_bytes)
            unguarded = max(moved, step.lane_bytes * step.issues * WARP)
            batch = Batch(
                batch.moved + moved,
                batch.unguarded + unguarded,
                max(batch.issues, step.issues),
                max(batch.depth, depths.get(at, 1) if step.name == "LDGSTS" else 1),
            )
            if step.instruction.sets != NO_SCOREBOARD:
                scoreboards |= 1 << step.instruction.sets
    if batch.moved:
        yield batch
