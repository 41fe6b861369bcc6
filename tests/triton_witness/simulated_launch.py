"""Compiles a Triton kernel with no GPU, and runs its PTX in the simulator."""

import ctypes
import functools
import os
from dataclasses import dataclass
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

CARDS = [80, 89, 90, 120]
TYPE_NAMES = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "fp8e4nv",
    torch.uint8: "u8",
}
# CUtensorMapDataType's unsigned integers, by their size.
MAP_TYPES = {1: 0, 2: 1, 4: 2}
MAX_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.


@dataclass
class Tiled:
    """A matrix that the kernel reaches by TMA."""

    tensor: torch.Tensor
    block: tuple[int, int]


@functools.cache
def driver():
    os.environ["CUDA_SIM_DEVICES"] = ",".join(map(str, CARDS))
    os.environ["CUDA_SIM_DRIVER"] = "13010"  # Triton writes PTX 9.1 for sm_120.
    library = ctypes.CDLL(Path(__file__).parents[2] / "build/cuda_sim/libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def call(name, *arguments):
    assert getattr(driver(), name)(*arguments) == 0, f"{name} failed; stderr has the reason"


def made_by(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


def upload(tensor):
    size = ctypes.c_size_t(tensor.nbytes)
    address = made_by("cuMemAlloc_v2", size)
    call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(tensor.data_ptr()), size)
    return address


def tiled_parameters(tensor, address, meta):
    """Triton passes a tensor map, and then the shape and the strides."""
    room = ctypes.create_string_buffer(256)
    tensor_map = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
    call(
        "cuTensorMapEncodeTiled",
        *(tensor_map, MAP_TYPES[tensor.itemsize], 2, address),
        (ctypes.c_uint64 * 2)(*reversed(tensor.shape)),
        (ctypes.c_uint64 * 1)(tensor[0].nbytes),
        (ctypes.c_uint32 * 2)(*reversed(meta["block_size"])),
        (ctypes.c_uint32 * 2)(1, 1),
        *(0, meta["swizzle"], 0, 0),
    )
    return [tensor_map, *map(ctypes.c_int32, tensor.shape), *map(ctypes.c_int64, tensor.stride())]


def type_of(argument):
    if isinstance(argument, Tiled):
        rows, cols = argument.block
        return f"tensordesc<{TYPE_NAMES[argument.tensor.dtype]}[{rows},{cols}]>"
    return "*" + TYPE_NAMES[argument.dtype]


def launch(kernel, card, arguments, warps=4, **constants):
    """Runs one block, copies every argument back, and returns the PTX."""
    types = [*map(type_of, arguments), *["constexpr"] * len(constants)]
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if name[0] == "*"}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", card, 32), {"num_warps": warps})

    call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", CARDS.index(card)))
    ptx = compiled.asm["ptx"]
    module = made_by("cuModuleLoadData", ptx.encode())
    function = made_by("cuModuleGetFunction", module, compiled.name.encode())
    shared_bytes = compiled.metadata.shared
    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, shared_bytes)

    tensors = [each.tensor if isinstance(each, Tiled) else each for each in arguments]
    addresses = [upload(tensor) for tensor in tensors]
    maps = iter(compiled.metadata.tensordesc_meta)
    parameters = []
    for argument, tensor, address in zip(arguments, tensors, addresses, strict=True):
        is_tiled = isinstance(argument, Tiled)
        parameters += tiled_parameters(tensor, address, next(maps)) if is_tiled else [address]
    parameters += [ctypes.c_void_p(), ctypes.c_void_p()]  # Scratch that these kernels do not use.
    pointers = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
    call("cuLaunchKernel", function, 1, 1, 1, 32 * warps, 1, 1, shared_bytes, None, pointers, None)

    for tensor, address in zip(tensors, addresses, strict=True):
        host = ctypes.c_void_p(tensor.data_ptr())
        call("cuMemcpyDtoH_v2", host, address, ctypes.c_size_t(tensor.nbytes))
    return ptx
