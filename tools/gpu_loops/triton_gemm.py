# mypy: allow-untyped-decorators, disable-error-code="import-not-found"
"""One pipelined Triton GEMM for every pair of formats: out[m, n] = a[m, k] @ b[n, k].T.

It has every advantage that is fair: N and K are constants, all is aligned, no load has a mask, and
the scales lie as suits it best.
"""

import triton
import triton.language as tl

# Four E4M3 codes become bf16. Their bits are moved into place, and 2^120 corrects the bias.
E4M3_TO_BF16 = tl.constexpr("""{
  .reg .b32 codes, sign, bias, zero;
  mov.b32 bias, 0x7b807b80; mov.b32 zero, 0x80008000;
  prmt.b32 codes, $2, 0, 0x1404; and.b32 sign, codes, zero; shr.u32 codes, codes, 4;
  lop3.b32 codes, codes, 0x07f007f0, sign, 0xea; fma.rn.bf16x2 $0, codes, bias, zero;
  prmt.b32 codes, $2, 0, 0x3424; and.b32 sign, codes, zero; shr.u32 codes, codes, 4;
  lop3.b32 codes, codes, 0x07f007f0, sign, 0xea; fma.rn.bf16x2 $1, codes, bias, zero;
}""")

# A byte's two E2M1 codes become a pair of bf16 in the same way, times a pair of scales. The product
# with 0x1001000 has a code at the top of each half.
E2M1_TO_BF16 = tl.constexpr("""{
  .reg .b32 codes, sign, bias, zero;
  mov.b32 bias, 0x7e807e80; mov.b32 zero, 0x80008000;
  mul.lo.u32 codes, $1, 0x1001000; and.b32 sign, codes, zero; shr.u32 codes, codes, 6;
  lop3.b32 codes, codes, 0x01c001c0, sign, 0xea; fma.rn.bf16x2 codes, codes, bias, zero;
  fma.rn.bf16x2 $0, codes, $2, zero;
}""")


@triton.jit
def from_e4m3(codes: tl.tensor) -> tl.tensor:
    """Triton has no E4M3 type before sm_89, so there the codes come as bytes."""
    if codes.dtype == tl.uint8:
        values = tl.inline_asm_elementwise(E4M3_TO_BF16, "=&r,=&r,r", [codes], tl.bfloat16, True, 4)
    else:
        values = codes.to(tl.bfloat16)
    return values


@triton.jit
def from_nvfp4(codes: tl.tensor, scales: tl.tensor) -> tl.tensor:
    rows: tl.constexpr = codes.shape[0]
    width: tl.constexpr = codes.shape[1]
    twice = from_e4m3(scales).to(tl.uint16, bitcast=True).to(tl.uint32) * 0x10001
    spread = tl.broadcast_to(twice[:, :, None], (rows, width // 8, 8)).reshape(rows, width)
    words = [codes.to(tl.uint32), spread]
    pairs = tl.inline_asm_elementwise(E2M1_TO_BF16, "=r,r,r", words, tl.uint32, True, 1)
    halves = tl.interleave(pairs.to(tl.uint16), (pairs >> 16).to(tl.uint16))
    return halves.to(tl.bfloat16, bitcast=True)


@triton.jit
def tile_of(
    matrix: tl.tensor,
    first: tl.tensor,
    step: tl.tensor,
    rows: tl.constexpr,
    width: tl.constexpr,
    steps: tl.constexpr,
    by_tma: tl.constexpr,
) -> tl.tensor:
    if by_tma:
        tile = matrix.load([first, step * width])
    else:
        starts = matrix + (first + tl.arange(0, rows)[:, None]) * (width * steps)
        tile = tl.load(starts + tl.arange(0, width)[None, :] + step * width)
    return tile


@triton.jit
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    a_scales: tl.tensor,
    b_scales: tl.tensor,
    out: tl.tensor,
    turns: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    a_format: tl.constexpr,
    b_format: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    stages: tl.constexpr,
    by_tma: tl.constexpr,
    swaps: tl.constexpr,
) -> None:
    """If it `swaps`, the weights are the instruction's first operand, and sums are transposed.

    `turns` is k // tile_k. If that were a constant too, a short loop would be unrolled whole.
    """
    steps: tl.constexpr = k // tile_k
    a_width: tl.constexpr = tile_k // 2 if a_format == "nvfp4" or a_format == "mxfp4" else tile_k
    b_width: tl.constexpr = tile_k // 2 if b_format == "nvfp4" or b_format == "mxfp4" else tile_k
    blocks: tl.constexpr = tile_k // 16 if b_format == "nvfp4" else tile_k // 32
    code: tl.constexpr = "e4m3" if b_format == "mxfp8" else "e2m1"
    first_row, first_col = tl.program_id(0) * tile_m, tl.program_id(1) * tile_n
    rows, cols = first_row + tl.arange(0, tile_m), first_col + tl.arange(0, tile_n)
    if swaps:
        rows, cols = rows[None, :], cols[:, None]
        total = tl.zeros((tile_n, tile_m), tl.float32)
    else:
        rows, cols = rows[:, None], cols[None, :]
        total = tl.zeros((tile_m, tile_n), tl.float32)

    for step in tl.range(turns, num_stages=stages):
        x = tile_of(a, first_row, step, tile_m, a_width, steps, by_tma)
        w = tile_of(b, first_col, step, tile_n, b_width, steps, by_tma)
        if b_format == "bf16":
            total = tl.dot(w, x.T, total) if swaps else tl.dot(x, w.T, total)
        elif b_format == "e4m3":
            k_block = step * tile_k // 128
            scale = tl.load(b_scales + first_col // 128 * (k // 128) + k_block)
            if a_format == "bf16":
                w = from_e4m3(w)
            else:
                scale *= tl.load(a_scales + k_block * m + rows)
            total += (tl.dot(w, x.T) if swaps else tl.dot(x, w.T)) * scale
        else:
            w_scales = tile_of(b_scales, first_col, step, tile_n, blocks, steps, False)
            if a_format != "bf16":
                x_scales = tile_of(a_scales, first_row, step, tile_m, blocks, steps, False)
                if swaps:
                    total = tl.dot_scaled(w, w_scales, code, x.T, x_scales, code, total)
                else:
                    total = tl.dot_scaled(x, x_scales, code, w.T, w_scales, code, total)
            elif b_format == "nvfp4":
                w = from_nvfp4(w, w_scales)
                total = tl.dot(w, x.T, total) if swaps else tl.dot(x, w.T, total)
            elif swaps:
                total = tl.dot_scaled(w, w_scales, code, x.T, None, "bf16", total, fast_math=True)
            else:
                total = tl.dot_scaled(x, None, "bf16", w.T, w_scales, code, total, fast_math=True)
    tl.store(out + rows * n + cols, total.to(out.dtype.element_ty))
