"""Times the compat GEMMs against the same C++ call, and against PyTorch's `linear`."""

import argparse
import itertools
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import torch
from blockjit import ops
from blockjit.compat import sgl_kernel, trtllm, vllm
from bridge import Bridge, GemmCall
from torch import Tensor
from torch.nn.functional import linear

SHAPES = ((1024, 2048), (5120, 5120), (17408, 5120), (5120, 17408), (2112, 7168), (7168, 2048))
BATCHES = (1, 4, 16, 64, 128, 512)
FP8, FP4 = "e4m3:128x128", "nvfp4:swizzled"
# Weights rotate through copies that fill this, so that they come from memory.
ROTATION_BYTES = 256 << 20

Timer = Callable[[], float]
bridge = Bridge()


def rotation(weights: Tensor, copy: Callable[[Tensor], Tensor] = Tensor.clone) -> Iterator[Tensor]:
    return itertools.cycle([copy(weights) for _ in range(-(-ROTATION_BYTES // weights.nbytes))])


def timer(call: Callable[[], object]) -> Timer:
    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return seconds


class Layer:
    """One matrix in every contender's form."""

    def __init__(self, n: int, k: int) -> None:
        self.n, self.k = n, k
        weights = torch.randn(n, k, dtype=torch.bfloat16)
        self.one = torch.ones(())
        codes, self.scales = ops.quantize(weights, FP8)
        nibbles, self.fp4_scales = ops.quantize(weights, FP4, encode_scale=self.one)
        plain = ops.dequantize(codes, self.scales, FP8, dtype=torch.float32)
        self.packed = rotation(codes, vllm.convert_weight_packed)
        self.fp8, self.fp4 = rotation(codes), rotation(nibbles)
        self.by_columns, self.scales_by_columns = rotation(codes.t()), self.scales.t()
        self.f32, self.bf16 = rotation(plain), rotation(plain.bfloat16())

    def contenders(self, m: int) -> dict[str, Timer]:
        x = torch.randn(m, self.k, dtype=torch.bfloat16)
        wide, out = x.float(), x.new_zeros(m, self.n)
        a8, a4 = ops.quantize(x, "e4m3:1x128"), ops.quantize(x, FP4, encode_scale=self.one)

        def in_cpp(formats: str, a: tuple[Tensor, ...], weights: Iterator[Tensor]) -> Timer:
            spec = f"gemm n={self.n} k={self.k} {formats} out=bf16".encode()
            scales = self.fp4_scales if weights is self.fp4 else self.scales
            alpha = self.one.data_ptr() if weights is self.fp4 else None

            def seconds() -> float:
                b = next(weights)
                right = (b.data_ptr(), b.nbytes * (weights is self.packed), scales.data_ptr())
                left = (a[0].data_ptr(), a[-1].data_ptr())
                return bridge.time_gemm(GemmCall(spec, m, *left, *right, alpha, out.data_ptr()))

            return seconds

        def of_vllm(weights: Tensor) -> Tensor:
            return vllm.fp8_scaled_mm_cpu(x, weights, self.scales, [128, 128], None, x.dtype, True)

        def of_sgl() -> Tensor:
            b, b_scales = next(self.by_columns), self.scales_by_columns
            return sgl_kernel.fp8_blockwise_scaled_mm(a8[0], b, a8[1], b_scales, x.dtype)

        def of_trtllm() -> Tensor:
            b = next(self.fp4)
            return trtllm.fp4_gemm(a4[0], b, a4[1], self.fp4_scales, self.one, False, x.dtype)

        def after_pytorch() -> float:
            wide[:1].expand(64, -1).exp()  # Large enough for all of PyTorch's threads.
            return timer(lambda: of_vllm(next(self.packed)))()

        truth = linear(wide, next(self.f32))
        if not (of_vllm(next(self.packed)) - truth).norm() < 2**-8 * truth.norm():
            raise SystemExit(f"the result is wrong at N={self.n} K={self.k} M={m}")
        return {
            "vllm": timer(lambda: of_vllm(next(self.packed))),
            "vllm C++": in_cpp(f"a=bf16 b={FP8}", (x,), self.packed),
            "sgl": timer(of_sgl),
            "sgl C++": in_cpp(f"a=e4m3:1x128 b={FP8}", a8, self.fp8),
            "trtllm": timer(of_trtllm),
            "trtllm C++": in_cpp(f"a={FP4} b={FP4}", a4, self.fp4),
            "mixed": after_pytorch,
            "f32": timer(lambda: linear(wide, next(self.f32))),
            "bf16": timer(lambda: linear(x, next(self.bf16))),
        }


def race(contenders: dict[str, Timer], seconds: float) -> dict[str, list[float]]:
    """In a new order each round. Each turn follows a call that warms it up, unless it is slow."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    is_quick = {name: turn() < 0.02 or turn() < 0.02 for name, turn in contenders.items()}
    end = time.perf_counter() + seconds
    while len(times["vllm"]) < 3 or time.perf_counter() < end:
        for name in random.sample(list(contenders), len(contenders)):
            if is_quick[name]:
                contenders[name]()
            times[name].append(contenders[name]())
    return times


def ratios(times: dict[str, list[float]]) -> dict[str, float]:
    def ratio(first: str, second: str) -> float:
        return statistics.median(a / b for a, b in zip(times[first], times[second], strict=True))

    return {
        "speedup": min(ratio("f32", "vllm"), ratio("bf16", "vllm")),
        **{f"{name}/C++": ratio(name, f"{name} C++") for name in ("vllm", "sgl", "trtllm")},
        "mixed/alone": ratio("mixed", "vllm"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("N", "K"))
    parser.add_argument("--m", type=int, nargs="+", default=BATCHES)
    parser.add_argument("--seconds", type=float, default=3, help="for each shape and M, at least")
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    by_m: dict[int | str, list[dict[str, float]]] = defaultdict(list)
    for n, k in options.shape or SHAPES:
        layer = Layer(n, k)
        for m in options.m:
            times = race(layer.contenders(m), options.seconds)
            row = ratios(times)
            by_m[m].append(row)
            shown = [
                f"{x} {1e3 * statistics.median(times[x]):.2f} ms" for x in ("vllm", "f32", "bf16")
            ]
            shown += [f"{name} {value:.2f}" for name, value in row.items()]
            print(f"N={n} K={k} M={m}: {', '.join(shown)}", flush=True)
    by_m["all"] = [row for rows in by_m.values() for row in rows]
    print("Geometric means:")
    for m, rows in by_m.items():
        means = (f"{x} {statistics.geometric_mean(row[x] for row in rows):.2f}" for x in rows[0])
        print(f"M={m}: {', '.join(means)}")


if __name__ == "__main__":
    main()
