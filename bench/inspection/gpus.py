"""The GPUs that a call can be judged for, by NVIDIA's published figures."""

import math
from typing import NamedTuple

KB = 1024
WARP = 32
# The same on all of them. A warp takes its registers, in whole units, from one quarter of the file.
SCHEDULERS, QUARTER_REGISTERS, REGISTER_UNIT, RESERVED_SHARED_BYTES = 4, 16384, 256, KB


class Gpu(NamedTuple):
    name: str
    sm: int
    multiprocessors: int
    clock_mhz: int
    bus_gbps: int  # what a copy reaches: nine tenths of the published peak
    threads: int  # this and the next two are a multiprocessor's
    blocks: int
    shared_kb: int
    cluster_blocks: int

    @property
    def device(self) -> str:
        return f"emulator:sm_{self.sm},sms={self.multiprocessors}"

    @property
    def has_dependent_launch(self) -> bool:
        return self.sm >= 90

    @property
    def cluster_bytes(self) -> int:
        """Of registers and shared memory."""
        return self.cluster_blocks * (SCHEDULERS * QUARTER_REGISTERS * 4 + self.shared_kb * KB)

    def issue_slots(self, moved_bytes: int) -> float:
        """The warp instructions that it can issue while its bus moves so much."""
        seconds = moved_bytes / (self.bus_gbps * 1e9)
        return seconds * self.clock_mhz * 1e6 * SCHEDULERS * self.multiprocessors

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        warps = math.ceil(threads / WARP)
        warp_registers = math.ceil(WARP * registers / REGISTER_UNIT) * REGISTER_UNIT
        return min(
            self.blocks,
            self.threads // WARP // warps,
            SCHEDULERS * (QUARTER_REGISTERS // warp_registers) // warps,
            self.shared_kb * KB // (shared_bytes + RESERVED_SHARED_BYTES),
        )


GPUS = (
    Gpu("H100", 90, 132, 1755, 3000, 2048, 32, 228, 8),  # SXM, 3350 GB/s
    Gpu("A100", 80, 108, 1410, 1835, 2048, 32, 164, 1),  # SXM 80 GB, 2039 GB/s
    Gpu("L4", 89, 58, 2040, 270, 1536, 24, 100, 1),  # 300 GB/s
    Gpu("B200", 100, 148, 1965, 7200, 2048, 32, 228, 8),  # 8000 GB/s
)
H100 = GPUS[0]
