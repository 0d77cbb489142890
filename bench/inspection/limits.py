"""What keeps a large call from the speed of the bus. docs/performance.md has the reasons."""

from collections.abc import Callable

from .gpus import H100, KB, Gpu
from .measure import Launch, Measures

H100_IN_FLIGHT_BYTES = 48 * KB
MOST_ISSUE_SHARE = 0.70
MOST_SECTOR_RATIO = 1.25
MOST_CONFLICTS_PER_LINE = 2
LEAST_BUSY_SHARE = 0.9
# Between one read and two, since the blocks that were counted may have more work than the others.
MOST_READS = 1.5

#: Gives words for how a call falls short, or None.
Rule = Callable[[Measures, Gpu], str | None]


def streaming(call: Measures) -> list[Launch]:
    return [launch for launch in call.launches if launch.streams]


def in_flight_bytes(call: Measures) -> int:
    return min(launch.in_flight_bytes for launch in streaming(call))


def least_in_flight_bytes(gpu: Gpu) -> float:
    """At the same latency, it goes with a multiprocessor's share of the bus."""
    share = (gpu.bus_gbps / gpu.multiprocessors) / (H100.bus_gbps / H100.multiprocessors)
    return H100_IN_FLIGHT_BYTES * share


def _spills(call: Measures, _: Gpu) -> str | None:
    spilt = max(launch.stack_bytes for launch in call.launches)
    return f"spills {spilt} bytes a thread" if spilt else None


def _in_flight(call: Measures, gpu: Gpu) -> str | None:
    found = in_flight_bytes(call)
    return f"{found // KB} KB in flight" if found < least_in_flight_bytes(gpu) else None


def _issue_slots(call: Measures, _: Gpu) -> str | None:
    is_over = call.issue_share > MOST_ISSUE_SHARE and not call.is_f64
    return f"{call.issue_share:.0%} of the issue slots" if is_over else None


def _sectors(call: Measures, _: Gpu) -> str | None:
    is_over = call.sector_ratio > MOST_SECTOR_RATIO
    return f"{call.sector_ratio:.2f} times the sectors" if is_over else None


def _bank_conflicts(call: Measures, _: Gpu) -> str | None:
    is_over = call.conflicts_per_line > MOST_CONFLICTS_PER_LINE
    return f"{call.conflicts_per_line:.1f} bank conflicts for 128 bytes" if is_over else None


def _fence(call: Measures, _: Gpu) -> str | None:
    return "a MEMBAR fence" if any(launch.fences for launch in streaming(call)) else None


def _blocks(call: Measures, gpu: Gpu) -> str | None:
    blocks = min(launch.blocks for launch in streaming(call))
    is_under = blocks < LEAST_BUSY_SHARE * gpu.multiprocessors
    return f"{blocks} blocks for {gpu.multiprocessors} multiprocessors" if is_under else None


def _read_once(call: Measures, gpu: Gpu) -> str | None:
    again = [
        f"{name} {times:.1f} times" for name, times in call.reads.items() if times > MOST_READS
    ]
    return f"reads {' and '.join(again)}" if again and call.row_bytes <= gpu.cluster_bytes else None


def _register_budget(call: Measures, _: Gpu) -> str | None:
    has_one = all(launch.has_register_budget for launch in streaming(call))
    return None if has_one else "no register budget"


def _dependent_launch(call: Measures, gpu: Gpu) -> str | None:
    lacks_it = gpu.has_dependent_launch and not all(each.is_dependent for each in call.launches)
    return "no dependent launch" if lacks_it else None


LIMITS: dict[str, Rule] = {
    "spills": _spills,
    "in_flight": _in_flight,
    "issue_slots": _issue_slots,
    "sectors": _sectors,
    "bank_conflicts": _bank_conflicts,
    "fence": _fence,
    "blocks": _blocks,
    "read_once": _read_once,
}
# A call can be clear without these, but a record notices their loss.
SAFEGUARDS: dict[str, Rule] = {
    "register_budget": _register_budget,
    "dependent_launch": _dependent_launch,
}


def shortfalls(rules: dict[str, Rule], call: Measures, gpu: Gpu) -> dict[str, str]:
    return {name: words for name, rule in rules.items() if (words := rule(call, gpu))}
