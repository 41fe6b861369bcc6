"""Times quantize and dequantize against eager PyTorch, interleaved, on the same threads."""

import argparse
import statistics
import time
from collections.abc import Callable

import blockjit
import eager
import torch
from bridge import Quantized

FORMATS = ("e4m3:128x128", "e4m3:1x128", "e4m3:row", "e4m3:tensor", "mxfp8", "mxfp4", "nvfp4")
M, K = 4096, 7168

Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(label: str, ours: Work, theirs: Work, rounds: int) -> None:
    """PyTorch's temporaries flush the caches before each of our calls."""
    for warm_up in (ours, ours, theirs):
        warm_up()
    pairs = [(seconds(theirs), seconds(ours)) for _ in range(rounds)]
    their_time, our_time = (statistics.median(times) for times in zip(*pairs, strict=True))
    speedup = statistics.median(slow / fast for slow, fast in pairs)
    print(
        f"{label:<32}{1e3 * our_time:>12.2f}{1e3 * their_time:>12.1f}{speedup:>10.1f}", flush=True
    )


def bench(format: str, plain: torch.Tensor, rounds: int) -> None:
    quantize = blockjit.compile(f"quantize k={K} in=bf16 out={format}")
    dequantize = blockjit.compile(f"dequantize k={K} in={format} out=bf16")
    quantized = Quantized.empty(format, M, K)
    pair = (quantized.codes, quantized.scales)
    out = torch.empty_like(plain)
    encode_scale = torch.tensor(400.0) if format == "nvfp4" else None
    decode_scale = None if encode_scale is None else 1 / encode_scale
    compare(
        f"quantize {format}",
        lambda: quantize(input=plain, out=pair, encode_scale=encode_scale),
        lambda: eager.quantize(plain, format, encode_scale),
        rounds,
    )
    if encode_scale is not None:
        compare(
            f"quantize {format}, scale computed",
            lambda: quantize(input=plain, out=pair, computed_encode_scale=torch.empty(())),
            lambda: eager.quantize(plain, format, 2688 / plain.abs().amax().float()),
            rounds,
        )
    compare(
        f"dequantize {format}",
        lambda: dequantize(input=pair, out=out, decode_scale=decode_scale),
        lambda: eager.dequantize(quantized, out.dtype, decode_scale),
        rounds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    print(f"{M}x{K} bf16, PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    print(f"{'':<32}{'blockjit ms':>12}{'PyTorch ms':>12}{'speedup':>10}")
    plain = torch.randn(M, K, generator=torch.Generator().manual_seed(1)).bfloat16()
    for format in FORMATS:
        bench(format, plain, rounds)


if __name__ == "__main__":
    main()
