"""Configuration, threads, fork, and the path that GPU arrays take."""

import concurrent.futures
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ptxrt

LIBRARIES = Path(ptxrt.__file__).parent / "lib"


def test_the_package_stands_alone(new_process):
    loaded = new_process("""
        import sys
        ptxrt.softmax(np.ones(3), device="emulator")
        assert "torch" not in sys.modules
        print(open("/proc/self/maps").read())
    """)
    ours = [line for line in loaded.splitlines() if "libptxrt" in line or "emulator.so" in line]
    assert ours
    assert all(str(LIBRARIES.resolve()) in line for line in ours)
    assert "libinih" not in loaded
    assert "libxxhash" not in loaded


CONFIGURATIONS = [
    ("[kernels]\nsoftmax = off", r"AttributeError .*my.conf:2"),
    ("[kernels]\nsoftmax = perhaps", r"Error .*my.conf:2"),
    ("[cache]\nsize = 1", r"RuntimeWarning .*my.conf:2"),
]


@pytest.mark.parametrize(("text", "pattern"), CONFIGURATIONS)
def test_the_configuration_speaks(new_process, tmp_path, text, pattern):
    (tmp_path / "my.conf").write_text(text)
    code = f"""
        import re, warnings
        warnings.simplefilter("error")
        try:
            ptxrt.softmax
        except Exception as cause:
            print(bool(re.match({pattern!r}, f"{{type(cause).__name__}} {{cause}}")))
    """
    assert new_process(code, PTXRT_CONFIG="my.conf") == "True\n"


def test_threads_share_a_new_device():
    rows = [np.zeros(width, "f4") for width in range(1, 2000, 31)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: ptxrt.softmax(x, device="emulator:sm_86"), rows))
    assert all(np.allclose(y, 1 / y.size, rtol=2e-5, atol=0) for y in results)


def test_a_first_call_lets_other_threads_run():
    x, y = np.zeros((512, 1024), "f4"), np.zeros((512, 1024), "f4")
    ptxrt.softmax(x[:0], device="emulator:sm_89")
    worker = threading.Thread(
        target=ptxrt.softmax, args=(x,), kwargs={"out": y, "device": "emulator:sm_89"}
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # so the worker keeps the GIL until it gives it up
    try:
        worker.start()
        was_unfinished = y.item(-1) == 0
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert was_unfinished
    assert y[-1, -1] == 1 / 1024


def test_a_child_forked_before_any_call_can_call(new_process):
    code = """
        import os
        softmax = ptxrt.softmax
        if not (child := os.fork()):
            os._exit(0 if softmax(np.zeros(4), device="emulator")[0] == 0.25 else 1)
        print(os.waitpid(child, 0)[1], softmax(np.zeros(2), device="emulator")[0])
    """
    assert new_process(code) == "0 0.5\n"


# Under the driver's name the emulator is two GPUs, with memory, streams and graphs of their own.
ON_TWO_GPUS = """
        import ctypes as c, os, producers
        cuda, context, stream, graph = c.CDLL("libcuda.so.1"), *(c.c_void_p() for _ in range(3))
        def driver(name, *arguments):
            assert getattr(cuda, name)(*arguments) == 0, name
        def vector(kind):
            address = c.c_uint64()
            driver("cuMemAlloc_v2", c.byref(address), c.c_size_t(16))
            c.memset(address.value, 0, 16)
            return kind(address.value, 4, (producers.CUDA, 1))
        def first(array):
            return c.c_float.from_address(array.tensor.data).value
        driver("cuInit", 0)
        driver("cuDevicePrimaryCtxRetain", c.byref(context), 1)
        driver("cuCtxPushCurrent_v2", context)
        driver("cuStreamCreate", c.byref(stream), 1)
        producers.Exchanging.current_streams = (None, stream.value)
        x, y, ours = map(vector, (producers.Vector, producers.Vector, producers.Exchanging))
"""
GPU_PATHS = {
    "an unknown library gets the default stream": """
        ptxrt.softmax(x, out=y)
        print(x.streams == y.streams == [1], first(y))
    """,
    "a given stream is passed to each producer": """
        ptxrt.softmax(ours, out=y, stream=stream.value)
        driver("cuStreamSynchronize", stream)
        print(ours.streams == y.streams == [stream.value], first(y))
    """,
    "the current stream is used, and can be captured": """
        driver("cuStreamBeginCapture_v2", stream, 0)
        ptxrt.softmax(ours, out=y)
        driver("cuStreamEndCapture", stream, c.byref(graph))
        waited = first(y) == 0
        driver("cuGraphInstantiateWithFlags", c.byref(graph), graph, c.c_uint64(0))
        driver("cuGraphLaunch", graph, stream)
        driver("cuStreamSynchronize", stream)
        print(waited and not ours.streams and y.streams == [stream.value], first(y))
    """,
    "a forked child is told why it has no GPU": """
        ptxrt.softmax(x, out=y)
        if not (child := os.fork()):
            try:
                ptxrt.softmax(x, out=y)
            except ptxrt.Error as cause:
                os._exit("fork" not in str(cause))
            os._exit(1)
        print(os.waitpid(child, 0)[1] == 0, first(y))
    """,
}


@pytest.mark.parametrize("code", GPU_PATHS.values(), ids=GPU_PATHS)
def test_gpu_arrays(new_process, tmp_path, code):
    (tmp_path / "libcuda.so.1").symlink_to(LIBRARIES / "ptxrt/emulator.so")
    assert new_process(ON_TWO_GPUS + code, LD_LIBRARY_PATH=str(tmp_path)) == "True 0.25\n"
