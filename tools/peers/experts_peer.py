"""Runs a layer of experts in KTransformers or vLLM, for blockjit-peers, which starts it.

The weights are those of gate and up, and then of down: see channel.py. Then, again and again, these
arrive: the numbers of tokens and of calls (i64), the input (f32), the router's weights (f32), and
each call's ids (i32). We answer the seconds that the calls took (f64), and the last one's output.
"""

import argparse
import functools
import importlib
import os
import time
from collections.abc import Callable

import torch
from channel import Channel, Weights, vllm_ops, warm_up
from torch import Tensor

# Writes its last argument, from the input, the router's weights and its ids.
Layer = Callable[[Tensor, Tensor, Tensor, Tensor], None]
MOST_TOKENS = 512


class KTransformers:
    ids = torch.int64

    def __init__(self, options: argparse.Namespace) -> None:
        os.environ["KT_KERNEL_CPU_VARIANT"] = {"avx512": "avx512_base"}.get(
            options.target, options.target
        )
        self.options = options
        # Its caller spins while the workers run. If that would take a worker's core, it gets fewer
        # workers, and is timed as if it scaled perfectly to the full number.
        self.workers = max(1, min(options.threads, len(os.sched_getaffinity(0)) - 1))
        self.share_of_time = self.workers / options.threads
        self.ext = importlib.import_module("kt_kernel").kt_kernel_ext
        # Its AMX classes also hold its AVX-512 kernels, which have no groups of 16.
        names = {
            "fp8": ["AMXFP8_MOE", "AVX2FP8_MOE"],
            "mxfp4": ["AMXFP4_KGroup_MOE", "AVX2MXFP4_MOE"],
            "nvfp4": ["AVX2MXFP4_MOE"],
        }[options.format]
        found = [getattr(self.ext.moe, name) for name in names if hasattr(self.ext.moe, name)]
        self.kind = found[0] if found else None

    def refusal(self) -> str | None:
        if self.kind is None:
            return f"it has no such kernel for {self.options.target}"
        return None

    def load(self, gate_up: Weights, down: Weights) -> Layer:
        options = self.options
        workers = self.ext.WorkerPoolConfig()
        workers.subpool_count = 1
        workers.subpool_numa_map = [0]
        workers.subpool_thread_count = [self.workers]
        self.pool = self.ext.CPUInfer(workers)
        self.on_gpu = torch.zeros(options.count, dtype=torch.bool)
        config = self.ext.moe.MOEConfig(
            options.count, options.top_k, options.hidden, options.inner, self.on_gpu.data_ptr()
        )
        config.pool = self.pool.backend_
        config.max_len = MOST_TOKENS
        config.quant_config.bits = 8 if options.format == "fp8" else 4
        config.quant_config.group_size = {"fp8": 128, "mxfp4": 32, "nvfp4": 16}[options.format]
        config.quant_config.zero_point = False

        def pointers(stack: Tensor) -> list[list[int]]:
            return [[matrix.data_ptr() for matrix in stack]]

        scales = [
            each.scales if options.format == "fp8" else each.scales.bfloat16()
            for each in (gate_up, down)
        ]
        config.gate_projs, config.up_projs = map(pointers, gate_up.codes.chunk(2, 1))
        config.gate_scales, config.up_scales = map(pointers, scales[0].chunk(2, 1))
        config.down_projs, config.down_scales = pointers(down.codes), pointers(scales[1])
        assert self.kind is not None
        layer = self.kind(config)
        places = torch.arange(options.count)
        self.pool.submit(layer.load_weights_task(places.data_ptr()))
        self.pool.sync()
        tokens = torch.zeros(1, dtype=torch.int32)

        def run(x: Tensor, weights: Tensor, ids: Tensor, out: Tensor) -> None:
            tokens[0] = len(x)
            arguments = (
                tokens.data_ptr(),
                options.top_k,
                *(each.data_ptr() for each in (ids, weights, x, out)),
                False,
            )
            layer.forward(*arguments)

        return run


class Vllm:
    ids = torch.int32
    share_of_time = 1.0

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    def refusal(self) -> str | None:
        if self.options.target != "avx512_bf16":
            return "it needs AVX-512 BF16"
        if self.options.format == "nvfp4":
            return "it has no NVFP4"
        return None

    def load(self, gate_up: Weights, down: Weights) -> Layer:
        ops = vllm_ops()
        w1, w2 = (torch.ops._C.convert_weight_packed(each.codes) for each in (gate_up, down))
        scales = [gate_up.scales, down.scales]
        method, block = ops.CPUQuantMethod.FP8_W8A16, [128, 128]
        if self.options.format == "mxfp4":
            scales = [torch.ops._C.convert_scale_packed(each.view(torch.uint8)) for each in scales]
            method, block = ops.CPUQuantMethod.MXFP4, []

        def run(x: Tensor, weights: Tensor, ids: Tensor, out: Tensor) -> None:
            ops.fused_experts_cpu(
                out, x, w1, w2, weights, ids, method, *scales, None, None, block or None
            )

        return run


def serve(
    channel: Channel, layer: Layer, peer: KTransformers | Vllm, options: argparse.Namespace
) -> None:
    while True:
        tokens, calls = channel.receive(torch.int64, 2).tolist()
        if tokens > MOST_TOKENS:
            raise SystemExit(f"{options.peer} is set up for at most {MOST_TOKENS} tokens")
        x = channel.receive(torch.float32, tokens, options.hidden).bfloat16()
        weights = channel.receive(torch.float32, tokens, options.top_k)
        routings = list(channel.receive(torch.int32, calls, tokens, options.top_k).to(peer.ids))
        out = torch.zeros_like(x)
        # With experts that the first timed call does not start with.
        others = (routings[0][:1] + 1) % options.count
        warm_up(functools.partial(layer, x[:1], weights[:1], others, out[:1]))
        start = time.perf_counter()
        for ids in routings:
            layer(x, weights, ids, out)
        channel.answer((time.perf_counter() - start) * peer.share_of_time)
        channel.answer_floats(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["KTransformers", "vLLM"])
    parser.add_argument("target")
    parser.add_argument("threads", type=int)
    parser.add_argument("format", choices=["fp8", "mxfp4", "nvfp4"])
    for size in ("count", "top_k", "hidden", "inner"):
        parser.add_argument(size, type=int)
    options = parser.parse_args()
    # KTransformers has its own threads, and PyTorch's would spin beside them.
    torch.set_num_threads(options.threads if options.peer == "vLLM" else 1)
    channel = Channel()
    peer = Vllm(options) if options.peer == "vLLM" else KTransformers(options)
    refusal = peer.refusal()
    if options.format == "fp8" and options.inner % 128:
        refusal = "gate and up do not part on the edge of a block of scales"
    channel.start(options.peer, refusal)
    hidden, inner, count = options.hidden, options.inner, options.count
    gate_up = channel.receive_weights(options.format, 2 * inner, hidden, count)
    down = channel.receive_weights(options.format, hidden, inner, count)
    layer = peer.load(gate_up, down)
    channel.answer(1)
    serve(channel, layer, peer, options)


if __name__ == "__main__":
    main()
