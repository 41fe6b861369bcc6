"""Runs a dense layer in PyTorch, vLLM or OpenVINO, for blockjit-peers, which starts it.

After the weights (see channel.py), these arrive again and again: the rows of a new input, or 0 for
the last one again, and the number of calls (i64), and then any input (f32). We answer the seconds
that the calls took (f64), and for a new input, the output (f32).
"""

import argparse
import importlib
import itertools
import os
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from channel import Channel, Weights, vllm_ops, warm_up
from torch import Tensor

# A longer call needs no warming up.
SHORT_SECONDS = 0.05


class Peer(Protocol):
    products: int
    """How many products one `run` makes, each with its own copy of the weights."""
    overhead: float
    """The seconds of a `run` that go to Python and to dispatching, which are not counted."""

    def bind(self, x: Tensor) -> Tensor:
        """Takes the input of the next runs, and returns its product."""

    def run(self) -> object: ...


class TorchOp:
    products = 1

    def __init__(
        self, op: Callable[..., Tensor], tensors: list[Tensor], tiny: list[Tensor], copies: int
    ) -> None:
        """`tiny` is like `tensors`, but for 32 x 128 weights, which take next to no time."""
        self.op, self.copies = op, itertools.cycle([tiny])
        self.bind(torch.zeros(1, 128))
        self.overhead = min(timeit.repeat(self.run, number=100, repeat=20)) / 100
        self.copies = itertools.cycle([[each.clone() for each in tensors] for _ in range(copies)])

    def bind(self, x: Tensor) -> Tensor:
        self.x = x.bfloat16()
        return self.run()

    def run(self) -> Tensor:
        return self.op(self.x, *next(self.copies))


def load_vllm(weights: Weights, copies: int) -> Peer:
    vllm_ops()
    op, pack = torch.ops._C.fp8_scaled_mm_cpu.default, torch.ops._C.convert_weight_packed
    return TorchOp(
        lambda x, codes, scales: op(x, codes, scales, [128, 128], None, x.dtype, True),
        [pack(weights.codes), weights.scales],
        [pack(torch.zeros(32, 128, dtype=weights.codes.dtype)), torch.ones(1, 1)],
        copies,
    )


class OpenVino:
    """An inference takes some microseconds to start, so each model has several products."""

    MODELS = 16
    overhead = 0.0

    def __init__(self, weights: Weights, copies: int, options: argparse.Namespace) -> None:
        # Without this package, importing OpenVINO sends nothing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        self.ov: Any = importlib.import_module("openvino")
        self.ops: Any = importlib.import_module("openvino.opset14")
        self.precision = options.peer.split()[1]
        self.products = -(-copies // self.MODELS)
        settings = {
            "INFERENCE_NUM_THREADS": options.threads,
            "INFERENCE_PRECISION_HINT": self.precision,
            "ENABLE_CPU_PINNING": False,
        }
        core = self.ov.Core()
        self.requests = [
            core.compile_model(self._model(weights, first), "CPU", settings).create_infer_request()
            for first in range(0, copies, self.products)
        ]
        self.turns = itertools.cycle(self.requests)
        self.isa = "avx2" if options.isa.startswith("avx2") else "avx512"

    def _tensor(self, bits: Tensor, type: str, *shape: int) -> Any:  # noqa: ANN401
        tensor = self.ov.Tensor(getattr(self.ov.Type, type), self.ov.Shape(shape))
        tensor.data.view(np.uint8).reshape(-1)[:] = bits.view(torch.uint8).flatten().numpy()
        return tensor

    def _model(self, weights: Weights, first: int) -> Any:  # noqa: ANN401
        """Each copy has its rows in another order, so that no two can be merged."""
        ops, floats = self.ops, getattr(self.ov.Type, self.precision)
        (n, blocks), k = weights.scales.shape, 2 * weights.codes.shape[1]
        scale_type = "f8e8m0" if weights.scales.dtype == torch.float8_e8m0fnu else "f8e4m3"
        x, products = ops.parameter([-1, k], floats), []
        for copy in range(first, first + self.products):
            codes, scales = (
                ops.constant(self._tensor(bits.view(torch.uint8).roll(copy, 0), type, n, *shape))
                for bits, type, shape in [
                    (weights.codes, "f4e2m1", (blocks, k // blocks)),
                    (weights.scales, scale_type, (blocks, 1)),
                ]
            )
            values = ops.multiply(ops.convert(codes, floats), ops.convert(scales, floats))
            products.append(ops.matmul(x, ops.reshape(values, [n, k], False), False, True))
        return self.ov.Model(products, [x])

    def bind(self, x: Tensor) -> Tensor:
        dtype = torch.bfloat16 if self.precision == "bf16" else torch.float32
        input = self._tensor(x.to(dtype), self.precision, *x.shape)
        for request in self.requests:
            request.set_input_tensor(input)
            request.infer(share_outputs=True)  # The first call at each size makes its kernels.
        self._check_kernel()
        out = self.requests[0].get_output_tensor(0).data
        return torch.from_numpy(out.view(np.uint8)).view(dtype)

    def _check_kernel(self) -> None:
        """It must keep the weights in FP4, and use the instructions that it is held to."""
        graph = self.requests[0].get_compiled_model().get_runtime_model().get_ordered_ops()
        kernels = {node.get_rt_info()["primitiveType"].astype(str) for node in graph}
        types = {node.get_output_element_type(0).get_type_name() for node in graph}
        if "f4e2m1" not in types or f"brgemm_{self.isa}_{self.precision}" not in kernels:
            raise SystemExit(f"OpenVINO runs {kernels} on {types}")

    def run(self) -> None:
        next(self.turns).infer(share_outputs=True)


def hold_to(isa: str) -> None:
    """`isa` is oneDNN's name. PyTorch and OpenVINO read these at their first use."""
    os.environ["ONEDNN_MAX_CPU_ISA"] = isa.upper()
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2" if isa.startswith("avx2") else "avx512"


def serve(channel: Channel, peer: Peer, k: int) -> None:
    seconds = 0.0
    while True:
        rows, calls = channel.receive(torch.int64, 2).tolist()
        out = peer.bind(channel.receive(torch.float32, rows, k)).clone() if rows else None
        if seconds < SHORT_SECONDS:
            warm_up(peer.run)
        runs, start = -(-calls // peer.products), time.perf_counter()
        for _ in range(runs):
            peer.run()
        seconds = (time.perf_counter() - start) / runs
        channel.answer((seconds - peer.overhead) / peer.products * calls)
        if out is not None:
            channel.answer_floats(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["PyTorch", "vLLM", "OpenVINO f32", "OpenVINO bf16"])
    parser.add_argument("isa")
    parser.add_argument("threads", type=int)
    parser.add_argument("format", choices=["bf16", "fp8", "mxfp4", "nvfp4"])
    for size in ("n", "k", "rotation_bytes"):
        parser.add_argument(size, type=int)
    options = parser.parse_args()
    hold_to(options.isa)
    # OpenVINO has its own threads, and PyTorch's would spin beside them.
    torch.set_num_threads(1 if options.peer.startswith("OpenVINO") else options.threads)
    channel = Channel()
    cannot_pack = options.peer == "vLLM" and (options.n % 32 or options.k % 128)
    channel.start(options.peer, "it needs multiples of 32 and 128" if cannot_pack else None)
    weights = channel.receive_weights(options.format, options.n, options.k)
    copies = -(-options.rotation_bytes // (weights.codes.nbytes + weights.scales.nbytes))
    peer: Peer
    if options.peer == "PyTorch":
        tiny = weights.codes.new_zeros(32, 128)
        peer = TorchOp(torch.nn.functional.linear, [weights.codes], [tiny], copies)
    elif options.peer == "vLLM":
        peer = load_vllm(weights, copies)
    else:
        peer = OpenVino(weights, copies, options)
    channel.answer(1)
    with torch.inference_mode():
        serve(channel, peer, options.k)


if __name__ == "__main__":
    main()
