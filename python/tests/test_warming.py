"""A program that is traced, warmed with the ptxrt command, and then forbidden to compile."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import ptxrt

COMMAND = shutil.which("ptxrt", path=Path(__file__).parents[2] / "build/tools") or shutil.which(
    "ptxrt"
)
LIBRARY = Path(ptxrt.__file__).parent / "lib/libptxrt.so.0"
PROGRAM = """
    import concurrent.futures, os
    base = np.ones((6, 67), "f4")
    views = [base, base[:, 1:65], base.T, base[::-1, ::2], np.broadcast_to(base[0], (3, 67))]
    calls = [(ptxrt.softmax, x, {"scale": 0.5, "lse": True}) for x in views]
    calls += [(ptxrt.reduce_sum, x, {"axis": 0}) for x in views]
    calls += [(ptxrt.log_softmax, base.T, {"order": "K", "mask": base[:, 3]})]

    def status_of(call):
        try:
            call[0](call[1], **call[2], device="emulator")
        except ptxrt.Error as cause:
            return cause.status
        return "ran"

    ptxrt.never_compile("FORBIDDEN" in os.environ)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        print(len(calls), *set(pool.map(status_of, calls * 6)))
"""


@pytest.mark.skipif(not COMMAND, reason="no ptxrt command in build/ or on the PATH")
def test_a_warmed_program_never_compiles(new_process, tmp_path):
    trace, cache = tmp_path / "calls.txt", str(tmp_path / "warmed")
    assert new_process(PROGRAM, PTXRT_TRACE=str(trace)) == "11 ran\n"
    assert len(trace.read_text().splitlines()) == 11
    assert new_process(PROGRAM, PTXRT_CACHE_DIR=cache, FORBIDDEN="") == "11 not_compiled\n"

    # An entry serves one driver, and each build's emulator is another.
    variables = os.environ | {"PTXRT_CACHE_DIR": cache, "LD_PRELOAD": str(LIBRARY)}
    warm = [COMMAND, "cache", "warm", trace, "--device", "emulator"]
    subprocess.run(warm, env=variables, check=True)
    assert new_process(PROGRAM, PTXRT_CACHE_DIR=cache, FORBIDDEN="") == "11 ran\n"
