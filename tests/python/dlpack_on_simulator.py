"""Gives a handle the tensors of a library that has yet to write them, on a stream of its own.

The simulator runs a stream only when something waits for it. So unless the handle tells the library
which stream must wait, the kernel reads zeros.
"""

import ctypes

import blockjit
import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype = ctypes.c_void_p
CUDA, LEGACY_STREAM = 2, 1


def call(name, *arguments):
    assert driver[name](*arguments) == 0, name


def new_stream():
    stream, non_blocking = ctypes.c_void_p(), 1
    call("cuStreamCreate", ctypes.byref(stream), non_blocking)
    return stream


def upload(array):
    address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
    call("cuMemAlloc_v2", ctypes.byref(address), size)
    call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(array.ctypes.data), size)
    call("cuStreamSynchronize", None)
    return address


class OldArray:
    """From before DLPack 1.0, which added `max_version`."""

    def __init__(self, values):
        self.host, self.stream, self.told = np.zeros_like(values), new_stream(), []
        self.address, size = upload(self.host), ctypes.c_size_t(values.nbytes)
        call("cuMemcpyDtoDAsync_v2", self.address, upload(values), size, self.stream)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream=None):
        self.told.append(stream)
        if stream is not None:
            call("cuStreamSynchronize", self.stream)
        capsule = self.host.__dlpack__()
        tensor = capsule_pointer(ctypes.py_object(capsule), b"dltensor")
        ctypes.c_uint64.from_address(tensor).value = self.address.value
        ctypes.c_int32.from_address(tensor + 8).value = CUDA
        return capsule

    def download(self):
        host, size = ctypes.c_void_p(self.host.ctypes.data), ctypes.c_size_t(self.host.nbytes)
        call("cuMemcpyDtoH_v2", host, self.address, size)
        return self.host


class Array(OldArray):
    def __dlpack__(self, *, stream=None, max_version=None):
        return super().__dlpack__(stream)


context = ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxPushCurrent_v2", context)
dequantize = blockjit.compile("dequantize k=8 in=e4m3:row out=f32", "cuda")
for stream in (None, new_stream().value):
    one = 0x38
    codes, scales = Array(np.full((2, 8), one, np.uint8)), OldArray(np.float32([3, 5]))
    out = Array(np.zeros((2, 8), np.float32))
    dequantize(input=(codes, scales), out=out, stream=stream)
    call("cuStreamSynchronize", ctypes.c_void_p(stream))
    assert out.download().tolist() == [[3] * 8, [5] * 8]
    assert codes.told == scales.told == out.told == [stream or LEGACY_STREAM]
print("the kernel waited for its inputs")
