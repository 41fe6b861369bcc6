"""Times a template's fused RMSNorm and FP8 quantize against PyTorch's RMSNorm and our quantize."""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import blockjit
import torch
import torch._inductor
from torch import Tensor
from torch._inductor import config, cpu_vec_isa
from torch.fx.experimental.proxy_tensor import make_fx

TEMPLATE = Path(__file__).parents[2] / "examples/templates/rmsnorm_fp8.cpp"
FORMAT, BLOCK, EPS = "e4m3:1x128", 128, 1e-6
# A turn repeats a short call for this long, so that reading the clock does not count.
TURN_SECONDS = 1e-3

Call = Callable[[], object]


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


def rms_norm_into(x: Tensor, weight: Tensor, out: Tensor) -> None:
    out.copy_(rms_norm(x, weight))


def pytorch_forms(x: Tensor, weight: Tensor) -> dict[str, Callable[[], Tensor]]:
    """Each is compiled for this one shape, and returns the normalized rows in bf16."""
    torch.compiler.reset()  # Otherwise a call would also try the guards of the earlier shapes.
    out = torch.empty_like(x)
    returning = torch.compile(rms_norm, dynamic=False, fullgraph=True)
    writing = torch.compile(rms_norm_into, dynamic=False, fullgraph=True)
    # The same compiler's code, without the guards that `torch.compile` checks at each call.
    unguarded = torch._inductor.compile(make_fx(rms_norm)(x, weight), [x, weight])

    def preallocated() -> Tensor:
        writing(x, weight, out)
        return out

    return {
        "compiled": lambda: returning(x, weight),
        "preallocated": preallocated,
        "unguarded": lambda: unguarded(x, weight),
        "eager": lambda: rms_norm(x, weight),
    }


def checked_contenders(source: blockjit.Template, m: int, k: int) -> dict[str, Call]:
    x, weight = torch.randn(m, k).bfloat16(), (1 + torch.randn(k) / 4).bfloat16()
    out = codes, scales = torch.empty(m, k, dtype=torch.float8_e4m3fn), torch.empty(m, k // BLOCK)
    fused = blockjit.compile(source.spec(K=k, In="bf16", Out=FORMAT))
    quantize = blockjit.compile(f"quantize k={k} in=bf16 out={FORMAT}")

    def then_quantize(normalize: Callable[[], Tensor]) -> Call:
        return lambda: quantize(input=normalize(), out=out)

    contenders: dict[str, Call] = {"template": lambda: fused(x=x, weight=weight, out=out, eps=EPS)}
    contenders |= {name: then_quantize(form) for name, form in pytorch_forms(x, weight).items()}

    wide = x.double()
    truth = wide * (wide.square().mean(1, keepdim=True) + EPS).rsqrt() * weight.double()
    for name, call in contenders.items():
        scales.fill_(torch.nan)
        call()
        values = codes.double() * scales.repeat_interleave(BLOCK, 1)
        # Rounding to E4M3 alone gives an error of about 0.026.
        if not ((values - truth).norm(dim=1) < 0.035 * truth.norm(dim=1)).all():
            raise SystemExit(f"the result of '{name}' is wrong at K={k} M={m}")
    return contenders


def seconds_per_call(call: Call, repeats: int) -> float:
    call()  # It warms up the caches and the threads.
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def race(contenders: dict[str, Call], seconds: float) -> dict[str, list[float]]:
    """In a new order each round."""
    repeats = {
        name: max(1, int(TURN_SECONDS / min(seconds_per_call(call, 1) for _ in range(3))))
        for name, call in contenders.items()
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds
    while len(times["template"]) < 5 or time.perf_counter() < end:
        for name in random.sample(list(contenders), len(contenders)):
            times[name].append(seconds_per_call(contenders[name], repeats[name]))
    return times


def report(times: dict[str, list[float]]) -> str:
    speedups = {
        name: statistics.median(a / b for a, b in zip(theirs, times["template"], strict=True))
        for name, theirs in times.items()
        if name != "template"
    }
    fastest = min(speedups, key=speedups.__getitem__)
    shown = ", ".join(f"{name} {1e6 * statistics.median(x):.1f} us" for name, x in times.items())
    return f"{shown}; speedup {speedups[fastest]:.2f} over {fastest}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--k", type=int, nargs="+", default=(4096, 7168))
    parser.add_argument("--m", type=int, nargs="+", default=(1, 16, 128, 2048))
    parser.add_argument("--seconds", type=float, default=3, help="for each K and M, at least")
    options = parser.parse_args()
    # Inductor's trial build of vector code fails in our install of PyTorch, and it would then emit
    # scalar loops, which are several times slower. This makes it go by the CPU's flags.
    config.cpp.vec_isa_ok = True
    if not (isa := cpu_vec_isa.pick_vec_isa()):
        raise SystemExit("Inductor would not vectorize, so the comparison would be unfair")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, Inductor with {isa}")
    torch.manual_seed(1)
    source = blockjit.Template(TEMPLATE)
    with torch.inference_mode():
        for k in options.k:
            for m in options.m:
                times = race(checked_contenders(source, m, k), options.seconds)
                print(f"K={k} M={m}: {report(times)}", flush=True)


if __name__ == "__main__":
    main()
