"""DLPack producers written with ctypes, so that a test controls every field."""

import ctypes as c

CPU, CUDA = 1, 2
READ_ONLY, IS_COPIED = 1, 2

new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


class Vector:
    """An f32 vector at an address, which notes the streams that it is asked to order."""

    def __init__(self, address, count, device=(CPU, 0), stride=1, offset=0, flags=0, major=1):
        self.device, self.streams = device, []
        shape, strides = (c.c_int64 * 1)(count), (c.c_int64 * 1)(stride)
        self.tensor = DLTensor(address, device, 1, 2, 32, 1, shape, strides, offset)
        self.managed = Versioned((major, 0), None, None, flags, self.tensor)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        assert max_version == (1, 0)
        self.streams.append(stream)
        return new_capsule(c.addressof(self.managed), b"dltensor_versioned", None)


class Legacy:
    """Knows nothing of DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(DLTensor))
def view(array, tensor):
    tensor[0] = array.tensor
    return 0


@c.PYFUNCTYPE(c.c_int, c.c_int, c.c_int32, c.POINTER(c.c_void_p))
def current_stream(device_type, device, stream):
    stream[0] = Exchanging.current_streams[device]
    return 0


ADDRESSES = (c.cast(function, c.c_void_p) for function in (view, current_stream))
EXCHANGE_TABLE = (c.c_void_p * 7)(1, None, None, None, None, *ADDRESSES)
EXCHANGE_NAME = b"dlpack_exchange_api"  # a capsule only borrows its name


class Exchanging(Vector):
    """Has a current stream on each device, and tells it as PyTorch does."""

    current_streams = (None, None)
    __dlpack_c_exchange_api__ = new_capsule(EXCHANGE_TABLE, EXCHANGE_NAME, None)
