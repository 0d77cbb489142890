"""The launches that Triton's softmax and CUB's sum would make for a case, found with no GPU."""

import ctypes as c
import functools
import hashlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchlib.cases import BENCH, Case

from . import compiler
from .gpus import WARP, Gpu
from .programs import Failure, run

# Stand for the addresses, in a launch's arguments.
X, Y = 0x1111_0000_0000, 0x2222_0000_0000
CUB_SUM, CUB_DTYPES = 0, ("bf16", "f32")  # as in cub_peer.cu
RESIDENT_BLOCKS = c.CFUNCTYPE(c.c_int, c.c_char_p, c.c_int)
LAUNCH = c.CFUNCTYPE(None, c.c_char_p, c.c_uint, c.c_uint, c.POINTER(c.c_void_p))


class PeerLaunch(NamedTuple):
    label: str
    ptx: str  # whose one entry is called "peer"
    arguments: bytes
    blocks: int
    threads: int
    shared_bytes: int
    outputs: int


def triton_launches(case: Case, gpu: Gpu) -> Iterator[PeerLaunch]:
    """One for each tiling that bench/compare times."""
    from benchlib import triton_softmax

    for tiling in triton_softmax.tilings(case):
        kernel = triton_softmax.compile_for(case, tiling, gpu.sm)
        ptx = re.sub(r"(\.target sm_\d+)a", r"\1", kernel.asm["ptx"])
        yield PeerLaunch(
            f"Triton {tiling}",
            re.sub(rf"\b{kernel.name}\b", "peer", ptx),
            struct.pack("4Q", X, Y, 0, 0),  # it adds two pointers of its own
            tiling.programs,
            tiling.warps * WARP,
            kernel.metadata.shared,
            case.elements,
        )


@functools.cache
def _cub(sm: int, cache: Path) -> tuple[c.CDLL, str]:
    """The peer that bench/compare times, over a runtime that only records; and its PTX."""
    sources = [BENCH / "cuda/cub_peer.cu", BENCH / "cuda/launch_recorder.cc"]
    text = compiler.version() + "".join(source.read_text() for source in sources)
    folder = cache / f"cub-{sm}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    if not (folder / "cub.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", "-std=c++17", f"-arch=compute_{sm}", "-shared", "-Xcompiler=-fPIC"]
        keeping = ["--keep", f"--keep-dir={folder}"]
        # PyTorch has loaded the real runtime, whose functions would otherwise come first.
        own_runtime = ["-cudart=none", "-Xlinker=-Bsymbolic-functions"]
        run("nvcc", *flags, *keeping, *own_runtime, "-o", folder / "cub.so", *sources)
    return c.CDLL(str(folder / "cub.so")), (folder / "cub_peer.ptx").read_text()


def _only_entry(ptx: str, entry: str) -> str:
    head, *parts = re.split(r"^(?=(?:\.visible |\.weak )?\.entry )", ptx, flags=re.MULTILINE)
    own = next(part for part in parts if f".entry {entry}(" in part)
    own = ".visible " + own[own.index(".entry") : own.index("\n}\n") + 3]
    return "".join(re.findall(r"^\.(?:version|target|address_size).*\n", head, re.MULTILINE)) + (
        own.replace(entry, "peer")
    )


def _packed(ptx: str, pointers: Any) -> bytes:
    packed = b""
    parameters = re.findall(
        r"\.param (?:\.align (\d+) )?\.\w(\d+) .*peer_param_\d+(?:\[(\d+))?", ptx
    )
    for index, (alignment, bits, count) in enumerate(parameters):
        packed += bytes(-len(packed) % int(alignment or int(bits) // 8))
        packed += c.string_at(pointers[index], int(bits) // 8 * int(count or 1))
    return packed


def cub_launches(case: Case, gpu: Gpu, cache: Path) -> Iterator[PeerLaunch]:
    """The one that reads the input. A second would only add up a number for each block."""
    library, module = _cub(gpu.sm, cache)
    launches = []

    def resident_blocks(entry: bytes, threads: int) -> int:
        source = compiler.Source(_only_entry(module, entry.decode()), "peer")
        code = compiler.compile_all([source], gpu.sm, cache)[source]
        if isinstance(code, Failure):
            return 0
        return gpu.resident_blocks(threads, code.registers, code.shared_bytes)

    def launch(entry: bytes, blocks: int, threads: int, pointers: Any) -> None:
        ptx = _only_entry(module, entry.decode())
        # A whole array's blocks write f32 to the scratch, which y stands for.
        outputs = case.outer if case.outer > 1 else 2 * blocks
        launches.append(PeerLaunch("CUB", ptx, _packed(ptx, pointers), blocks, threads, 0, outputs))

    callbacks = RESIDENT_BLOCKS(resident_blocks), LAUNCH(launch)
    library.pose_as(gpu.sm, gpu.multiprocessors, *callbacks)
    what = (CUB_SUM, CUB_DTYPES.index(case.dtype), case.outer, case.axis)
    scratch_bytes = c.byref(c.c_size_t(1 << 30))
    if status := library.cub_reduce(*what, *map(c.c_void_p, (X, Y, Y)), scratch_bytes, None):
        raise Failure(f"CUB gave status {status} for {case}")
    yield launches[0]
