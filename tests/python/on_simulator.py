"""Runs the compat calls on the CPU, and then those and E5M2's as if on the simulated GPU.

PyTorch cannot use the simulator, so this replaces what the package asks of a tensor: its device and
its address. A storage is uploaded when its address is first taken, and `cpu()` downloads it.
"""

import ctypes
from types import SimpleNamespace

import e5m2_against_pytorch
import plain
import torch
from blockjit import nn, ops
from blockjit.compat import flashinfer, sgl_kernel, trtllm, vllm

driver = ctypes.CDLL("libcuda.so.1")
stream = ctypes.c_void_p()
mirrors = {}


def call(name, *arguments):
    assert driver[name](*arguments) == 0, name


def mirror(tensor):
    storage = tensor.untyped_storage()
    host, size = ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes())
    if host.value not in mirrors:
        address = ctypes.c_uint64()
        call("cuMemAlloc_v2", ctypes.byref(address), size)
        call("cuMemcpyHtoD_v2", address, host, size)
        call("cuStreamSynchronize", None)
        mirrors[host.value] = (address, storage)
    return host, mirrors[host.value][0], size


def download(tensor, wait=True):
    assert tensor.untyped_storage().data_ptr() in mirrors, "no kernel on the GPU wrote it"
    if wait:
        call("cuStreamSynchronize", stream)
    call("cuMemcpyDtoH_v2", *mirror(tensor))
    return tensor.clone()


def pretend():
    context, non_blocking = ctypes.c_void_p(), 1
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", ctypes.byref(stream), non_blocking)
    # The shortcut for the CPU would see through this, and any mode of PyTorch's turns that off.
    torch.set_default_device("cpu")
    torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=stream.value)
    tensor, gpu, to = torch.Tensor, torch.device("cuda:0"), torch.Tensor.to
    tensor.is_cpu, tensor.is_cuda, tensor.device, tensor.cpu = False, True, gpu, download
    tensor.data_ptr = lambda self: mirror(self)[1].value + self.storage_offset() * self.itemsize
    tensor.to = lambda self, *where: to(self, *(each for each in where if each != gpu))


torch.manual_seed(1)
x, g, one = torch.randn(3, 1024).bfloat16(), torch.tensor(400.0), torch.tensor([1e-5])
b, b_scales = ops.quantize(torch.randn(128, 1024), "e4m3:128x128")
b4, b4_scales = trtllm.fp4_quantize(torch.randn(40, 1024), g, 16)
layer = nn.Linear(b, b_scales, "e4m3:128x128", torch.randn(128), quantize_input=True)


def results():
    a, a_scales = ops.quantize(x, "e4m3:1x128:colmajor")
    a4, a4_scales = flashinfer.fp4_quantize(x, g)
    packed = vllm.convert_weight_packed(b)
    unswizzled = trtllm.nvfp4_block_scale_interleave_reverse(a4_scales)
    exact = [
        a4.cpu(),
        a4_scales.cpu(),
        unswizzled.cpu(),
        flashinfer.block_scale_interleave(unswizzled).cpu(),
        flashinfer.e2m1_and_ufp8sf_scale_to_float(a4, a4_scales, g),
        flashinfer.mxfp4_dequantize(*flashinfer.mxfp4_quantize(x)),
    ]
    near = [
        sgl_kernel.fp8_blockwise_scaled_mm(a, b.t(), a_scales, b_scales.t(), torch.float32),
        vllm.fp8_scaled_mm_cpu(x, packed, b_scales, [128, 128], None, torch.float32, True),
        trtllm.fp4_gemm(a4, b4, a4_scales, b4_scales, one, False, torch.float32),
        layer(x),
    ]
    return exact, [each.cpu().float() for each in near]


exact, near = results()
pretend()
exact_on_gpu, near_on_gpu = results()
for actual, expected in zip(exact_on_gpu, exact, strict=True):
    assert torch.equal(actual, expected)
for actual, expected in zip(near_on_gpu, near, strict=True):
    assert (actual - expected).norm() < 1e-3 * expected.norm()
for check in e5m2_against_pytorch.CHECKS:
    check()

# The simulator runs a stream only when something waits for it.
codes = flashinfer.fp4_quantize(x, g)[0]
call("cuMemsetD8_v2", mirror(codes)[1], 0, mirror(codes)[2])
assert not download(codes, wait=False).any()
assert torch.equal(codes.cpu(), plain.quantize_fp4(x, 16, g)[0])
print(len(exact + near), "results match, on the current stream")
