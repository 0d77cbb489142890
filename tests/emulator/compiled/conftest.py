"""Runs PTX on the emulator of a build tree, with NumPy arrays for arguments."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--tree", default="build", help="the build tree")


class EmulatorError(Exception):
    pass


class Api(ctypes.Structure):
    _fields_ = (
        ("version", c_uint),
        ("pose", CFUNCTYPE(c_int, POINTER(c_uint), POINTER(c_int))),
        ("begin_call", c_void_p),
        ("end_call", c_void_p),
        ("last_fault", CFUNCTYPE(c_char_p)),
    )


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


def dimensions(size):
    return (*np.atleast_1d(size), 1, 1)[:3]


class Device:
    def __init__(self, tree, sm):
        self.driver = ctypes.CDLL(str(Path(tree, "emulator/.libs/emulator.so").resolve()))
        self.api = Api.in_dll(self.driver, "ptxrt_emulator_api")
        self.sm = sm
        ordinal, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        assert self.api.pose((c_uint * 16)(sm), ordinal) == 0
        self.call("cuDevicePrimaryCtxRetain", byref(context), ordinal)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if getattr(self.driver, name)(*arguments):
            raise EmulatorError(self.api.last_fault().decode())

    def load(self, ptx):
        module = c_void_p()
        self.call("cuModuleLoadData", byref(module), ptx.encode())
        return module

    def upload(self, array):
        assert array.flags.c_contiguous
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
        ctypes.memmove(address.value, array.ctypes.data, array.nbytes)
        return np.array(address.value, np.uint64)

    def launch(self, module, entry, grid, block, arguments, shared_bytes=0):
        """An array goes by pointer and is read back. An int is 32 bits, and so is a float."""
        function = c_void_p()
        self.call("cuModuleGetFunction", byref(function), module, entry.encode())
        self.call("cuFuncSetAttribute", function, 8, shared_bytes)
        scalars = {int: np.int32, float: np.float32}
        values = [
            self.upload(a) if isinstance(a, np.ndarray) else np.array(a, scalars.get(type(a)))
            for a in arguments
        ]
        config = LaunchConfig(dimensions(grid), dimensions(block), shared_bytes)
        pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
        self.call("cuLaunchKernelEx", byref(config), function, pointers, None)
        for array, address in zip(arguments, values, strict=True):
            if isinstance(array, np.ndarray):
                ctypes.memmove(array.ctypes.data, int(address), array.nbytes)
                self.call("cuMemFree_v2", c_uint64(int(address)))


@pytest.fixture(scope="session")
def open_device(pytestconfig):
    return lambda sm: Device(pytestconfig.getoption("tree"), sm)


@pytest.fixture
def raises_fault():
    return lambda words: pytest.raises(EmulatorError, match=words)


@pytest.fixture
def rng():
    return np.random.default_rng(7)
