"""In place of DeepGEMM's grouped FP8 GEMMs. Each writes `d`, and gives no gradient.

On a GPU they never read a layout on the host, so a CUDA graph can replay them with a new one.
"""

import torch
from torch import Tensor

from .. import _kernel
from .._errors import ArgumentError, counted
from .._formats import float_name
from .._registry import handle
from ._keywords import also_named, cannot_honour

__all__ = [
    "fp8_m_grouped_gemm_nt_masked",
    "get_mk_alignment_for_contiguous_layout",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
]

_Pair = tuple[Tensor, Tensor]


def get_mk_alignment_for_contiguous_layout() -> int:
    """A group may start on any row, so the contiguous layout needs no padding."""
    return 1


def _formats(
    a: _Pair,
    b: _Pair,
    recipe: tuple[int, int, int] | None,
    recipe_a: tuple[int, int] | None,
    recipe_b: tuple[int, int] | None,
) -> str:
    """As a spec's keys. A recipe gives the blocks of scales: rows of a, rows of b, and columns."""
    for name, (codes, scales) in (("a", a), ("b", b)):
        if (codes.dtype, scales.dtype) != (torch.float8_e4m3fn, torch.float32):
            raise ArgumentError(
                f"{name} is ({codes.dtype}, {scales.dtype}), but must be torch.float8_e4m3fn codes "
                "and torch.float32 scales"
            )
        if torch.is_grad_enabled() and (codes.requires_grad or scales.requires_grad):
            raise ArgumentError(f"{name} requires a gradient, which this call lacks. Detach it")
    if (recipe_a is None) != (recipe_b is None) or (recipe is not None and recipe_a is not None):
        raise ArgumentError("give either recipe, or both recipe_a and recipe_b")
    a_rows, b_rows, cols = recipe or (1, 128, 128)
    of_a, of_b = recipe_a or (a_rows, cols), recipe_b or (b_rows, cols)
    if of_a[0] != 1:
        raise cannot_honour("recipe", recipe or recipe_a, "each row of a needs its own scales")
    return f"a=e4m3:1x{int(of_a[1])} b=e4m3:{int(of_b[0])}x{int(of_b[1])}"


def _multiply(a: _Pair, b: _Pair, d: Tensor, starts: Tensor, counts: Tensor, formats: str) -> None:
    groups, n, k = b[0].shape
    spec = f"gemm n={n} k={k} {formats} out={float_name('d', d.dtype)} groups={groups}"
    torch.get_num_threads()  # On a new thread, this passes PyTorch's thread count on to OpenMP.
    _kernel.gemm(handle(spec, d.device), a=a, b=b, out=d, group_starts=starts, group_counts=counts)


def _runs_on_device(layout: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """Each group's first row and its count, for a layout in which it has one run of rows."""
    # The first and the last slot gather the rows whose ids are outside the stack.
    slots = layout.clamp(-1, groups).long() + 1
    rows = torch.arange(len(slots), device=slots.device)
    zeros = slots.new_zeros(groups + 2)
    firsts, lasts = (
        zeros.scatter_reduce(0, slots, rows, end, include_self=False)[1:-1]
        for end in ("amin", "amax")
    )
    counts = zeros.scatter_add(0, slots, torch.ones_like(slots))[1:-1]
    torch._assert_async(
        (lasts - firsts < counts.clamp(min=1)).all(),
        "blockjit: on a GPU, each group in grouped_layout must be one unbroken run of rows. "
        "Fill its unused rows with -1",
    )
    return firsts, counts


@torch.library.custom_op("blockjit::grouped_contiguous", mutates_args=("d",))
def _contiguous(
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    d: Tensor,
    layout: Tensor,
    formats: str,
) -> None:
    if d.is_cuda:
        _multiply((a, a_scales), (b, b_scales), d, *_runs_on_device(layout, len(b)), formats)
        return
    ids, lengths = layout.long().clamp(min=-1).unique_consecutive(return_counts=True)  # type: ignore[no-untyped-call]
    is_group = ids >= 0
    ids, firsts, lengths = ids[is_group], (lengths.cumsum(0) - lengths)[is_group], lengths[is_group]
    if len(ids) and int(ids.max()) >= len(b):
        stack = counted(len(b), "group")
        raise ArgumentError(f"grouped_layout has {int(ids.max())}, but b has {stack}")
    # A call takes one run of rows for each group. Nearly always, that is all there is.
    while len(ids):
        places = torch.arange(len(ids))
        taken = places.new_full((len(b),), len(ids)).scatter_reduce(0, ids, places, "amin")
        starts, counts = (torch.cat([each, each.new_zeros(1)])[taken] for each in (firsts, lengths))
        _multiply((a, a_scales), (b, b_scales), d, starts, counts, formats)
        is_left = taken[ids] != places
        ids, firsts, lengths = ids[is_left], firsts[is_left], lengths[is_left]


@torch.library.custom_op("blockjit::grouped_masked", mutates_args=("d",))
def _masked(
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    d: Tensor,
    counts: Tensor,
    formats: str,
) -> None:
    groups, rows, _ = a.shape
    if counts.is_cuda:
        counts = counts.clamp(0, rows)  # A larger one would reach into the next group's rows.
    elif int(counts.max()) > rows:
        room = counted(rows, "row")
        raise ArgumentError(f"masked_m has {int(counts.max())}, but each group has {room}")
    out = d.flatten(0, 1)
    left = (a.flatten(0, 1), a_scales.flatten(0, 1))
    starts = torch.arange(groups, dtype=counts.dtype, device=counts.device) * rows
    _multiply(left, (b, b_scales), out, starts, counts, formats)
    if out.data_ptr() != d.data_ptr():  # Its strides made `flatten` copy it.
        d.copy_(out.view(d.shape))


def _need_shapes(**shapes: tuple[Tensor, tuple[int, ...]]) -> None:
    for name, (tensor, shape) in shapes.items():
        if tensor.shape != shape:
            raise ArgumentError(f"{name} has shape {list(tensor.shape)}, but must be {list(shape)}")


def _need_ranks(a: Tensor, rank: int, b: Tensor, indices: Tensor) -> None:
    if (a.ndim, b.ndim) != (rank, 3):
        raise ArgumentError(
            f"a has shape {list(a.shape)} and b {list(b.shape)}, but they must be "
            f"{'[M, K]' if rank == 2 else '[G, M, K]'} and [G, N, K]"
        )
    if indices.dtype not in (torch.int32, torch.int64):
        raise ArgumentError(f"the groups' layout is {indices.dtype}, but must be torch.int32")


@also_named(m_indices="grouped_layout")
def m_grouped_fp8_gemm_nt_contiguous(
    a: _Pair,
    b: _Pair,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: tuple[int, int, int] | None = None,
    recipe_a: tuple[int, int] | None = None,
    recipe_b: tuple[int, int] | None = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
) -> None:
    """Row i of d [M, N] = row i of a [M, K] @ b[grouped_layout[i]].T. It skips rows marked -1.

    On a GPU, each group's rows must be one run. A device-side assertion checks that.
    """
    if use_psum_layout:
        raise cannot_honour("use_psum_layout", True, "give each row's group, or call ops.gemm")
    _need_ranks(a[0], 2, b[0], grouped_layout)
    m, n = len(a[0]), b[0].shape[1]
    _need_shapes(d=(d, (m, n)), grouped_layout=(grouped_layout, (m,)))
    _contiguous(*a, *b, d, grouped_layout, _formats(a, b, recipe, recipe_a, recipe_b))


def m_grouped_fp8_gemm_nt_masked(
    a: _Pair,
    b: _Pair,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: tuple[int, int, int] | None = None,
    recipe_a: tuple[int, int] | None = None,
    recipe_b: tuple[int, int] | None = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    """d[g] [M, N] = a[g] [M, K] @ b[g].T, in the first `masked_m[g]` rows alone."""
    _need_ranks(a[0], 3, b[0], masked_m)
    (groups, n, k), m = b[0].shape, a[0].shape[1]
    _need_shapes(a=(a[0], (groups, m, k)), d=(d, (groups, m, n)), masked_m=(masked_m, (groups,)))
    _masked(*a, *b, d, masked_m, _formats(a, b, recipe, recipe_a, recipe_b))


fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked
